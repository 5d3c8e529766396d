"""Runs that a released fairexp stored must open in every later one. Never remake the fixtures."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairexp.errors import FairexpError, collected_warnings
from fairexp.runs.folder import RunFolder
from fairexp.runs.record import RESULT_COLUMNS

STORED = Path(__file__).parent / "format-1"


@pytest.mark.parametrize("name", ["linear", "mlp"])
def test_a_stored_run_opens_whole_and_predicts_what_it_scored(name, fairexp):
    folder = RunFolder.open(STORED / name)
    record, test = folder.record(), folder.held_out()["test"]
    assert record.info.format_version == 1 and list(record.results) == RESULT_COLUMNS
    assert (record.info.favoured, record.info.data.positive) == ("male", "grant")
    accuracies = record.results.query("split == 'test'")["accuracy"]
    for lam, logits, accuracy in zip(record.info.lams, test.logits, accuracies, strict=True):
        fairexp(
            "predict",
            f"run={STORED / name}",
            f"input={STORED / 'rows.csv'}",
            f"lam={lam}",
            "output=scored.csv",
        )
        scored = pd.read_csv("scored.csv").iloc[test.rows]
        np.testing.assert_allclose(scored["score"], 1 / (1 + np.exp(-logits)), atol=1e-5)
        assert np.mean(scored["decision"] == test.labels) == pytest.approx(accuracy)


def test_a_newer_format_and_an_unfinished_run_are_refused(tmp_path):
    path = shutil.copytree(STORED / "linear", tmp_path / "run")
    (path / "run.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(FairexpError, match="format 99"):
        RunFolder.open(path).record()
    (path / "results.csv").unlink()
    with pytest.raises(FairexpError, match="has not finished"):
        RunFolder.open(path)


@pytest.mark.parametrize("name", ["linear", "trees", "forest"])
def test_each_kind_of_model_in_format_2_predicts_what_it_scored(name, fairexp):
    folder = RunFolder.open(STORED.with_name("format-2") / name)
    model = [f"run={folder.path}", f"lam={folder.info.lams[0]}"]
    output = fairexp("predict", *model, f"input={STORED / 'rows.csv'}", "output=scored.csv").output
    assert "calibrat" in output and pd.read_csv("scored.csv")["probability"].isna().all()
    test = folder.held_out()["test"]
    scored = pd.read_csv("scored.csv").iloc[test.rows]
    np.testing.assert_allclose(scored["score"], 1 / (1 + np.exp(-test.logits[0])), atol=1e-5)
    assert np.mean(scored["decision"] == test.labels) == pytest.approx(
        folder.record().rows("test")["accuracy"][0]
    )


@pytest.mark.parametrize("name", ["linear", "trees", "correction"])
def test_each_kind_of_model_in_format_3_decides_as_it_did(name, fairexp):
    stored = STORED.with_name("format-3")
    fairexp("predict", f"run={stored / name}", f"input={stored / 'rows.csv'}", "reasons=1", "output=now.csv")
    now, then = pd.read_csv("now.csv"), pd.read_csv(stored / f"{name}.csv")
    if name == "correction":  # its reasons no longer name the old score, which `refused_by` does
        assert (now.pop("refused_by").notna() == (then["decision"] == 0)).all()
        is_the_old_score = then["reason_1"] == RunFolder.open(stored / name).info.config["data"]["offset"]
        then.loc[is_the_old_score, ["reason_1", "reason_1_logit"]] = now[["reason_1", "reason_1_logit"]]
    pd.testing.assert_frame_equal(now, then, atol=1e-9)


def test_a_run_of_format_1_counts_as_finished_and_says_that_a_later_release_corrected_it(fairexp):
    info = RunFolder.open(STORED / "linear").info
    shutil.copytree(STORED / "linear", f"outputs/runs/{info.experiment}/logsig_diff-newton-seed0-{info.id}")
    roles = ["data.target=outcome", "data.positive=grant", "data.sensitive=sex"]
    lams = f"lam={info.lams}".replace(" ", "")
    job = [f"name={info.experiment}", "data=table", f"data.path={STORED / 'rows.csv'}", *roles, lams]
    output = fairexp(*job, "min_group_rows=50", "logger=disabled").output
    (folder,) = Path("outputs/runs", info.experiment).iterdir()
    assert RunFolder.open(folder).info == info
    assert "force=true" in output


@pytest.mark.parametrize("name", ["trees", "correction"])
def test_each_kind_of_model_in_format_4_decides_as_it_did(name, fairexp):
    stored = STORED.with_name("format-4")
    fairexp("predict", f"run={stored / name}", f"input={stored / 'rows.csv'}", "reasons=1", "output=now.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), pd.read_csv(stored / f"{name}.csv"), atol=1e-9)


def test_an_untidy_table_of_format_3_is_parsed_as_it_was(fairexp):
    """It has percentages, years of two digits, a code, and a word of its own for a blank."""
    stored = STORED.with_name("format-3")
    fairexp("predict", f"run={stored / 'untidy'}", f"input={stored / 'untidy-rows.csv'}", "output=now.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv"), pd.read_csv(stored / "untidy.csv"), atol=1e-9)


@pytest.mark.parametrize("sweep", [[], ["-m"]])
@pytest.mark.parametrize(
    ("name", "groups", "is_affected"), [("untidy", "sex", False), ("unable", "status", True)]
)
def test_a_run_of_format_3_is_out_of_date_only_if_its_table_is_read_otherwise(
    name, groups, is_affected, sweep, fairexp
):
    stored = STORED.with_name("format-3")
    info = RunFolder.open(stored / name).info
    shutil.copytree(stored / name, f"outputs/runs/{name}/logsig_diff-newton-seed0-lam0-{info.id}")
    data = [
        f"data.path={stored / 'untidy-rows.csv'}",
        "data.target=y",
        f"data.sensitive={groups}",
        "data.dates=born",
    ]
    with collected_warnings() as said:
        fairexp(
            f"name={name}",
            *data,
            "data.missing={income:[5555]}",
            "lam=0",
            "min_group_rows=30",
            "logger=disabled",
            *sweep,
        )
    assert len(list(Path("outputs/runs", name).iterdir())) == 1
    assert ("finds other groups" in " ".join(said), "force=true" in " ".join(said)) == (
        is_affected,
        is_affected,
    )
