"""The real commands on a GPU. FAIREXP_TEST_DEVICE=cpu checks these tests themselves on a machine without one."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit

from tests import samples
from tests.outputs import only_run, runs
from tests.processes import started

DEVICE = os.environ.get("FAIREXP_TEST_DEVICE", "gpu")
pytestmark = pytest.mark.skipif(
    DEVICE == "gpu" and not torch.cuda.is_available(), reason="there is no CUDA GPU"
)
JOB = ["scale=laptop", "train.batch_size=16", "logger=disabled", f"compute.accelerator={DEVICE}"]
JOB += ["data.target=outcome", "data.positive=grant", "data.sensitive=gender"]


@pytest.fixture(params=["pictures", "texts"])
def job(request, fairexp):
    if request.param == "pictures":
        table = samples.write_picture_table(Path("mine"), rows=300)
        return table, [*JOB, "data=images", f"data.path={table}", "data.column=photo", "data.image_size=32"]
    table, encoder = samples.write_text_table(Path("mine"), rows=300), samples.write_bert(Path("bert"))
    return table, [
        *JOB,
        "data=texts",
        f"data.path={table}",
        "data.column=comment",
        f"backbone.encoder={encoder}",
        "train.lr=0.01",
    ]


@pytest.mark.parametrize("solver", ["sgd", "head"])
def test_a_target_predicts_alike_on_both_devices_and_exports(fairexp, job, solver):
    table, overrides = job
    fairexp(*overrides, f"solver={solver}", "tolerance=0.3")
    test = only_run().held_out()["test"]
    for device in {DEVICE, "cpu"}:
        fairexp("predict", "run=outputs", f"input={table}", "output=scored.csv", f"device={device}")
        np.testing.assert_allclose(
            pd.read_csv("scored.csv")["score"][test.rows], expit(test.logits[0]), atol=1e-3
        )
    fairexp("export", "run=outputs", "output=model.onnx")


def test_a_killed_sweep_resumes_to_the_results_of_an_undisturbed_one(fairexp, job, tmp_path):
    sweep = [*job[1], "-m", "lam=0,0.2", "compute.checkpoint_every=3"]
    fairexp(*sweep, "output_dir=calm")
    with started(tmp_path / "log", *sweep) as command:
        command.until(lambda: any(Path("outputs").rglob("last.ckpt")))
        command.process.kill()
    fairexp(*sweep)
    for calm, resumed in zip(runs("calm"), runs(), strict=True):
        np.testing.assert_allclose(
            resumed.held_out()["test"].logits, calm.held_out()["test"].logits, atol=0.05
        )
