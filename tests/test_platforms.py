"""What differs on other machines: spawned workers, Windows paths, missing locks, GPUs and interactive jobs."""

import errno
import fcntl
import multiprocessing
import os
import shutil
import subprocess
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer

from fairexp.data.cache import cached
from fairexp.data.order import BatchPlan
from fairexp.data.tabular import Toy
from fairexp.errors import FairexpError
from fairexp.learners.network.processes import ProcessGroup
from fairexp.runs.locks import claim
from fairexp.storage import hub_source
from fairexp.tables.rows import DataContext
from fairexp.training.settings import Compute

without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="this machine's GPU works")


def compute(**changes):
    usual = {"accelerator": "auto", "devices": 1, "nodes": 1, "workers": 0}
    return Compute(**usual | changes, checkpoint_every=1, log_every=1)


def test_a_spawned_worker_gives_the_batches_of_the_main_process(tmp_path):
    data = Toy(DataContext(tmp_path, tmp_path))
    data.plan = BatchPlan(batch_size=8, workers=1)
    data.trainer = Trainer(accelerator="cpu", logger=False, enable_checkpointing=False)
    data.trainer.callbacks.append(lambda: "a callback that no pickle can hold, as a job's are")
    loader = data.train_dataloader()
    loader.multiprocessing_context = multiprocessing.get_context("spawn")
    batch = next(iter(loader))
    np.testing.assert_array_equal(batch.inputs, data.inputs(next(iter(data.training_order()))))
    assert data.trainer is not None


def test_a_hub_name_keeps_its_slash_on_windows():
    assert hub_source(PureWindowsPath("flwrlabs/celeba")) == "flwrlabs/celeba"
    assert hub_source("google-bert/bert-base-cased") == "google-bert/bert-base-cased"
    assert Path(hub_source("~/bert")) == Path.home() / "bert"


def test_a_file_system_without_locks_is_refused_and_left_with_no_marker_to_wait_for(tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    with monkeypatch.context() as lockless:
        lockless.setattr(fcntl, "flock", flock)
        with pytest.raises(FairexpError, match="has no file locks"), claim(tmp_path / "run", wait=True):
            pass
        with pytest.raises(FairexpError, match="has no file locks"):
            cached(tmp_path, "kind", "key", print)
    with claim(tmp_path / "run", wait=False):
        assert cached(tmp_path, "kind", "key", print).is_dir()


@without_gpu
def test_a_gpu_that_was_asked_for_or_given_must_work(monkeypatch):
    assert not ProcessGroup(compute()).uses_gpus
    with pytest.raises(FairexpError, match=r"accelerator=gpu, but torch .* finds no CUDA GPU"):
        _ = ProcessGroup(compute(accelerator="gpu")).uses_gpus
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "1")
    with pytest.raises(FairexpError, match="SLURM gave this job a GPU"):
        _ = ProcessGroup(compute()).uses_gpus
    assert not ProcessGroup(compute(accelerator="cpu")).uses_gpus


@without_gpu
def test_a_gpu_that_is_found_and_cannot_compute_is_explained(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(FairexpError, match=r"has a GPU, but torch .* cannot compute on it"):
        _ = ProcessGroup(compute()).uses_gpus


@pytest.mark.parametrize(
    ("shell", "joins"),
    [({"SLURM_JOB_NAME": "bash"}, 0), ({"SLURM_JOB_NAME": "zsh", "SLURM_PTY_PORT": "1"}, 0), ({}, 1)],
)
def test_only_a_launched_step_waits_for_its_other_tasks(monkeypatch, shell, joins):
    step = {
        "SLURM_NTASKS": "2",
        "SLURM_STEP_NUM_TASKS": "2",
        "SLURM_NTASKS_PER_NODE": "2",
        "SLURM_PROCID": "0",
    }
    monkeypatch.setattr(os, "environ", os.environ | step | {"SLURM_JOB_NAME": "fairexp-run"} | shell)
    meetings = []
    monkeypatch.setattr(ProcessGroup, "join", meetings.append)
    ProcessGroup.assemble(compute(devices=2))
    assert len(meetings) == joins


@pytest.mark.skipif(not shutil.which("make"), reason="no make")
def test_after_a_failed_install_another_python_is_used(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(Path(__file__).parents[1] / name, tmp_path)

    def install_with(pip):
        """A Python whose environment's pip is the program `true` or `false`."""
        python = tmp_path / f"python-{pip}"
        python.write_text(f"#!/bin/sh\nmkdir -p .venv/bin && cp {shutil.which(pip)} .venv/bin/python\n")
        python.chmod(0o755)
        return subprocess.run(["make", "install", f"PYTHON={python}"], cwd=tmp_path).returncode

    assert install_with("false") != 0
    assert install_with("true") == 0
    # An environment that once worked is kept.
    (tmp_path / ".venv/.installed").unlink()
    assert install_with("false") == 0
