"""What a job leaves for W&B on disk, read back with W&B's own reader."""

import os

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from fairexp.runs.remote import RECORD_KEY, unpacked
from fairexp.storage import read_json
from tests.outputs import runs
from tests.processes import NETWORK, leet, results, started
from tests.samples import people


@pytest.fixture
def table(tmp_path):
    """No man has a positive label, so there is no gap in true positive rate."""
    rows = people(300)
    rows["label"] *= rows["gender"] == "female"
    rows["town"] = ["Secretville", "Hiddenham"] * 150
    rows.to_csv(tmp_path / "people.csv", index=False)
    return [
        "data=table",
        "data.path=people.csv",
        "data.target=label",
        "data.positive=1",
        "data.sensitive=gender",
    ]


@pytest.mark.parametrize("is_logged_later", [False, True])
def test_a_run_holds_its_config_its_curves_and_its_results(tmp_path, fairexp, is_logged_later):
    job = [*NETWORK, "train.max_steps=12", "lam=[0,0.1]"]
    if is_logged_later:
        fairexp(*job, "logger=disabled")
    fairexp(*job)
    [folder], home = runs(tmp_path / "outputs"), tmp_path / "outputs/wandb"
    record, mirrored = folder.record(), leet("summary", home)
    assert (mirrored["state"], mirrored["run_id"]) == ("finished", record.info.id)
    assert all(
        mirrored["config"][key] == value
        for key, value in record.info.config.items()
        if key != "logger" and value != {}
    )

    steps = leet("history", home, "--keys", "steps/loss,steps/lam")["rows"]
    assert [(row["steps/lam"], row["steps/step"]) for row in steps] == [
        (lam, step) for lam in (0, 0.1) for step in (4, 8, 12)
    ]
    test = record.results[record.results["split"] == "test"]
    path = leet("history", home, "--keys", "test/gap")["rows"]
    assert [[row["lam"], row["test/gap"]] for row in path] == test[["lam", "gap"]].to_numpy().tolist()

    [stored] = map(read_json, home.glob("offline-run-*/files/media/table/*.json"))
    assert_frame_equal(
        pd.DataFrame(stored["data"], columns=stored["columns"]), record.results, check_dtype=False
    )


def test_three_jobs_of_which_the_second_raises_make_three_closed_runs(tmp_path, fairexp, table):
    output = fairexp(*table, "lam=0.01", "-m", "criterion=dp,eo_tpr,eo_fpr", status=1).output
    assert "eo_tpr" in output and "two groups" in output
    assert set(results(tmp_path / "outputs")["criterion"]) == {"dp", "eo_fpr"}
    runs = leet("runs", tmp_path / "outputs/wandb")["runs"]
    assert sorted(run["exit_code"] for run in runs) == [0, 0, 1]


def test_no_cell_of_the_table_is_logged_and_nothing_is_kept_outside_the_output_folder(
    tmp_path, table, monkeypatch
):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for variable in [name for name in os.environ if name.startswith(("XDG_", "WANDB_"))]:
        monkeypatch.delenv(variable)
    with started(tmp_path / "log", *table, "lam=0.01") as command:
        assert command.wait() == 0, command.output
    written = b"".join(
        file.read_bytes() for file in (tmp_path / "outputs/wandb").rglob("*") if file.is_file()
    )
    assert b"test/accuracy" in written and b"Secretville" not in written
    assert not list(home.rglob("*wandb*"))
    assert {each.name for each in tmp_path.iterdir()} == {"home", "log", "outputs", "people.csv"}


def test_a_failure_of_wandb_costs_no_result_and_is_made_good_later(tmp_path, fairexp):
    job = ["+experiment=toy", "lam=[0,0.1]"]
    with pytest.warns(UserWarning, match="W&B failed"):
        fairexp(*job, "logger.project='no/slashes'")
    [folder] = runs(tmp_path / "outputs")
    written = (folder.path / "results.csv").stat().st_mtime_ns

    fairexp(*job)
    fairexp(*job)
    assert (folder.path / "results.csv").stat().st_mtime_ns == written
    assert len(leet("runs", tmp_path / "outputs/wandb")["runs"]) == 1
    mirrored = unpacked(leet("summary", tmp_path / "outputs/wandb")["summary"][RECORD_KEY])
    assert_frame_equal(mirrored.results, folder.record().results, check_exact=True)
