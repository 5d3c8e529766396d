"""Against a real slurmctld and slurmd, which .ci/slurm starts."""

import os
import shutil
import signal
import subprocess

import pytest
from pandas.testing import assert_frame_equal

from tests.processes import NETWORK, checkpoints, results, started, until

pytestmark = pytest.mark.skipif(
    os.environ.get("FAIREXP_TEST_CLUSTER", "") != os.environ.get("SLURM_CONF"),
    reason="no SLURM test cluster; as root, `.ci/slurm make test` starts one",
)

TOY = ["+experiment=toy", "logger=disabled"]


def jobs_of(folder):
    """What SLURM knows of the jobs that were submitted from `folder`, in order."""
    shown = subprocess.run(["scontrol", "--oneliner", "show", "job"], capture_output=True, text=True).stdout
    jobs = [dict(word.partition("=")[::2] for word in line.split()) for line in shown.splitlines()]
    return sorted(
        (job for job in jobs if job.get("WorkDir") == str(folder)), key=lambda job: int(job["JobId"])
    )


def test_a_range_of_lam_runs_in_waves_of_arrays_with_the_results_of_a_local_run(tmp_path, fairexp):
    sweep = [*TOY, "solver=sgd", "train.epochs=5", "grid.points=3", "-m", "lam=range"]
    keys = ["partition=debug", "cpu_partition=cpu", "account=lab", "minutes=30", "width=1", "memory_gb=3"]
    # The test cluster's GPUs are fakes, so the jobs disown them.
    keys.append("setup=['export SLURM_TASK_PROLOG=$PWD/prolog']")
    (tmp_path / "prolog").write_text("#!/bin/sh\necho unset SLURM_GPUS_ON_NODE\n")
    (tmp_path / "prolog").chmod(0o755)
    fairexp(*sweep, "launcher=slurm", *(f"launcher.{key}" for key in keys))
    fairexp(*sweep, "output_dir=local", "compute.accelerator=cpu")
    assert results(tmp_path / "outputs")["lam"].nunique() == 3
    assert_frame_equal(results(tmp_path / "outputs"), results(tmp_path / "local"), check_exact=True)

    data, baseline, _, *runs, later = jobs = jobs_of(tmp_path)
    assert [job["JobName"].removeprefix("fairexp-") for job in jobs] == [
        "data",
        "baseline",
        "estimate",
        *["run"] * 3,
    ]
    assert data["EndTime"] <= baseline["SubmitTime"] and baseline["EndTime"] <= runs[0]["SubmitTime"]
    assert max(job["EndTime"] for job in runs) <= later["SubmitTime"]
    asked = [(job["Partition"], job.get("TresPerNode")) for job in jobs]
    assert asked == [("cpu", None)] + [("debug", "gres:gpu:1")] * 5
    assert {(job["Account"], job["TimeLimit"], job["MinMemoryNode"]) for job in jobs} == {
        ("lab", "00:30:00", "3G")
    }
    assert {(job["ArrayJobId"], job["ArrayTaskThrottle"]) for job in runs} == {(runs[0]["JobId"], "1")}


def test_a_job_whose_gpu_does_not_work_fails_and_frees_it(fairexp):
    output = fairexp(*TOY, "solver=sgd", "lam=0", "launcher=slurm", status=1).output
    assert "SLURM gave this job a GPU, but torch" in output


def test_a_two_task_job_that_runs_out_of_time_is_requeued_and_resumes(tmp_path, fairexp):
    job = [*NETWORK, "backbone.dropout=0", "train.max_steps=300", "logger=disabled", "lam=0.2"]
    fairexp(*job, "output_dir=local")
    shutil.copytree(tmp_path / "local/cache", tmp_path / "outputs/cache")  # spares the baseline's job
    with started(tmp_path / "log", *job, "launcher=slurm", "compute.devices=2") as command:
        command.until(lambda: checkpoints(tmp_path / "outputs"))
        # This is the signal that SLURM sends shortly before the time limit.
        subprocess.run(["scancel", "--signal=USR2", jobs_of(tmp_path)[-1]["JobId"]], check=True)
        assert command.wait() == 0, command.output

    data, run = jobs_of(tmp_path)
    assert (data["NumTasks"], run["NumTasks"], run["Restarts"]) == ("1", "2", "1")
    leader, follower = sorted(tmp_path.glob(f"outputs/launches/*/{run['JobId']}/*_log.out"))
    assert "resuming from its last checkpoint" in leader.read_text()
    assert "global_rank=1(2)" in follower.read_text()
    assert_frame_equal(results(tmp_path / "outputs"), results(tmp_path / "local"), rtol=0, atol=1e-4)


def test_failed_and_cancelled_jobs_are_reported_and_the_rest_finish(tmp_path):
    (tmp_path / "outputs/runs").mkdir(parents=True)
    (tmp_path / "outputs/runs/blocked").touch()
    plugin = ["hydra/launcher=submitit_slurm", "hydra.launcher.array_parallelism=1"]
    # The config would read otherwise on the node, as it does when a YAML file is edited after the launch.
    drifting = ["lam='${oc.decode:${oc.env:LAM,0.1}}'", "hydra.launcher.setup=['export LAM=0.5']"]
    with started(tmp_path / "log", *TOY, *plugin, *drifting, "-m", "name=blocked,fine,unwanted") as command:
        command.until(lambda: "(run: 3)" in command.output)
        subprocess.run(["scancel", f"{jobs_of(tmp_path)[-1]['ArrayJobId']}_2"], check=True)
        assert command.wait() == 1, command.output
    assert "1 finished, 0 already done, 2 failed" in command.output
    assert "Not a directory" in command.output and "Failed: blocked/" in command.output
    assert "was cancelled" in command.output and "Failed: unwanted/" in command.output
    assert results(tmp_path / "outputs")[["experiment", "lam"]].to_numpy().tolist() == [["fine", 0.1]]


def test_a_job_that_dies_is_reported_with_its_log(tmp_path, fairexp):
    output = fairexp(
        *TOY, "launcher=slurm", "launcher.setup=['echo no such module','exit 3']", status=1
    ).output
    [log] = tmp_path.glob("outputs/launches/*/*/*_log.out")
    assert f"failed. Its log is {log}" in output and "no such module" in log.read_text()


def test_ctrl_c_cancels_the_jobs(tmp_path):
    with started(tmp_path / "log", *TOY, "launcher=slurm", "launcher.setup=['sleep 900']") as command:
        command.until(lambda: "Submitted" in command.output)
        os.kill(command.process.pid, signal.SIGINT)
        assert command.wait() == 130
    until(lambda: [job["JobState"] for job in jobs_of(tmp_path)] == ["CANCELLED"])


def test_a_refusal_is_passed_on(fairexp):
    output = fairexp(*TOY, "launcher=slurm", "launcher.partition=nowhere", status=1).output
    assert "SLURM refused" in output and "invalid partition" in output
