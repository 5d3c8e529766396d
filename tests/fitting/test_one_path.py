"""The command line and the library make one model from the same rows, and each opens what the other stored."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from fairexp import FairClassifier, Predictor
from fairexp.errors import FairexpError
from fairexp.tables.new_rows import Reading
from tests.outputs import only_run
from tests.populations import loans

ROLES = [
    "data=table",
    "data.path=loans.csv",
    "data.target=outcome",
    "data.positive=grant",
    "data.drop=age",
    "logger=disabled",
]
COLUMNS = ["applicant_id", "income", "region", "years"]
LEARNERS = {
    "linear": ("linear", []),
    "trees": ("trees", ["backbone=trees"]),
    "forest": (
        RandomForestClassifier(8, min_samples_leaf=20),
        ["backbone=sklearn", "backbone.estimator.n_estimators=8", "backbone.estimator.min_samples_leaf=20"],
    ),
}


@pytest.fixture
def table(fairexp):
    table = loans(2500)
    noise = np.random.default_rng(0).normal(0, 8000, len(table))
    table["age"] = np.array(["young", "middle", "old"])[
        np.digitize(table["income"] + noise, [30_000, 40_000])
    ]
    table.to_csv("loans.csv", index=False)
    return table


def fitted(table, estimator="linear", groups="sex", **asked):
    model = FairClassifier(estimator, pos_label="grant", **asked)
    return model.fit(table[[name for name in COLUMNS if name != groups]], table["outcome"], table[groups])


@pytest.mark.parametrize(("estimator", "backbone"), LEARNERS.values(), ids=LEARNERS)
@pytest.mark.parametrize("asked", [{"ratio": 0.8, "select": 0.5}, {"lam": 0.1, "threshold": 0.6}])
def test_both_faces_give_the_same_model(fairexp, table, estimator, backbone, asked):
    keys = [f"{key}={value}" for key, value in asked.items()]
    fairexp(*ROLES, "data.sensitive=sex", "data.val=0", "data.test=0", *backbone, *keys, "seed=3")
    model, new = fitted(table, estimator, random_state=3, **asked), loans(500, seed=1)
    ours, theirs = model.predictor_.decide(new), Predictor.load("outputs/runs").decide(new)
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-9)
    assert (ours["label"] == model.predict(new)).all() and ours["decision"].nunique() == 2
    np.testing.assert_allclose(ours["probability"], model.predict_proba(new)[:, 0])


@pytest.mark.parametrize(("estimator", "_"), LEARNERS.values(), ids=LEARNERS)
def test_a_model_from_python_is_saved_and_used_by_the_command_line(fairexp, table, estimator, _):
    predictor = fitted(table, estimator, tolerance=0.1).predictor_
    predictor.save("model")
    fairexp("predict", "run=model", "input=loans.csv", "output=decided.csv")
    written, decided = pd.read_csv("decided.csv"), predictor.decide(table)
    numbers = ["score", "probability", "decision"]
    pd.testing.assert_frame_equal(written[numbers], decided[numbers])
    Predictor.load("model").save("model")
    pd.testing.assert_frame_equal(Predictor.load("model").decide(table), decided)


def test_a_saved_model_has_counts_in_place_of_rows_and_replaces_nothing_else(fairexp, table):
    fairexp(*ROLES, "data.sensitive=sex", "lam=[0,0.1]")
    Predictor.load("outputs/runs", lam=0.1).save("model")
    saved, held = Predictor.load("model").report.held_out["test"], only_run().held_out()["test"]
    assert np.unique(saved.logits, return_counts=True)[1].mean() >= 9
    assert (
        saved.sample.counts(saved.logits[0] > 0).table == held.sample.counts(held.logits[1] > 0).table
    ).all()
    assert str(Path.cwd()) not in Path("model/run.json").read_text()
    for taken in (only_run().path, "loans.csv", "outputs"):
        with pytest.raises(FairexpError, match=rf"{Path(taken).name}.*`save`"):
            Predictor.load("model").save(taken)


@pytest.mark.parametrize(("groups", "is_at_a_lam"), [("sex", True), ("age", False)])
def test_the_recorded_settings_give_the_model_again(fairexp, table, groups, is_at_a_lam):
    job = [*ROLES, f"data.sensitive={groups}", "select=0.3"]
    fairexp(*job, "ratio=0.9")
    run = only_run()
    refit = run.info.search.refit
    assert set(run.record().results["surrogate"]) == {"sigmoid"} and ("lam" in refit) == is_at_a_lam
    keys = [f"{key}={json.dumps(value)}" for key, value in ({"ratio": 0.9} | refit).items()]
    fairexp(*job, *(key.replace('"', "") for key in keys), "output_dir=again")
    np.testing.assert_allclose(
        only_run("again").held_out()["test"].logits, run.held_out()["test"].logits, atol=1e-3
    )

    model = fitted(table, groups=groups, select=0.3, ratio=0.9)
    again = fitted(table, groups=groups, **{"select": 0.3, "ratio": 0.9} | model.refit_params_)
    np.testing.assert_allclose(again.decision_function(table), model.decision_function(table), atol=1e-3)


def test_a_refit_at_the_chosen_lam_needs_no_other_argument(table):
    model = fitted(table, select=0.2, ratio=0.8)
    assert (
        model.lam_ > 0
        and (fitted(table, select=0.2, lam=model.lam_).predict(table) == model.predict(table)).all()
    )


@pytest.mark.parametrize("estimator", ["linear", "trees"])
def test_every_refusal_has_a_reason_however_few_are_selected(table, estimator):
    predictor = fitted(table, estimator, select=0.1, lam=0.0).predictor_
    decided = predictor.decide(table, reasons=2)
    refused = decided["decision"] == 0
    assert (decided["reason_1"].notna() == refused).all() and (decided["reason_1_logit"][refused] < 0).all()
    new, logits = predictor.read_and_score(table, Reading())
    just_passed = np.sort(logits[~refused])[:100].mean()
    np.testing.assert_allclose(
        predictor.decider.effects(new.table).sum(axis=1), logits - just_passed, atol=0.5
    )
    assert np.ptp(predictor.decider.effects(new.table).sum(axis=1) - logits) < 1e-9


def test_predict_replaces_only_an_earlier_prediction(fairexp, table):
    fairexp(*ROLES, "data.sensitive=sex", "lam=0")
    table.head(50).to_csv("new.csv", index=False)
    for _ in range(2):
        fairexp("predict", "run=outputs/runs", "input=new.csv", "output=decided.csv", "reasons=1", "keep=sex")
    for file in (Path("loans.csv"), only_run().path / "results.csv"):
        before = file.read_bytes()
        said = fairexp("predict", "run=outputs/runs", "input=new.csv", f"output={file}", status=1).output
        assert file.name in said and file.read_bytes() == before


def test_a_file_that_changed_at_the_same_size_is_named(fairexp, table):
    fitted(table, lam=0.0).predictor_.save("model")
    for name, old, new in (
        ("inputs/encoding.json", b"1", b"2"),
        ("run.json", b'"positive": "grant"', b'"positive": "grunt"'),
    ):
        before = (file := Path("model", name)).read_bytes()
        file.write_bytes(before.replace(old, new, 1))
        with pytest.raises(FairexpError, match=f"{file.name}.*damaged"):
            Predictor.load("model")
        file.write_bytes(before.replace(b"\n", b"\r\n"))
        Predictor.load("model")


def test_polars_frames_give_the_model_of_pandas(table):
    import polars

    frame = polars.from_pandas(table)
    model = FairClassifier(pos_label="grant", lam=0.1).fit(frame[COLUMNS], frame["outcome"], frame["sex"])
    np.testing.assert_allclose(model.predict_proba(frame), fitted(table, lam=0.1).predict_proba(table))


@pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")
def test_a_pipeline_fills_its_own_blanks_and_the_note_claims_no_median(table):
    X = table[["income"]].fillna(30_000)
    pipeline = make_pipeline(
        SimpleImputer(strategy="constant", fill_value=0), DecisionTreeClassifier(max_depth=2)
    )
    fitted = FairClassifier(pipeline, tolerance=0.5, pos_label="grant")
    fitted.fit(X, table["outcome"], sensitive_features=table["sex"])
    decided = fitted.predictor_.decide(pd.DataFrame({"income": [np.nan, 0.0]}))
    assert decided["note"][0] == "income: blank" and decided["score"][0] == decided["score"][1]
