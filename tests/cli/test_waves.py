"""`lam=range` on a network, through the real command."""

import shutil
from pathlib import Path

from pandas.testing import assert_frame_equal

from fairexp.cli.config import compose_config
from fairexp.cli.job_settings import job_settings
from fairexp.cli.launchers.slurm import SlurmOptions, resources
from tests.outputs import results, runs

NETWORK = [
    "data=compas", "backbone=mlp", "init=baseline", "train.epochs=6",
    "train.finetune_epochs=3", "train.batch_size=256", "data.val=0.25", "grid.points=6", "logger=disabled",
]  # fmt: skip


def on_validation(folder="outputs"):
    rows = results(Path(folder)).query("split == 'val'")
    return rows.sort_values("lam", ignore_index=True)[["lam", "gap", "status"]]


def test_the_waves_reach_parity_with_the_same_lams_however_they_are_run(fairexp):
    fairexp(*NETWORK, "-m", "lam=range")
    curve = on_validation()
    assert len(curve) == 6 and curve["gap"].abs().min() < curve["gap"][0] / 5

    fairexp(*NETWORK, "output_dir=one-job")
    assert_frame_equal(on_validation("one-job"), curve)

    # A job that cannot write stops its curve, and the others' results stay.
    lost = next(run for run in runs() if run.info.lams[0] == curve["lam"][1])
    shutil.rmtree(lost.path)
    lost.path.touch()
    assert "stops here" in fairexp(*NETWORK, "-m", "lam=range", status=1).output
    lost.path.unlink()
    assert "1 finished, 5 already done" in fairexp(*NETWORK, "-m", "lam=range", "launcher=parallel").output
    assert_frame_equal(on_validation(), curve)


def test_a_frozen_backbone_gets_a_gpu_for_its_one_pass():
    config = compose_config("config", ["+experiment=celeba_dp", "backbone.frozen=all", "launcher=slurm"])
    options = SlurmOptions(**config["launcher"])
    plugin = dict.fromkeys(("gpus_per_node", "gpus_per_task", "gres"))
    asked = [
        resources(plugin, options, job_settings(config), stage)["gpus_per_node"] for stage in ("data", "run")
    ]
    assert asked == [None, 1]
