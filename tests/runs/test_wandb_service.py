"""The real W&B client against a stand-in for the service."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from pandas.testing import assert_frame_equal

from fairexp.errors import FairexpError, FairexpWarning
from fairexp.runs.remote import RECORD_KEY, read_project
from tests.manual import ROOT, follow
from tests.outputs import runs
from tests.processes import NETWORK, PATIENCE, checkpoints, started
from tests.wandb_service import Run, serving

TOY = ["+experiment=toy", "lam=[0,0.1]"]


@pytest.fixture
def service(monkeypatch):
    with serving(monkeypatch) as running:
        yield running


def sync(output_dir):
    command = [sys.executable, "-m", "wandb", "sync", "--yes"]
    subprocess.run(command, cwd=output_dir, check=True, timeout=PATIENCE)


def assert_same_records(remote, output_dir):
    local = {folder.info.id: folder.record() for folder in runs(output_dir)}
    assert [record.info.id for record in remote] == list(local)
    for record in remote:
        assert record.info == local[record.info.id].info.model_copy(update={"warnings": [], "files": {}})
        assert_frame_equal(record.results, local[record.info.id].results, check_exact=True)


def test_offline_runs_send_nothing_until_synced_and_then_read_back_exactly(tmp_path, fairexp, service):
    fairexp(*TOY, "-m", "surrogate=linear,reweigh", "seed=0,1")
    fairexp("+experiment=toy", "tolerance=0.1")
    assert not service.requests

    sync(tmp_path / "outputs")
    assert {(run.state, run.fields["groupName"]) for run in service.runs.values()} == {("finished", "toy")}
    assert service.artifacts_committed == len(service.runs) == 5 > service.page_size
    assert sum(name.endswith("-results/results.table.json") for name in service.files) == 5
    records = read_project("team/fairexp")
    assert any(record.results["lam"].isna().all() for record in records)
    assert_same_records(records, tmp_path / "outputs")


def test_figures_from_wandb_equal_those_from_folders(tmp_path, fairexp, service):
    fairexp(
        "+experiment=toy", "-m", "data.outlier=false,true", "surrogate=logsig_sum,linear", "logger=online"
    )
    fairexp("figures", "run_missing=false")
    fairexp("figures", "wandb=team/fairexp", "output_dir=remote")
    for name in ("figure1.png", "claims.md"):
        local, remote = (tmp_path / each / "figures" / name for each in ("outputs", "remote"))
        assert remote.read_bytes() == local.read_bytes()


def test_unfinished_foreign_damaged_and_copied_runs_add_no_record(tmp_path, fairexp, service):
    fairexp(*TOY, "logger=online")
    [whole] = service.runs.values()
    cut = json.dumps({RECORD_KEY: json.loads(whole.summary)[RECORD_KEY][:-1]})
    others = [
        Run("training", summary='{"steps/loss": NaN}'),
        Run("crashed", state="crashed", summary=None),
        Run("foreign", state="finished"),
        Run("damaged", state="finished", summary=cut),
        replace(whole, name="copy"),
    ]
    service.runs |= {run.name: run for run in others}
    with pytest.warns(FairexpWarning) as warned:
        assert_same_records(read_project("team/fairexp"), tmp_path / "outputs")
    unfinished, unreadable = (str(each.message) for each in warned if each.category is FairexpWarning)
    assert "'training', 'crashed'" in unfinished and "'foreign', 'damaged'" in unreadable


def test_a_job_resumed_online_carries_on_its_run_and_doubles_no_point(tmp_path, fairexp, service):
    job = [*NETWORK, "train.max_steps=300", "lam=0", "logger=online"]
    with started(tmp_path / "log", *job) as command:
        command.until(lambda: checkpoints(tmp_path / "outputs", "cache/baselines/*"))
        command.process.terminate()
        assert command.wait() == 130
    [run] = service.runs.values()
    assert run.state == "failed" and run.history

    assert "resuming" in fairexp(*job).output
    assert [row["steps/step"] for row in run.history if "steps/loss" in row] == list(range(4, 301, 4))
    assert run.state == "finished"
    assert_same_records(read_project("team/fairexp"), tmp_path / "outputs")


def test_a_service_that_refuses_costs_no_result(tmp_path, fairexp, service, monkeypatch):
    monkeypatch.setenv("WANDB_INIT_TIMEOUT", "10")
    service.refuses = True
    with started(tmp_path / "log", *TOY, "logger=online", "-m", "seed=0,1") as command:
        assert command.wait() == 0, command.output
    assert "W&B failed" in command.output
    result_files = list(tmp_path.glob("outputs/runs/*/*/results.csv"))
    finish_times = [file.stat().st_mtime_ns for file in result_files]
    assert len(result_files) == 2

    service.refuses = False
    fairexp(*TOY, "logger=online", "-m", "seed=0,1")
    assert [file.stat().st_mtime_ns for file in result_files] == finish_times
    assert_same_records(read_project("team/fairexp"), tmp_path / "outputs")


@pytest.mark.parametrize(
    ("path", "advice"), [("fairexp", "entity/project"), ("team/typo", "find project typo")]
)
def test_a_wrong_project_is_an_error(service, path, advice):
    with pytest.raises(FairexpError, match=advice):
        read_project(path)


def mappings_in(filters):
    yield filters
    for each in filters.get("filters") or []:
        yield from mappings_in(each)


def test_the_dashboard_is_sent_only_on_request_and_charts_only_what_is_logged(tmp_path, fairexp, service):
    assert "sent nothing" in fairexp("dashboard", "entity=team").output
    assert "entity" in fairexp("dashboard", "save=true", status=1).output
    assert not service.requests and (tmp_path / "outputs/dashboard.json").is_file()

    fairexp(*NETWORK, "train.max_steps=20", "train.lr=0.2", "lam=[0,50]", "surrogate=linear", "logger=online")
    assert "/team/fairexp?nw=" in fairexp("dashboard", "entity=team", "save=true", "group=compas_dp").output
    [view], [run] = service.views, service.runs.values()
    section = json.loads(view["spec"])["section"]
    charts = [panel["config"] for each in section["panelBankConfig"]["sections"] for panel in each["panels"]]
    drawn = {
        (chart.get("xAxis", "").removeprefix("summary:"), metric.removeprefix("summary:"))
        for chart in charts
        for metric in chart.get("metrics") or [chart["yAxis"]]
    }
    assert drawn >= {
        ("test/gap", "test/accuracy"),
        ("test/gap", "test/nll"),
        ("lam", "test/gap"),
        ("lam", "degenerate"),
    }
    assert {name for pair in drawn for name in pair} - {""} <= set(json.loads(run.summary))
    assert json.loads(run.summary)["first_degenerate_lam"] == 50
    [runs] = section["runSets"]
    assert [key["name"] for key in runs["grouping"]] == ["name.value", "surrogate.value"]
    wanted = {"key": {"section": "run", "name": "group"}, "op": "=", "value": "compas_dp"}
    assert any(wanted.items() <= each.items() for each in mappings_in(runs["filters"]))

    service.refuses = True
    assert "did not save" in fairexp("dashboard", "entity=team", "save=true", status=1).output


def test_the_manuals_examples_run(service, fairexp):
    fairexp(*TOY, "logger=online")
    assert "toy" in follow(ROOT / "docs/wandb.md", fairexp)
