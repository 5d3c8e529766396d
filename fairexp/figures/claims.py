"""The paper's claims, each with a verdict that is computed from the runs. docs/paper.md gives the rules."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fairexp.figures.convergence import CLOSE, VERY_CLOSE, slowdowns
from fairexp.figures.results import TOY_TOLERANCE, at_parity, first_within, having, stacked
from fairexp.metrics.status import DEGENERATE, OK
from fairexp.runs.record import RunRecord
from fairexp.storage import write_csv, write_text
from fairexp.tables.bundled import compas

Finding = tuple[str, bool | None]
VERDICTS = {True: "confirmed", False: "not confirmed", None: "not run at this scale"}
NOT_RUN: Finding = ("no runs", None)
NOTICEABLE = 0.02  # in accuracy or gap


@dataclass(frozen=True)
class Evidence:
    """The runs behind Figures 1 to 4, by experiment, and the L-BFGS traces."""

    toy: list[RunRecord]
    degeneracy: list[list[RunRecord]]
    tables: list[list[RunRecord]]
    deep: list[list[RunRecord]]
    traces: pd.DataFrame | None

    def runs(self, **wanted: object) -> list[RunRecord]:
        return having(
            [run for runs in (*self.degeneracy, *self.tables, *self.deep, self.toy) for run in runs], **wanted
        )


def check_claims(evidence: Evidence) -> pd.DataFrame:
    adult, compas_relu = (
        next(iter(evidence.runs(name=name, surrogate=surrogate)), None)
        for name, surrogate in (("adult_degeneracy", "linear"), ("compas_degeneracy", "relu_diff"))
    )
    claims = [
        ("One outlier ruins linear but not logsig_sum", "Figure 1", _outlier(evidence.toy)),
        ("On Adult, linear degenerates at lam*", "lam* = 0.066", _blow_up(adult, 0.066)),
        (
            "That lam* comes from the feature that the paper names",
            "occupation_Protective-serv",
            _culprit(adult, "occupation_Protective-serv"),
        ),
        (
            "On COMPAS, relu_diff degenerates at lam*",
            "lam* is p_b or above (Theorem 3)",
            _blow_up(compas_relu, _p_b()),
        ),
        ("logsig_sum and sigmoid never degenerate", "never", _never_degenerate(evidence)),
        ("logsig_diff reaches parity before it degenerates", "always", _reaches_parity(evidence.tables)),
        (
            "The guarantee of logsig_sum costs likelihood",
            "poorer likelihood",
            _costs_likelihood(evidence.tables),
        ),
        ("Reweighing leaves a gap", "often", _reweighing(evidence.tables)),
        (
            "Kinked surrogates converge more slowly under the same L-BFGS",
            "about 10 times",
            _kinks(evidence.traces),
        ),
        (
            "On CelebA, linear degenerates from a fresh start",
            "NLL 1,000 times worse",
            _fresh_linear(evidence.deep),
        ),
        ("The kernel baseline loses accuracy on images", "a large loss", _kernel(evidence.deep)),
    ]
    rows = [(claim, paper, ours, VERDICTS[verdict]) for claim, paper, (ours, verdict) in claims]
    return pd.DataFrame(rows, columns=["claim", "paper", "ours", "verdict"])


def write_claims(claims: pd.DataFrame, stem: Path) -> None:
    write_csv(stem.with_suffix(".csv"), claims)
    cells = [[name.capitalize() for name in claims], ["---"] * claims.shape[1], *claims.to_numpy()]
    lines = [
        "| " + " | ".join(cell.replace("*", r"\*").replace("|", r"\|") for cell in row) + " |"
        for row in cells
    ]
    write_text(stem.with_suffix(".md"), "\n".join(lines) + "\n")


def _outlier(runs: list[RunRecord]) -> Finding:
    accuracy = {
        (run.info.config["surrogate"], run.info.config["data"]["outlier"]): first_within(run, TOY_TOLERANCE)[
            "accuracy"
        ]
        for run in runs
    }
    if len(accuracy) < 4:
        return NOT_RUN
    names = ("linear", "logsig_sum")
    linear, bounded = (accuracy[name, False] - accuracy[name, True] for name in names)
    changes = "; ".join(f"{name} {accuracy[name, False]:.2f} to {accuracy[name, True]:.2f}" for name in names)
    return f"accuracy at a gap of {TOY_TOLERANCE}: {changes}", bool(linear > NOTICEABLE >= bounded)


def _p_b() -> float:
    table = compas()
    return float(np.mean((table.groups.values() == "Caucasian") & (table.labels.codes == 0)))


def _blow_up(run: RunRecord | None, expected: float) -> Finding:
    if run is None or run.info.critical_lam is None:
        return NOT_RUN
    train, critical = run.rows(), run.info.critical_lam.lam
    below, above = train[train["lam"] < critical].iloc[-1], train[train["lam"] > critical].iloc[0]
    sides = " and ".join(f"{row['nll']:.3g} at {row['lam']:g}" for row in (below, above))
    ours = f"lam* = {critical:.5f}; NLL {sides}"
    return ours, bool(
        abs(critical - expected) < 5e-4 and below["status"] == OK and above["status"] == DEGENERATE
    )


def _culprit(run: RunRecord | None, named: str) -> Finding:
    if run is None or run.info.critical_lam is None:
        return NOT_RUN
    return run.info.critical_lam.feature, run.info.critical_lam.feature == named


def _never_degenerate(evidence: Evidence) -> Finding:
    runs = evidence.runs(surrogate="logsig_sum") + evidence.runs(surrogate="sigmoid")
    if not runs:
        return NOT_RUN
    statuses = stacked(runs, "train")["status"]
    failures = int((statuses == DEGENERATE).sum())
    return f"{failures} of {len(statuses):,} models are degenerate", failures == 0


def _reaches_parity(experiments: list[list[RunRecord]]) -> Finding:
    lams = [
        at_parity(run, "train", "lam")
        for runs in experiments
        for run in having(runs, surrogate="logsig_diff")
    ]
    if not lams:
        return NOT_RUN
    return f"{np.isfinite(lams).sum()} of {len(lams)} paths on tables", bool(np.isfinite(lams).all())


def _costs_likelihood(experiments: list[list[RunRecord]]) -> Finding:
    def nll(runs: list[RunRecord], name: str) -> float:
        return pd.Series(
            [at_parity(run, "test", "nll") for run in having(runs, surrogate=name)], dtype=float
        ).mean()

    costs = pd.Series(
        {runs[0].info.experiment: nll(runs, "logsig_sum") - nll(runs, "logsig_diff") for runs in experiments}
    )
    if (costs := costs.dropna()).empty:
        return NOT_RUN
    return f"test NLL at parity, less logsig_diff's: {_each(costs, '+.4f')}", bool((costs > 0).all())


def _reweighing(experiments: list[list[RunRecord]]) -> Finding:
    reweighed = [run for runs in experiments for run in having(runs, surrogate="reweigh")]
    if not reweighed:
        return NOT_RUN
    gaps = stacked(reweighed, "test").groupby("experiment")["gap"].mean()
    return f"mean test gap: {_each(gaps, '.3f')}", bool((gaps.abs() > NOTICEABLE).mean() >= 0.5)


def _kinks(traces: pd.DataFrame | None) -> Finding:
    if traces is None:
        return NOT_RUN
    slower = slowdowns(traces)
    ours = ", ".join(
        f"{row.experiment} {row.surrogate} {'' if row.converged else 'over '}{row.times:.1f}"
        for row in slower.itertuples()
    )
    stalled = f"{slower['stalled'].sum()} of {len(slower)} never come within {VERY_CLOSE:g}"
    ours = f"times the smooth twin's evaluations to come within {CLOSE:g}: {ours}; {stalled}"
    return ours, bool(slower["times"].median() >= 5)


def _celeba(
    panels: list[list[RunRecord]], solver: str, **wanted: object
) -> tuple[list[RunRecord], list[RunRecord]]:
    """The largest CelebA panel that has such runs, and those runs."""
    for panel in sorted(
        panels, key=lambda runs: (runs[0].info.config["scale"] != "paper", -runs[0].info.data.rows["train"])
    ):
        runs = [
            run
            for run in having(panel, name="celeba_dp", **wanted)
            if run.info.config["solver"]["name"] == solver
        ]
        if runs:
            return panel, runs
    return [], []


def _fresh_linear(panels: list[list[RunRecord]]) -> Finding:
    panel, runs = _celeba(panels, "sgd", surrogate="linear", init="fresh")
    if not runs or (fresh := stacked(runs, "train").query("lam > 0")).empty:
        return NOT_RUN
    usual = (
        stacked(panel, "train")
        .query("status == 'ok' and solver == 'sgd' and surrogate != 'linear'")["nll"]
        .median()
    )
    failures = fresh[fresh["status"] == DEGENERATE]
    ours = f"{len(failures)} of {len(fresh)} models, to lam = {fresh['lam'].max():g}, are degenerate"
    ours += f", the first at lam = {failures['lam'].min():g}" if not failures.empty else ""
    worst = (
        f"; the worst NLL is {fresh['nll'].max() / usual:.1f} times the others' median"
        if np.isfinite(usual)
        else ""
    )
    return f"{_scale(runs)}: {ours}{worst}", not failures.empty


def _kernel(panels: list[list[RunRecord]]) -> Finding:
    panel, runs = _celeba(panels, "searchfair")
    if (
        not runs
        or (networks := stacked(panel, "test").query("solver != 'searchfair' and status == 'ok'")).empty
    ):
        return NOT_RUN
    kernel = stacked(runs, "test")[["accuracy", "gap"]].mean()
    rival = networks.loc[(networks["gap"] - kernel["gap"]).abs().idxmin()]
    ours = (
        f"{_scale(runs)}: accuracy {kernel['accuracy']:.3f} at a gap of {kernel['gap']:.3f}, "
        f"against a network's {rival['accuracy']:.3f} at {rival['gap']:.3f}"
    )
    return ours, bool(rival["accuracy"] - kernel["accuracy"] > NOTICEABLE)


def _scale(runs: list[RunRecord]) -> str:
    return f"scale={runs[0].info.config['scale']}, {runs[0].info.data.rows['train']:,} rows"


def _each(values: pd.Series, form: str) -> str:
    return ", ".join(f"{name} {value:{form}}" for name, value in values.items())
