"""Other people's methods go through our splits and our evaluator."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from fairlearn.metrics import demographic_parity_difference
from sklearn.linear_model import LogisticRegression

from fairexp.fairness.batch_penalties import SquaredGap
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.groups import encode_groups
from fairexp.metrics.sample import Sample
from tests.outputs import only_run, results

COMPAS = ["data=compas", "logger=disabled"]
SGD = ["solver=sgd", "train.epochs=15"]


@pytest.mark.parametrize(
    ("method", "strongest"),
    [
        (["surrogate=fairlearn_reductions"], 0.9),
        (["surrogate=fairlearn_thresholds"], 0.9),
        (["surrogate=squared_gap", *SGD], 10),
        (["surrogate=adversary", *SGD], 4),
    ],
    ids=lambda each: each[0] if isinstance(each, list) else "",
)
def test_each_closes_most_of_the_gap_and_stays_better_than_guessing(fairexp, method, strongest):
    fairexp(*COMPAS, *method, f"lam=[0,{strongest}]")
    plain, fair = results().query("split == 'train'").to_dict("records")
    assert plain["gap"] > 0.18 and abs(fair["gap"]) < plain["gap"] / 2 and fair["accuracy"] > 0.6


def test_the_squared_gap_by_hand():
    labels, groups = np.array([0, 1, 0, 1]), encode_groups(["a", "a", "b", None])
    penalty = SquaredGap(2.0, Comparison.of("dp", Sample(labels, groups), 1))
    value = penalty(
        torch.tensor([0.9, 0.5, 0.2, 0.99]).logit(), torch.tensor(labels), torch.tensor(groups.codes)
    )
    assert value.item() == pytest.approx(2 * (0.7 - 0.2) ** 2)


def test_outside_predictions_are_scored_on_the_splits_that_were_written(fairexp):
    fairexp("splits", "data=compas", "features=encoded")
    rows = pd.read_csv("splits.csv")
    X, train, test = rows.iloc[:, 4:].to_numpy(), rows["split"] == "train", rows["split"] == "test"
    chances = LogisticRegression().fit(X[train], rows["label"][train]).predict_proba(X)[:, 1]
    rows[["row", "split"]].assign(prediction=chances).sample(frac=1, random_state=0).to_csv("mine.csv")
    fairexp(*COMPAS, "surrogate=predictions", "surrogate.path=mine.csv")
    (scored,) = results().query("split == 'test'").to_dict("records")
    labels, decided = rows["label"][test], chances[test] > 0.5
    assert scored["accuracy"] == pytest.approx(np.mean(labels == decided))
    assert scored["gap"] == pytest.approx(
        demographic_parity_difference(labels, decided, sensitive_features=rows["group"][test])
    )
    other_seed = fairexp(*COMPAS, "surrogate=predictions", "surrogate.path=mine.csv", "seed=1", status=1)
    assert "lie in another split" in other_seed.output


def test_force_computes_a_run_and_its_cached_network_again(fairexp):
    job = ["+experiment=toy", "backbone=mlp", "train.epochs=2", "lam=0.1", "logger=disabled"]

    def written():
        files = [only_run().path / "results.csv", *Path("outputs/cache").rglob("*.safetensors")]
        return np.array([file.stat().st_mtime_ns for file in files])

    fairexp(*job)
    before = written()
    fairexp(*job, "force=true")
    assert len(before) == 2 and (written() > before).all()


def test_adversarial_training_keeps_more_accuracy_under_attack(fairexp):
    job = [*COMPAS, *SGD, "lam=0", "attack=0.05"]
    said = fairexp(*job, "output_dir=plain").output
    fairexp(*job, "train.adversarial=0.05", "output_dir=hardened")
    plain, hardened = (results(each).query("split == 'test'").iloc[0] for each in ("plain", "hardened"))
    assert plain["attacked_accuracy"] < hardened["attacked_accuracy"] - 0.03 < hardened["accuracy"]
    assert f"{plain['attacked_accuracy']:.3f}" in said.partition("Under an attack of size 0.05")[2]
