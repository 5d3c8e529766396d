import shlex

import pandas as pd

from fairexp.cli.summary import conclude
from fairexp.runs.folder import RunFolder
from fairexp.training.outcome import Outcome
from tests.outputs import only_run, results
from tests.populations import loans

LOANS = [
    "data=table",
    "data.path=loans.csv",
    "data.target=outcome",
    "data.positive=grant",
    "data.sensitive=sex",
]
LOANS += ["logger=disabled"]


def first_line(finished):
    return finished.output.strip().splitlines()[0]


def test_each_command_leads_with_its_answer_and_suggests_commands_that_run(fairexp):
    loans(4000).to_csv("loans.csv", index=False)
    fairexp(*LOANS, "tolerance=0.1", "output_dir=my outputs")
    again = fairexp(*LOANS, "tolerance=0.1", "output_dir=my outputs")
    rows = results("my outputs").set_index("split")
    test = rows.loc["test"]
    assert first_line(again) == (
        f"Target met: gap within 0.10 (training {rows['gap']['train']:.3f}; "
        f"test {test['gap']:.3f}, 95% CI {test['gap_low']:.3f} to {test['gap_high']:.3f})"
    )
    suggested = again.output.partition("fairexp predict")[2].splitlines()[0].replace("FILE", "loans.csv")
    predicted = fairexp("predict", *shlex.split(suggested), "output=scored.csv")
    assert "4,000" in first_line(predicted) and "scored.csv" in first_line(predicted)
    assert f"{pd.read_csv('scored.csv')['decision'].sum():,}" in predicted.output
    assert first_line(fairexp("runs", "my outputs")) == "Finished runs: 1. Models: 1."
    assert first_line(fairexp("schema", "run=my outputs")).startswith("Schema of ")


def test_a_curve_leads_with_its_model_nearest_to_parity(fairexp):
    curve = ["data=compas", "lam=[0,0.1]", "logger=disabled"]
    fairexp(*curve)
    line = first_line(fairexp(*curve))
    before, after = results().query("split == 'test'").itertuples()
    assert line.startswith("Curve of 2 models: lam=0.1 ")
    assert line.index(f"{after.gap:.3f}") < line.index(f"{before.gap:.3f}")


def test_a_sweep_leads_with_its_jobs_and_their_verdicts(fairexp):
    sweep = ["data=compas", "-m", "tolerance=0.1,0.15", "logger=disabled"]
    fairexp(*sweep)
    assert (
        "\nSweep complete: 0 finished, 2 already done, 0 failed. Targets: 2 met.\n" in fairexp(*sweep).output
    )


def test_a_run_that_stored_its_answer_as_one_paragraph_still_leads_with_the_verdict(
    fairexp, capfd, monkeypatch
):
    fairexp("data=compas", "tolerance=0.1", "logger=disabled")
    folder = only_run()
    record = folder.record()
    record.info.choice.message = "The most accurate model found is at lam=0.1."
    monkeypatch.setattr(RunFolder, "record", lambda _: record)
    conclude([Outcome("skipped", "earlier", folder.path)])
    output = capfd.readouterr().out
    assert (
        output.strip().startswith("Target met: a gap within 0.1\n") and record.info.choice.message in output
    )


def test_a_sweep_over_seeds_shows_one_line_of_means_for_each_setting(fairexp):
    output = fairexp(
        "data=compas", "-m", "seed=0,1,2", "lam=0.1", "surrogate=sigmoid,linear", "logger=disabled"
    ).output
    for _, rows in results().query("split == 'test'").groupby("surrogate"):
        assert len(rows) == 3
        for column in ("accuracy", "gap"):
            assert f"{rows[column].abs().mean():.3f} ± {rows[column].abs().std():.3f}" in output
    assert "seed=" not in output


def test_gaps_of_opposite_signs_do_not_cancel(fairexp):
    output = fairexp(
        "data=compas", "-m", "seed=0,1,2", "lam=0.25", "surrogate=linear", "logger=disabled"
    ).output
    gaps = results().query("split == 'train'")["gap"]
    assert gaps.min() < 0 and f" {gaps.abs().mean():.3f} " in output and f"{gaps.mean():.3f}" not in output
