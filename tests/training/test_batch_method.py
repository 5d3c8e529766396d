"""A batch method's result is the same after a kill, and on two processes."""

import os
import signal

import numpy as np

from tests.manual import ROOT
from tests.outputs import only_run
from tests.processes import NETWORK, checkpoints, started

JOB = [
    *NETWORK, "train.schedule=linear", "backbone.dropout=0", "train.max_steps=35", "logger=disabled", "lam=0.8",
    "surrogate=group_dro", "surrogate.name=stateful", "surrogate.step=0.3",
    "+surrogate._target_=tests.training.stateful_method.Stateful",
]  # fmt: skip


def test_it_survives_a_resume_and_sees_the_whole_batch_on_two_processes(fairexp, tmp_path, monkeypatch):
    def logits(output_dir):
        return only_run(output_dir).held_out()["test"].logits

    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    fairexp(*JOB, "output_dir=calm")
    with started(tmp_path / "log", *JOB, killed_while_saving=("last.ckpt", 6)) as command:
        assert command.wait() == -signal.SIGKILL, command.output
    assert checkpoints(tmp_path / "outputs", "runs/*/*/checkpoints/*")
    assert "stateful at lam=0.8: resuming" in fairexp(*JOB).output
    np.testing.assert_array_equal(logits("outputs"), logits("calm"))
    fairexp(*JOB, "output_dir=two", "compute.devices=2")
    np.testing.assert_allclose(logits("two"), logits("calm"), atol=1e-4)
