from dataclasses import replace
from pathlib import Path

import matplotlib.image
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb

from fairexp.cli.figures import DEGENERACY, TOY
from fairexp.figures import deep_claims
from fairexp.figures.claims import Evidence, check_claims
from fairexp.figures.convergence import slowdowns
from fairexp.figures.deep_results import (
    FROM_BASELINE,
    FROM_PRETRAINED,
    nearest_parity,
    results_of,
    with_shipped,
)
from fairexp.figures.results import at_parity
from fairexp.figures.style import COLOURS, saved_figure
from fairexp.figures.tradeoff import draw_tradeoff
from fairexp.runs.folder import RunFolder
from tests.outputs import runs

STORED = RunFolder(Path(__file__).parents[1] / "runs/format-1/linear")


def drawn_surrogates(path):
    """Those whose colour appears above the legend."""
    pixels = matplotlib.image.imread(path)[..., :3]
    pixels = pixels[: len(pixels) * 7 // 10]
    return {
        name for name, colour in COLOURS.items() if (abs(pixels - to_rgb(colour)).max(axis=-1) < 0.01).any()
    }


def verdicts(**evidence):
    empty = {"toy": [], "degeneracy": [], "tables": [], "deep": results_of([])[0], "traces": None}
    return check_claims(Evidence(**empty | evidence)).set_index("claim")["verdict"]


def test_figure_1_and_its_claim_come_from_runs_with_the_papers_settings_alone(fairexp):
    for study in TOY:
        fairexp(*study.arguments, "logger=disabled")
    fairexp(*DEGENERACY[0].arguments, "l2=0.1", "logger=disabled")
    output = fairexp("figures", "run_missing=false").output
    assert drawn_surrogates("outputs/figures/figure1.png") >= {"linear", "logsig_sum"}
    assert Path("outputs/figures/figure1.pdf").read_bytes().startswith(b"%PDF")
    assert not Path("outputs/figures/figure2.png").exists() and "+experiment=adult_degeneracy" in output
    claims = pd.read_csv("outputs/figures/claims.csv")["verdict"]
    assert claims[0] == "confirmed" and claims[1] == "not run at this scale"

    toy = [folder.record() for folder in runs() if folder.info.experiment == "toy"]
    spared = [replace(each, results=each.results.assign(accuracy=0.7)) for each in toy]
    assert verdicts(toy=spared).iloc[0] == "not confirmed"


def test_figure_3_draws_each_surrogate_and_its_claims_follow_the_results(fairexp):
    fairexp(
        "+experiment=compas_dp",
        "-m",
        "surrogate=logsig_diff,logsig_sum,reweigh",
        "seed=0,1",
        "logger=disabled",
    )
    records = [folder.record() for folder in runs()]
    draw_tradeoff([records], Path("figure3"))
    assert drawn_surrogates("figure3.png") == {"logsig_diff", "logsig_sum", "reweigh"}
    assert verdicts(tables=[records]).iloc[4:8].tolist() == ["confirmed"] * 4
    spoilt = [replace(each, results=each.results.assign(status="degenerate", gap=0.0)) for each in records]
    assert verdicts(tables=[spoilt]).iloc[[4, 5, 7]].tolist() == ["not confirmed"] * 3


def test_parity_is_interpolated():
    results = pd.DataFrame(
        {"split": "train", "gap": [0.2, 0.1, -0.3], "nll": [0.1, 0.2, 0.6], "status": "ok"}
    )
    assert at_parity(replace(STORED.record(), results=results), "train", "nll") == pytest.approx(0.3)


def test_a_trace_that_never_converges_counts_all_that_it_spent():
    steps = np.arange(1, 101)
    rates = {"logsig_diff": 1.0, "relu_diff": 0.01, "logsig_sum": 0.5, "hinge_sum": 0.25}
    traces = pd.concat(
        pd.DataFrame(
            {"experiment": "e", "surrogate": name, "evaluation": steps, "excess": 0.5 * 10 ** (-rate * steps)}
        )
        for name, rate in rates.items()
    )
    assert slowdowns(traces)[["times", "converged"]].to_numpy().tolist() == [[20, False], [1.9, True]]


def test_a_trial_with_other_settings_stays_out_of_figure_4():
    stored = STORED.record()
    info = stored.info.model_copy(update={"data": stored.info.data.model_copy(update={"kind": "image"})})
    full, trial = (
        replace(stored, info=info),
        replace(stored, info=info.model_copy(update={"recipe": "x", "lams": [0]})),
    )
    table, left_out = results_of([trial, full, stored])
    assert table["lam"].tolist() == info.lams
    assert [run.info.recipe for run in left_out] == ["x"]


def test_the_shipped_results_hold_the_curves_that_the_docs_describe():
    shipped = with_shipped(results_of([])[0])[0]
    curves = shipped[shipped["method"] == FROM_BASELINE]
    seeds = curves.groupby(["data", "surrogate", "seed"]).size().ge(4).groupby(["data", "surrogate"]).sum()
    assert seeds["tweets"].tolist() == [3] * 5 and seeds["celeba"].tolist() == [1] * 5
    assert nearest_parity(curves).query("data == 'celeba'").groupby("surrogate").size().tolist() == [3] * 5


def test_the_claim_about_pretrained_weights_follows_the_results():
    shipped = with_shipped(results_of([])[0])[0]
    for nll, verdict in ((0.1, "confirmed"), (1e9, "not confirmed")):
        changed = shipped.assign(
            train_nll=shipped["train_nll"].mask(shipped["method"] == FROM_PRETRAINED, nll)
        )
        assert verdicts(deep=changed)["From pretrained weights, linear degenerates less"] == verdict
    assert "Yelp" in deep_claims.pretraining(shipped)[0]


def test_a_name_that_looks_like_maths_stays_text(tmp_path):
    with saved_figure(tmp_path / "figure", 1) as figure:
        label = figure.text(0, 0, r"$x_1\oops$")
    assert not label.get_parse_math() and (tmp_path / "figure.png").is_file()
