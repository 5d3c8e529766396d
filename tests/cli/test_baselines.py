"""Other people's methods go through our splits and our evaluator."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import ExponentiatedGradient
from sklearn.linear_model import LogisticRegression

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
        (["surrogate=mmd", *SGD], 2),
        (["surrogate=hsic", *SGD], 20),
    ],
    ids=lambda each: each[0] if isinstance(each, list) else "",
)
def test_each_closes_most_of_the_gap_and_stays_better_than_guessing(fairexp, method, strongest):
    fairexp(*COMPAS, *method, f"lam=[0,{strongest}]")
    plain, fair = results().query("split == 'train'").to_dict("records")
    assert plain["gap"] > 0.18 and abs(fair["gap"]) < plain["gap"] / 2 and fair["accuracy"] > 0.6


@pytest.mark.parametrize("name", ["fairlearn_reductions", "fairlearn_thresholds"])
def test_a_method_that_decides_by_lot_is_scored_by_its_expectation(fairexp, monkeypatch, name):
    """Against the mean of many draws by Fairlearn's own `predict`."""
    fitted, kind = [], ExponentiatedGradient if "reductions" in name else ThresholdOptimizer
    fit = kind.fit
    monkeypatch.setattr(
        kind, "fit", lambda self, *rows, **more: fitted.append(self) or fit(self, *rows, **more)
    )
    fairexp(*COMPAS, f"surrogate={name}", "lam=[0,0.8]", "max_rows=1500")
    held, scored = only_run().held_out()["test"], results().query("split == 'test'").iloc[1]
    chances, codes = held.chances[1], held.groups.codes
    assert ((chances > 0.01) & (chances < 0.99)).any()
    assert scored["accuracy"] == pytest.approx(np.where(held.labels, chances, 1 - chances).mean())
    assert abs(scored["gap"]) == pytest.approx(abs(chances[codes == 0].mean() - chances[codes == 1].mean()))
    if kind is ExponentiatedGradient:
        draws = [fitted[0].predict(held.rows[:, None], random_state=each) for each in range(100)]
    else:
        fairexp(*COMPAS, "lam=0", "max_rows=1500", "output_dir=plain")
        scores = only_run("plain").held_out()["test"].logits.T
        draws = [
            fitted[0].predict(scores, sensitive_features=codes, random_state=each) for each in range(100)
        ]
    assert np.abs(np.mean(draws, axis=0) - chances).max() < 0.2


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
