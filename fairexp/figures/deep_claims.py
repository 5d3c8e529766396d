"""The evidence for the paper's claims about networks."""

import numpy as np
import pandas as pd

from fairexp.figures.results import having, stacked
from fairexp.figures.verdicts import NOT_RUN, NOTICEABLE, Finding, graded, listed
from fairexp.metrics.status import DEGENERATE, OK
from fairexp.runs.record import RESULT_COLUMNS, RunRecord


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


def fresh_linear(panels: list[list[RunRecord]]) -> Finding:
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
    return f"{_scale(runs)}: {ours}{worst}", graded(fresh["nll"].max() >= 500 * usual, not failures.empty)


def kernel(panels: list[list[RunRecord]]) -> Finding:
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


def _by_sgd(panels: list[list[RunRecord]], split: str, **wanted: object) -> pd.DataFrame:
    runs = [
        run for runs in panels for run in having(runs, **wanted) if run.info.config["solver"]["name"] == "sgd"
    ]
    return stacked(runs, split) if runs else pd.DataFrame(columns=RESULT_COLUMNS)


def pretraining(panels: list[list[RunRecord]]) -> Finding:
    worst = _by_sgd(panels, "train", surrogate="linear", init="fresh").groupby("data")["nll"].max()
    if "celeba" not in worst or (others := worst[worst.index.isin(["fotw", "yelp"])]).empty:
        return NOT_RUN
    return f"worst training NLL: {listed(worst, '.3g')}", bool((others < worst["celeba"]).all())


def smoothness(panels: list[list[RunRecord]]) -> Finding:
    kinked, smooth = (
        _by_sgd(panels, "train", surrogate=name)["status"] == DEGENERATE
        for name in ("relu_diff", "logsig_diff")
    )
    if kinked.empty or smooth.empty:
        return NOT_RUN
    ours = (
        f"degenerate: relu_diff {kinked.sum()} of {len(kinked)}, logsig_diff {smooth.sum()} of {len(smooth)}"
    )
    return ours, graded(kinked.any() and not smooth.any(), kinked.mean() > smooth.mean())


def at_like_gaps(panels: list[list[RunRecord]], name: str, column: str, worse: int) -> Finding:
    """Against logsig_diff on CelebA, seed by seed, each at its sound model nearest to parity on the training rows."""

    def nearest(surrogate: str) -> pd.Series:
        train, test = (
            _by_sgd([_celeba(panels, "sgd")[0]], split, surrogate=surrogate) for split in ("train", "test")
        )
        distances = train["gap"].abs()[(train["status"] == OK) & (train["lam"] > 0)]
        return test.loc[distances.sort_values().index].drop_duplicates("seed").set_index("seed")[column]

    if (differences := (nearest(name) - nearest("logsig_diff")).dropna().astype(float)).empty:
        return NOT_RUN
    is_worse = worse * differences > 0
    ours = f"test {column} less logsig_diff's: {differences.mean():+.4f}"
    ours += f", worse in {is_worse.sum()} of {len(is_worse)} seeds"
    return ours, graded(is_worse.all() and len(is_worse) >= 3, worse * differences.mean() > 0)


def deep_reweighing(panels: list[list[RunRecord]]) -> Finding:
    rows = _by_sgd([_celeba(panels, "sgd")[0]], "test")
    plain, reweighed = (
        rows[rows["lam"] == 0]["gap"].mean(),
        rows[rows["surrogate"] == "reweigh"]["gap"].mean(),
    )
    if pd.isna(plain) or pd.isna(reweighed):
        return NOT_RUN
    return f"mean test gap on CelebA: {plain:.3f} to {reweighed:.3f}", bool(abs(reweighed) > abs(plain) / 2)


def kernel_parity(panels: list[list[RunRecord]]) -> Finding:
    if not (runs := _celeba(panels, "searchfair")[1]):
        return NOT_RUN
    train, test = (stacked(runs, split)["gap"].abs().mean() for split in ("train", "test"))
    return f"mean size of the gap: {train:.3f} in training, {test:.3f} in test", bool(test > train)


def _scale(runs: list[RunRecord]) -> str:
    return f"scale={runs[0].info.config['scale']}, {runs[0].info.data.rows['train']:,} rows"
