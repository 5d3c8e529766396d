import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from omegaconf import OmegaConf
from scipy.special import expit

from fairexp.runs.folder import RunFolder
from tests.outputs import only_run, results, runs
from tests.populations import loans

LOANS = [
    "data=table",
    "data.path=loans.csv",
    "data.target=outcome",
    "data.positive=grant",
    "data.sensitive=sex",
]
LOANS += ["logger=disabled"]


@pytest.fixture
def table(fairexp):
    (table := loans(4000)).to_csv("loans.csv", index=False)
    return table


def test_from_a_tolerance_to_predictions(fairexp, table):
    output = fairexp(*LOANS, "tolerance=0.1").output
    for understood in ["Rows: 4,000", "positive is 'grant'", "unknown (100)", "'region' is used: 3 levels"]:
        assert understood in output
    assert "'applicant_id' is left out: it looks like an id" in output and "selection rate before" in output
    rows = results().set_index("split")
    assert rows["n"].tolist() == [2400, 800, 800] and 0 < rows["gap"]["train"] <= 0.1

    shutil.move(only_run().path, "model")
    shutil.rmtree("outputs")
    Path("loans.csv").unlink()
    new = table.drop(columns=["sex", "outcome"]).iloc[::-1, ::-1]
    new.to_csv("new rows.csv", index=False, sep=";", decimal=",")
    fairexp("predict", "run=model", "input=new rows.csv", "output=scored.csv", "keep=applicant_id")
    scored = pd.read_csv("scored.csv").iloc[::-1].reset_index(drop=True)
    test = RunFolder(Path("model")).held_out()["test"]
    assert scored["applicant_id"].equals(table["applicant_id"])
    np.testing.assert_allclose(scored["score"][test.rows], expit(test.logits[0]), atol=1e-6)
    assert (scored["decision"][test.rows] == (test.logits[0] > 0)).all()


@pytest.mark.parametrize("search", [["tolerance=0.1"], ["tolerance=0.12", "confidence=0.9"]])
def test_flipping_every_test_label_changes_no_choice(search, fairexp, table):
    fairexp(*LOANS, *search)
    first = only_run()
    test = first.held_out()["test"].rows
    table.loc[test, "outcome"] = table["outcome"][test].map({"grant": "refuse", "refuse": "grant"})
    table.to_csv("loans.csv", index=False)
    fairexp(*LOANS, *search, "output_dir=flipped")
    second = only_run("flipped")
    assert first.info.id != second.info.id and first.info.choice == second.info.choice
    for name in ("inputs/encoding.json", "model.safetensors"):
        assert (first.path / name).read_bytes() == (second.path / name).read_bytes()


def test_test_rows_that_surely_break_the_target_withdraw_the_verdict(fairexp, table):
    output = fairexp(*LOANS, "tolerance=0.02", status=1).output
    rows = results().set_index("split")
    assert only_run().info.verdict == "not_met"
    assert re.search(rf"Target not met: .*test {rows['gap']['test']:.3f}.*because the test rows", output)
    assert rows["gap"]["train"] <= 0.02 < rows["gap_low"]["test"]


def test_a_promise_that_the_rows_cannot_back_fails_and_is_not_used_unasked(fairexp, table):
    for _ in range(2):
        assert "held-out rows" in fairexp(*LOANS, "tolerance=0.01", "confidence=0.95", status=1).output
    assert set(results()["note"]) == {"the target is not met"}
    lam = f"lam={only_run().info.choice.lam:g}"
    assert f"give {lam}" in fairexp("predict", "run=outputs", "input=loans.csv", status=1).output
    fairexp("predict", "run=outputs", "input=loans.csv", lam)
    assert len(pd.read_csv("outputs/predictions/loans.csv")) == 4000


def test_intersections_under_equalized_odds(fairexp, table):
    table.assign(band=np.where(table.index % 2, "young", "old")).to_csv("loans.csv", index=False)
    fairexp(*LOANS, "data.sensitive=[sex,band]", "criterion=equalized_odds", "tolerance=0.08")
    rates = pd.read_csv(only_run().group_rates).query("split == 'train'").dropna()
    assert len(rates) == 4 and max(np.ptp(rates["tpr"]), np.ptp(rates["fpr"])) <= 0.08 < np.ptp(
        rates["tpr_before"]
    )


def test_a_path_needs_its_lam_picked_and_never_overwrites_its_input(fairexp, table):
    fairexp(*LOANS)
    lams = only_run().info.lams
    assert len(lams) >= 15
    predict = ["predict", "run=outputs", "input=loans.csv"]
    assert f"{lams[3]:g}" in fairexp(*predict, status=1).output
    assert "lam=77" in fairexp(*predict, "lam=77", status=1).output
    before = Path("loans.csv").read_bytes()
    refused = fairexp(*predict, "lam=0", "output=./loans.csv", status=1).output
    assert "output=loans.csv" in refused and "input" in refused and Path("loans.csv").read_bytes() == before
    table.drop(columns="income").to_csv("loans.csv", index=False)
    assert "no column 'income'" in fairexp(*predict, "lam=0", status=1).output


def test_a_new_category_keeps_its_place_and_an_empty_row_has_none(fairexp, table):
    fairexp(*LOANS, "lam=0.1")
    Path("new.csv").write_text("income,region,years\n31000,north,9\n,,\n31000,moon,9\n31000,NORTH,9\n")
    with pytest.warns(UserWarning, match="1 of 3 rows"):
        fairexp("predict", "run=outputs", "input=new.csv", "output=scored.csv")
    scores = pd.read_csv("scored.csv")["score"]
    assert len(scores) == 3 and np.isfinite(scores).all() and scores[0] == scores[2] != scores[1]


def test_names_that_look_like_code_stay_text(fairexp, table):
    names = {"sex": "${oc.env:HOME}", "income": "=SUM(A1)", "region": "<script>", "years": "$x_1$"}
    table.replace({"male": "[bold]m", "female": "=f"}).rename(columns=names).to_csv("loans.csv", index=False)
    output = fairexp(*LOANS, "data.sensitive=${oc.env:HOME}", "lam=0.1").output
    folder = only_run()
    assert "Groups by ${oc.env:HOME}: =f" in output and "[bold]m" in output
    assert OmegaConf.load(folder.path / "config.yaml").data.sensitive == "${oc.env:HOME}"
    assert "'=SUM(A1)" in pd.read_csv(folder.path / "coefficients.csv")["feature"].tolist()
    assert "'=f" in pd.read_csv(folder.group_rates)["group"].tolist()


@pytest.mark.parametrize("method", ["backbone=mlp solver=head train.epochs=5 ratio=0.7", "solver=searchfair"])
def test_other_solvers_store_models_that_predict_what_they_scored(method, fairexp, table):
    fairexp(*LOANS, *method.split())
    fairexp("predict", "run=outputs", "input=loans.csv", "output=scored.csv")
    (folder,) = runs()
    test = folder.held_out()["test"]
    np.testing.assert_allclose(
        pd.read_csv("scored.csv")["score"][test.rows], expit(test.logits[0]), atol=1e-4
    )
    rows = results().set_index("split")
    assert rows["ratio"]["val"] >= 0.7 if "head" in method else abs(rows["gap"]["train"]) <= 0.01


def test_predict_reads_thousands_as_training_did_and_refuses_another_unit(fairexp, table):
    table = table.assign(
        income=table["income"].clip(lower=1000).round(), years=table["years"].round().astype("Int64")
    )
    dotted = table.assign(income=table["income"].map("{:,.0f}".format).str.replace(",", "."), score=-12)
    dotted.to_csv("loans.csv", index=False)
    table.to_csv("plain.csv", index=False)
    fairexp(*LOANS, "data.decimal=,", "data.drop=score", "lam=0.1")
    fairexp("predict", "run=outputs", "input=loans.csv", "output=dotted.csv", "keep=score")
    fairexp("predict", "run=outputs", "input=plain.csv", "output=expected.csv")
    scored = pd.read_csv("dotted.csv")
    assert scored["score"].equals(pd.read_csv("expected.csv")["score"]) and set(scored["input score"]) == {
        -12
    }
    misread = fairexp("predict", "run=outputs", "input=loans.csv", "decimal=.", status=1)
    assert "'income' is in another unit" in misread.output


def test_a_sweep_tells_its_runs_apart_and_names_a_group_that_it_leaves_out(fairexp, table):
    table.assign(sex=table["sex"].mask(table.index < 60, "other")).to_csv("loans.csv", index=False)
    sweep = [*LOANS, "-m", "tolerance=0.08,0.1"]
    fairexp(*sweep)
    output = fairexp(*sweep).output
    assert "logsig_diff tolerance=0.08" in output and "logsig_diff tolerance=0.1" in output
    assert output.count("leaves out 'other'") == output.count("selection rate before") == 2
