"""A job that is stopped, however and whenever, ends as if it had not been."""

import os
import re
import shutil
import signal

import numpy as np
import pytest
import torch
from pandas.testing import assert_frame_equal

from fairexp.runs.locks import claim
from tests.outputs import runs
from tests.processes import NETWORK, checkpoints, leet, results, started

JOB = [*NETWORK, "train.max_steps=120", "lam=0.2", "logger=disabled"]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    with started(folder / "log", *JOB) as command:
        assert command.wait() == 0, command.output
    return folder / "outputs"


def assert_same_and_tidy(output_dir, expected):
    assert_frame_equal(results(output_dir), results(expected), check_exact=True)
    for ours, theirs in zip(runs(output_dir), runs(expected), strict=True):
        np.testing.assert_equal(ours.weights(0), theirs.weights(0))
    assert not [*output_dir.rglob("*.ckpt"), *output_dir.rglob(".partial-*")]


def test_a_sweep_killed_at_eight_random_moments_ends_like_an_undisturbed_one(tmp_path):
    sweep = [*NETWORK, "train.max_steps=200", "-m", "lam=0,0.1,0.3", "seed=0,1"]
    calm, stormy = tmp_path / "calm", tmp_path / "stormy"
    with started(tmp_path / "log", *sweep, f"output_dir={calm}") as command:
        assert command.wait() == 0, command.output
    seconds = float(re.search(r"CPU seconds: (\S+)", command.output)[1])
    moments = np.sort(np.random.default_rng(0).uniform(0, 0.45 * seconds, 8))
    finished_at_kills, resumed = [], 0
    for lifetime in np.diff(moments, prepend=0):
        with started(tmp_path / "log", *sweep, f"output_dir={stormy}", killed_after=lifetime) as command:
            assert command.wait() == -signal.SIGKILL, command.output
        finished_at_kills.append(len(runs(stormy)))
        resumed += "resuming from its last checkpoint" in command.output
    with started(tmp_path / "log", *sweep, f"output_dir={stormy}") as command:
        assert command.wait() == 0, command.output

    assert resumed >= 2 and len(set(finished_at_kills)) >= 2, "the kills should fall throughout the work"
    assert len(results(stormy)) == 6 * 3
    assert_same_and_tidy(stormy, calm)
    mirrored = leet("runs", stormy / "wandb")["runs"]
    assert sorted((run["name"], run["state"], run["step"]) for run in mirrored) == sorted(
        (run["name"], "finished", run["step"]) for run in leet("runs", calm / "wandb")["runs"]
    )


def test_killed_while_saving_it_resumes_from_the_checkpoint_before(tmp_path, fairexp, undisturbed):
    with started(tmp_path / "log", *JOB, killed_while_saving=("last.ckpt", 8)) as command:
        assert command.wait() == -signal.SIGKILL
    [checkpoint] = checkpoints(tmp_path / "outputs", "cache/baselines/*")
    stored = torch.load(checkpoint, weights_only=True)
    assert stored["global_step"] == 70
    assert stored["lr_schedulers"][0]["last_epoch"] == 7, (
        "the schedule should have seen that step's validation"
    )
    assert list(checkpoint.parent.glob(".partial-*"))

    assert "resuming" in fairexp(*JOB).output
    assert_same_and_tidy(tmp_path / "outputs", undisturbed)
    [curve], [expected] = (
        each.glob("cache/baselines/*/curve.json") for each in (tmp_path / "outputs", undisturbed)
    )
    assert curve.read_text() == expected.read_text()
    assert len(set(re.findall(r'"lr": (\S+)', curve.read_text()))) > 2, "the schedule should have moved"


def test_killed_while_writing_results_it_has_not_finished_and_trains_no_more(tmp_path, fairexp, undisturbed):
    with started(tmp_path / "log", *JOB, killed_while_saving=("results.csv", 1)) as command:
        assert command.wait() == -signal.SIGKILL
    assert not runs(tmp_path / "outputs")
    fairexp(*JOB, "compute.devices=3")  # which could not train: the batch does not divide by three
    assert_same_and_tidy(tmp_path / "outputs", undisturbed)


def test_a_full_disk_spares_the_last_checkpoint(tmp_path, fairexp, undisturbed):
    shutil.copytree(undisturbed / "cache", tmp_path / "outputs/cache")
    with started(tmp_path / "log", *JOB, killed_while_saving=("last.ckpt", 3)) as command:
        command.wait()
    [checkpoint] = checkpoints(tmp_path / "outputs")
    with started(tmp_path / "log", *JOB, largest_file=checkpoint.stat().st_size // 2) as command:
        assert command.wait() == 1
    assert "File too large" in command.output and "Traceback" not in command.output
    assert not runs(tmp_path / "outputs")
    assert torch.load(checkpoint, weights_only=True)["global_step"] == 20

    assert "resuming" in fairexp(*JOB).output
    assert_same_and_tidy(tmp_path / "outputs", undisturbed)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_whole_sweep_and_closes_its_wandb_run(tmp_path, undisturbed, stop):
    shutil.copytree(undisturbed / "cache", tmp_path / "outputs/cache")
    endless = [*NETWORK, "train.max_steps=120", "-m", "lam=0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8"]
    with started(tmp_path / "log", *endless) as command:
        command.until(lambda: checkpoints(tmp_path / "outputs"))
        os.kill(command.process.pid, stop)
        assert command.wait() == 130
    assert "Repeat the command" in command.output and "Traceback" not in command.output
    assert len(runs(tmp_path / "outputs")) < 8
    assert {run["exit_code"] for run in leet("runs", tmp_path / "outputs/wandb")["runs"]} <= {0, 1}


def test_a_seed_fixes_the_result(tmp_path, fairexp, undisturbed):
    fairexp(*JOB, "-m", "seed=0,1")
    rows = results(tmp_path / "outputs")
    assert_frame_equal(rows[rows["seed"] == 0], results(undisturbed), check_exact=True)
    assert not set(rows[rows["seed"] == 1]["nll"]) & set(results(undisturbed)["nll"])


def test_two_sweeps_started_together_share_an_output_folder_and_its_work(tmp_path, undisturbed):
    job = [*NETWORK, "train.max_steps=120", "logger=disabled", "-m"]
    with (
        started(tmp_path / "a", *job, "lam=0.2,0.3") as one,
        started(tmp_path / "b", *job, "lam=0.2,0.4") as two,
    ):
        assert (one.wait(), two.wait()) == (0, 0), one.output + two.output
    assert sum(map(int, re.findall(r"(\d) finished", one.output + two.output))) == 3
    rows = results(tmp_path / "outputs")
    assert sorted(rows["lam"]) == [0.2] * 3 + [0.3] * 3 + [0.4] * 3
    assert_frame_equal(rows[rows["lam"] == 0.2], results(undisturbed), check_exact=True)


def test_a_sweep_does_its_other_jobs_before_it_waits_for_a_busy_one(tmp_path, undisturbed):
    shutil.copytree(undisturbed / "cache", tmp_path / "outputs/cache")
    [done] = runs(undisturbed)
    sweep = [*NETWORK, "train.max_steps=120", "logger=disabled", "-m", "lam=0.2,0.3"]
    holding = claim(tmp_path / "outputs" / done.path.relative_to(undisturbed), wait=False)
    holding.__enter__()
    with started(tmp_path / "log", *sweep) as command:
        command.until(lambda: "Waiting for another sweep" in command.output)
        assert set(results(tmp_path / "outputs")["lam"]) == {0.3}
        holding.__exit__(None, None, None)
        assert command.wait() == 0
    assert set(results(tmp_path / "outputs")["lam"]) == {0.2, 0.3}


def test_steering_carries_its_multipliers_across_a_kill(tmp_path, fairexp):
    job = [
        *NETWORK,
        "max_rows=4000",
        "train.schedule=linear",
        "train.batch_size=64",
        "train.max_steps=120",
        "tolerance=0.15",
        "logger=disabled",
    ]
    fairexp(*job, "output_dir=calm")
    shutil.copytree(tmp_path / "calm/cache", tmp_path / "outputs/cache")
    with started(tmp_path / "log", *job, killed_while_saving=("last.ckpt", 6)) as command:
        assert command.wait() == -signal.SIGKILL
    assert "resuming" in fairexp(*job).output and results(tmp_path / "calm")["lam"].min() > 0
    assert_same_and_tidy(tmp_path / "outputs", tmp_path / "calm")
