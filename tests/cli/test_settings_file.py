"""config=team.yaml, on every command."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from fairexp.cli.main import COMMANDS
from tests.outputs import only_run
from tests.tables.cases import applicants

TEAM = """\
name: loans
data:
  path: loans.csv
  target: y
  positive: yes
  sensitive: [sex]
  missing: {debt: [-1, "not known"]}
backbone: {name: trees, rounds: 10, leaves: 4}
lam: 0
logger: disabled
remedies: false
keep: sex
"""


@pytest.fixture
def team(tmp_path):
    (folder := tmp_path / "team").mkdir()
    table = applicants(600)
    table.assign(y=table["y"].map({1: "yes", 0: "no"})).to_csv(folder / "loans.csv", index=False)
    (folder / "team.yaml").write_text(TEAM)
    return "config=team/team.yaml"


def test_one_file_serves_each_command_and_gives_the_run_that_typing_gives(fairexp, team):
    fairexp(team)
    run = only_run("outputs")
    data = [
        "data=table",
        "data.path=team/loans.csv",
        "data.target=y",
        "data.positive=yes",
        "data.sensitive=[sex]",
    ]
    model = ["backbone=trees", "backbone.rounds=10", "backbone.leaves=4", "lam=0"]
    typed = fairexp("name=loans", *data, "data.missing={debt:[-1,not known]}", *model, "logger=disabled")
    assert "Already done" in typed.output

    fairexp("predict", team, f"run={run.path}", "input=team/loans.csv", "output=scored.csv")
    assert next(iter(pd.read_csv("scored.csv"))) == "sex"
    assert "By sex" in fairexp("audit", team, f"run={run.path}").output
    said = fairexp("audit", team).output
    assert "By sex" in said and "does not use 'backbone', 'keep', 'lam', 'logger', 'name' in team" in said
    for command in ("schema", "splits", "runs"):
        fairexp(command, team)
    assert len(pd.read_csv("splits.csv")) == 600 and "not known" in Path("schema.yaml").read_text()


def test_the_command_line_wins_and_sweeps(fairexp, team):
    fairexp(team, "-m", "backbone.rounds=5", "seed=0,1")
    configs = [path.read_text() for path in Path("outputs/runs").rglob("config.yaml")]
    assert len(configs) == 2 and all("rounds: 5" in each for each in configs)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_misspelt_key_names_the_file_and_the_nearest(fairexp, command):
    key = {"export": "output", "schema": "output"}.get(command, "output_dir")
    Path("t.yaml").write_text(f"{key}s: here")
    assert (
        f"In t.yaml: There is no key '{key}s'. Did you mean '{key}'?"
        in fairexp(command, "config=t.yaml", status=1).output
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "data: {name: table, sensitve: sex}",
            "In t.yaml: There is no key 'data.sensitve'. Did you mean 'data.sensitive'?",
        ),
        ("backbone: tres", "In t.yaml: There is no backbone 'tres'. Did you mean 'trees'?"),
        ("seed: 1\nseed: 2", "t.yaml sets seed twice"),
        ("name: ${oc.env:HOME}", "In t.yaml, name names code or holds an interpolation"),
        (
            "backbone: {name: sklearn, estimator: {_target_: os.system}}",
            "backbone.estimator._target_ names code",
        ),
        ("- seed", "t.yaml should hold keys"),
        ("seed: [", "t.yaml is not valid YAML"),
    ],
)
def test_other_slips_name_the_file(fairexp, text, message):
    Path("t.yaml").write_text(text)
    assert message in fairexp("config=t.yaml", status=1).output


def test_text_in_the_file_stays_text(fairexp, team):
    Path("team/team.yaml").write_text(TEAM.replace("lam: 0", "title: Loans, 50% [2026]"))
    fairexp("audit", team)
    assert "Loans, 50% [2026]" in next(Path("outputs").rglob("report.html")).read_text()


def test_an_ascii_terminal_gets_the_findings(tmp_path):
    locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    command = [sys.executable, "-m", "fairexp", "audit", "remedies=false", f"output_dir={tmp_path}"]
    said = subprocess.run(command, env=os.environ | locale, capture_output=True, check=True).stdout
    assert said.isascii() and b'"under 30"' in said  # the widest gap's group, in straight quotes
