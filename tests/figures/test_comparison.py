import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fairexp.figures.comparison.matching import Curve, TestRows
from fairexp.figures.comparison.methods import panels_of
from fairexp.figures.comparison.paired import paired_difference
from fairexp.figures.comparison.results import PanelResults
from fairexp.figures.comparison.tables import MatchedTable
from fairexp.runs.inventory import Inventory

STORED = Path(__file__).parents[1] / "runs/format-1"
LINEAR, MLP = Inventory.of([STORED]).runs


def variant(run=LINEAR, **changes):
    """A stored run under other settings. A double underscore stands for a dot."""
    config = json.loads(json.dumps(run.record.info.config))
    for key, value in changes.items():
        section, _, name = key.rpartition("__")
        (config.setdefault(section, {}) if section else config)[name] = value
    return replace(
        run, record=replace(run.record, info=run.record.info.model_copy(update={"config": config}))
    )


def curve(gaps):
    points = pd.DataFrame({"chosen_gap": gaps, "gap": gaps, "accuracy": np.linspace(0.9, 0.6, len(gaps))})
    return Curve([], points, "train")


def labels(*runs):
    [panel] = panels_of(runs)
    return [method.label for method in panel.methods]


@pytest.mark.parametrize(
    ("gaps", "shares"),
    [
        ([0.2, 0.1, 0.0, 0.1], [0, 0.5, 0.5, 0]),
        ([0.25, -0.15], [0.5, 0.5]),  # the grid steps over the whole band
        ([-0.25, 0.15], [0.5, 0.5]),
        ([0.04, 0.0], [1, 0]),
        ([0.2, 0.06], None),
        ([-0.12], None),
    ],
)
def test_a_gap_is_matched_where_the_path_first_comes_within_it(gaps, shares):
    found = curve(gaps).shares_at(0.05)
    assert found is None if shares is None else found == pytest.approx(shares)


def test_a_finer_grid_on_the_same_line_gives_the_same_result():
    coarse, fine = curve(np.linspace(0.2, -0.1, 2)), curve(np.linspace(0.2, -0.1, 14))
    assert coarse.result(coarse.shares_at(0.03)) == pytest.approx([0.73, 0.03])
    assert fine.result(fine.shares_at(0.03)) == pytest.approx([0.73, 0.03])


def test_the_test_rows_have_no_say_in_the_choice():
    results = LINEAR.record.results
    is_test = results["split"] == "test"
    other = results.assign(
        gap=results["gap"].mask(is_test, 0.0), accuracy=results["accuracy"].mask(is_test, 0.5)
    )
    for run in (LINEAR, replace(LINEAR, record=replace(LINEAR.record, results=other))):
        # The training gap falls from 0.23155 to 0.14227.
        assert Curve.of([run], "male", "train").shares_at(0.2) == pytest.approx([0.6466, 0.3534], abs=1e-4)


def test_the_rows_behind_a_mixed_model_give_its_accuracy():
    path = Curve.of([LINEAR], "male", "train")
    rows = path.test_rows(shares := path.shares_at(0.2))
    assert rows.weights @ rows.correct == pytest.approx(path.result(shares)[0])
    assert path.result(shares)[0] == pytest.approx(0.6466 * 0.625 + 0.3534 * 0.6625, abs=1e-4)


def rows_of(ids, correct):
    return TestRows(ids, ids, np.full(len(ids), 1 / len(ids)), correct.astype(float))


def test_one_seed_gives_the_usual_paired_interval_and_copies_of_it_add_nothing():
    first, second = np.random.default_rng(0).random((2, 2000)) < [[0.85], [0.8]]
    pair = rows_of(np.arange(2000), first), rows_of(np.arange(2000), second)
    expected = stats.ttest_rel(first.astype(float), second.astype(float)).confidence_interval()
    for seeds in (1, 5):
        assert paired_difference([pair] * seeds, 0.95)[1:] == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize("noise_of_training", [0.0, 0.03])
def test_the_interval_covers_the_truth_when_seeds_split_one_table(noise_of_training):
    random, covered, covered_by_seeds_alone = np.random.default_rng(0), 0, 0
    for _ in range(300):
        ease = random.random((2, 600))
        pairs = []
        for _ in range(5):
            ids = random.permutation(600)[:300]
            skill = 0.82 + noise_of_training * random.normal()
            pairs.append((rows_of(ids, ease[0, ids] < skill), rows_of(ids, ease[1, ids] < 0.8)))
        _, low, high = paired_difference(pairs, 0.95)
        covered += low <= 0.02 <= high
        means = np.array([(own.correct - other.correct).mean() for own, other in pairs])
        covered_by_seeds_alone += abs(means.mean() - 0.02) <= 2.776 * means.std(ddof=1) / 5**0.5
    assert covered >= 0.94 * 300 > covered_by_seeds_alone


def test_any_swept_key_tells_methods_apart_and_seeds_and_lams_do_not():
    assert labels(LINEAR, variant(seed=1, lams=[0.5], name="other", force=None)) == ["logsig_diff"]
    assert labels(variant(l2=10.0), variant(l2=5.0)) == ["logsig_diff l2=5", "logsig_diff l2=10"]
    assert labels(LINEAR, variant(data__drop=["age"])) == [
        "logsig_diff data.drop=[age]",
        "logsig_diff data.drop=null",
    ]
    assert labels(LINEAR, MLP) == ["logsig_diff backbone=linear", "logsig_diff backbone=mlp"]
    assert labels(variant(tolerance=0.1), variant(tolerance=0.2), LINEAR) == [
        "logsig_diff by=lam",
        "logsig_diff by=tolerance",
    ]
    soft = [variant(surrogate="soft", surrogate_options__heat=heat) for heat in (1, 5)]
    assert labels(LINEAR, *soft) == ["logsig_diff", "soft surrogate.heat=1", "soft surrogate.heat=5"]
    assert labels(LINEAR, variant(surrogate="sigmoid"), variant(surrogate="linear", l2=1.0)) == [
        "linear l2=1",
        "logsig_diff",
        "sigmoid",
    ]
    assert len(panels_of([LINEAR, variant(criterion="eo_tpr")])) == 2


def test_a_name_stays_text_in_latex_and_markdown():
    [panel] = panels_of([variant(surrogate=r"50%_a&b|$\input{x}$*")])
    results = PanelResults(panel)
    table = MatchedTable.of(results, results.matched([0.2]))
    assert (
        r"50\%\_a\&b\textbar{}\$\textbackslash{}input\{x\}\${*} & 62.50 & 0.023 & reference \\"
        in table.latex()
    )
    assert r"| 50%\_a\&b\|\$\\input{x}\$\* | 62.50 |" in table.markdown()


@pytest.fixture
def stored(tmp_path):
    """Two sound runs, one whose results were cut short, one with no run.json, and one that has not finished."""
    home = shutil.copytree(STORED, tmp_path / "outputs/runs/old")
    for name in ("short", "lost", "begun"):
        shutil.copytree(home / "linear", home / name)
    lines = (home / "short/results.csv").read_text().splitlines(keepends=True)
    (home / "short/results.csv").write_text("".join(lines[:4]))
    (home / "lost/run.json").unlink()
    (home / "begun/results.csv").unlink()
    return home


def test_compare_writes_its_files_from_the_runs_that_are_whole(fairexp, stored):
    with pytest.warns(UserWarning) as warnings:
        fairexp("compare", "gaps=0.2", "choose_on=train", "reference=logsig_diff backbone=mlp")
    assert sum("damaged" in str(each.message) or "missing" in str(each.message) for each in warnings) >= 2
    linear, mlp = pd.read_csv("outputs/compare/matched.csv").itertuples()
    assert linear.accuracy == pytest.approx(0.6383, abs=1e-4)
    assert linear.difference == pytest.approx(linear.accuracy - mlp.accuracy)
    assert Path("outputs/compare/tradeoff.pdf").read_bytes().startswith(b"%PDF")
    assert "Choose from" in fairexp("compare", stored / "linear", "reference=sigmoid", status=1).output
    assert "There is no folder" in fairexp("compare", "outputs/nowhere", status=1).output


def test_runs_lists_every_model_and_names_what_is_damaged(fairexp, stored):
    output = fairexp("runs").output
    assert (
        "0.662" in output and "Warning 1: Column 'applicant_id'" in output and output.count("Damaged:") == 2
    )
    fairexp("runs", stored, "output=models.csv")
    models = pd.read_csv("models.csv")
    assert models["state"].tolist() == ["finished"] * 4 + ["unfinished"] + ["damaged"] * 2
    first = models.iloc[0]
    assert first[["label", "sensitive", "backbone", "accuracy"]].tolist() == [
        "outcome = grant",
        "sex",
        "linear",
        0.625,
    ]
