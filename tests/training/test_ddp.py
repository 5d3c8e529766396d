"""Two processes compute what one does, and neither outlives the other."""

import os
import signal

import numpy as np
import pytest
import torch
from pandas.testing import assert_frame_equal

from fairexp import FairLoss
from fairexp.cli.config import compose_config
from fairexp.cli.job_settings import job_settings
from fairexp.fairness.multipliers import Penalty
from fairexp.fairness.registry import surrogate_named
from fairexp.learners.network.options import TRAINED_FILE
from fairexp.learners.network.processes import ProcessGroup
from fairexp.learners.network.sgd import TrainedNetwork, TrainingPlan, fresh_backbone, train_together
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.sample import Sample
from fairexp.runs.folder import save_arrays
from fairexp.training.parts import build_data
from tests.outputs import runs
from tests.processes import NETWORK, checkpoints, is_gone, results, started, until
from tests.samples import people

ENDLESS = [*NETWORK, "lam=0", "logger=disabled", "compute.devices=2", "train.epochs=100000"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """55 rows, of which 11 are for testing."""
    rows, file = people(55), tmp_path_factory.mktemp("table") / "people.csv"
    rows["gender"] = rows["gender"].where(rows.pop("known"))
    rows.assign(age=np.random.default_rng(1).normal(40, 10, 55).round(1)).to_csv(file, index=False)
    return [
        "data=table", f"data.path={file}", "data.target=label", "data.positive=1", "data.sensitive=gender",
        "backbone=mlp", "backbone.dropout=0", "train.batch_size=6", "min_group_rows=1", "l2=0",
        "compute.accelerator=cpu", "logger=disabled",
    ]  # fmt: skip


def test_two_processes_give_the_gradient_of_the_global_batch_and_the_scores_of_one(table, tmp_path):
    def settings_with(*overrides):
        return job_settings(compose_config("config", [*table, f"output_dir={tmp_path}", *overrides]))

    steps = ["train.max_steps=2", "compute.checkpoint_every=1", "train.finetune_lr=1e-30"]
    alone, together = settings_with(*steps), settings_with(*steps, "compute.devices=2")
    data = build_data(alone)
    train = data.rows.sample_of("train")
    labels, groups = train.labels, train.groups
    comparison = Comparison.of("dp", Sample(labels, groups), 1)
    penalty = Penalty(np.array([[0.7, -0.7]]), surrogate_named("logsig_diff"))
    loss = FairLoss(labels, groups.values(), lam=0.7, favoured=groups.names[0], min_group_rows=1)
    backbone = fresh_backbone(alone.network, data)
    stored = {f"weights/{name}": tensor.numpy() for name, tensor in backbone.state_dict().items()}
    save_arrays(tmp_path / "start" / TRAINED_FILE, stored)

    gradients, logits = {}, {}
    for name, settings in {"alone": alone, "together": together}.items():
        # At this learning rate the weights stay as they were stored.
        training = TrainingPlan(
            tmp_path / name, name, comparison, penalty, TrainedNetwork(tmp_path / "start")
        )
        with ProcessGroup(settings.compute) as team, team.order((settings, training)):
            logits[name] = train_together(settings.network, build_data(settings), training, team)[0]["logits"]
        # After one step, Adam's first moment is a tenth of the gradient.
        moments = torch.load(tmp_path / name / "last.ckpt")["optimizer_states"][0]["state"]
        gradients[name] = [10 * moments[each]["exp_avg"] for each in sorted(moments)]

    data.plan = type(data.plan)(batch_size=6)
    batch = data.batch(next(iter(data.training_order())))
    assert sorted(batch.group[0::2]) != sorted(batch.group[1::2]), "the halves should differ in their shares"
    loss(backbone(batch.inputs), batch.label, data.rows.groups.values()[batch.row]).backward()
    for name in gradients:
        expected = [weight.grad for weight in backbone.parameters()]
        torch.testing.assert_close(gradients[name], expected, rtol=1e-5, atol=1e-7)
        np.testing.assert_allclose(logits[name], backbone(data.inputs(np.arange(55))).detach(), atol=1e-6)


def test_eleven_test_rows_on_two_processes_count_once_each(table, tmp_path, fairexp):
    job = [*table, "lam=0.3", "train.max_steps=12", "train.lr=0.003"]
    fairexp(*job, "output_dir=one")
    fairexp(*job, "output_dir=two", "compute.devices=2")
    [run] = runs(tmp_path / "two")
    assert len(set(run.held_out()["test"].rows)) == 11
    assert list(run.record().results["n"]) == [33, 11, 11]
    assert_frame_equal(results(tmp_path / "two"), results(tmp_path / "one"), rtol=0, atol=1e-5)


def test_two_processes_steer_as_one_does(tmp_path, fairexp):
    job = [
        *NETWORK,
        "max_rows=4000",
        "train.schedule=linear",
        "train.batch_size=64",
        "backbone.dropout=0",
        "train.max_steps=60",
        "tolerance=0.1",
        "logger=disabled",
    ]
    fairexp(*job, "output_dir=one")
    fairexp(*job, "output_dir=two", "compute.devices=2")
    assert results(tmp_path / "one")["lam"].min() > 0
    assert_frame_equal(results(tmp_path / "two"), results(tmp_path / "one"), rtol=0, atol=1e-3)


@pytest.mark.parametrize("has_begun", [False, True])
def test_a_follower_that_dies_fails_the_job(tmp_path, has_begun):
    with started(tmp_path / "log", *ENDLESS) as command:
        [follower] = command.until(lambda: command.children("follower"))
        command.until(lambda: not has_begun or checkpoints(tmp_path / "outputs", "cache/baselines/*"))
        os.kill(follower, signal.SIGKILL)
        assert command.wait() == 1
    assert "Process 2 of 2 was killed by signal 9" in command.output


def test_a_follower_dies_with_its_leader(tmp_path):
    with started(tmp_path / "log", *ENDLESS) as command:
        [follower] = command.until(lambda: command.children("follower"))
        command.process.kill()
        until(lambda: is_gone(follower))


@pytest.mark.parametrize(
    ("override", "advice"),
    [("compute.nodes=2", "needs launcher=slurm"), ("compute.devices=3", "shared evenly")],
)
def test_a_team_that_cannot_work_is_refused(fairexp, override, advice):
    assert advice in fairexp(*NETWORK, "lam=0", "logger=disabled", override, status=1).output
