"""Figure 3: accuracy and log-likelihood against the gap on tables, over several splits."""

from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes

from fairexp.figures.results import having, stacked
from fairexp.figures.style import COLOURS, GREY, colour, key, saved_figure, title
from fairexp.metrics.status import OK
from fairexp.runs.record import RunRecord

MEASURES = {"accuracy": "accuracy", "log_likelihood": "mean log-likelihood"}


def draw_tradeoff(experiments: list[list[RunRecord]], stem: Path) -> None:
    with saved_figure(stem, 4.7) as figure:
        grid = figure.subplots(2, len(experiments), sharex="col", squeeze=False)
        for column, records in zip(grid.T, experiments, strict=True):
            for axes, measure in zip(column, MEASURES, strict=True):
                axes.axvline(0, color=GREY, linewidth=0.5)
                axes.locator_params(nbins=4)
                for name in reversed(COLOURS):
                    if runs := having(records, surrogate=name):
                        (_markers if name == "reweigh" else _curves)(axes, runs, measure)
            column[0].set_title(title(records[0].info.config).replace(", ", "\n"))
            column[1].set_xlabel("gap")
        for axes, label in zip(grid[:, 0], MEASURES.values(), strict=True):
            axes.set_ylabel(label)
        splits = len({record.info.config["seed"] for record in experiments[0]})
        handles = [key(name, colour(name)) for name in COLOURS if name != "reweigh"]
        handles += [
            key(f"test: mean of {splits} splits, ±1 s.d."),
            key("train", linestyle="--"),
            key("reweighing, test", "black", marker="o"),
            key("reweighing, train", "black", marker="D", fillstyle="none"),
            key("next lam fails on some split", marker="x"),
        ]
        figure.legend(handles=handles, loc="outside lower center", ncols=4)


def _by_lam(runs: list[RunRecord], split: str) -> pd.DataFrame:
    rows = stacked(runs, split)
    rows = rows.assign(log_likelihood=-rows["nll"], failed=rows["status"] != OK)
    return rows.groupby("lam", dropna=False)[["gap", "failed", *MEASURES]].agg(["mean", "std"]).reset_index()


def _curves(axes: Axes, runs: list[RunRecord], measure: str) -> None:
    """As in the paper, a curve ends where the training gap passes 0 or a model degenerates."""
    train, test, shade = (
        _by_lam(runs, "train"),
        _by_lam(runs, "test"),
        colour(runs[0].info.config["surrogate"]),
    )
    before_parity = (train["gap", "mean"].shift(fill_value=1) > 0).cummin()
    sound = (train["failed", "mean"] == 0).cummin()
    train, test = train[before_parity & sound], test[before_parity & sound]
    middle, spread = test[measure, "mean"], test[measure, "std"]
    axes.fill_between(
        test["gap", "mean"], middle - spread, middle + spread, color=shade, alpha=0.08, linewidth=0
    )
    axes.plot(test["gap", "mean"], middle, color=shade)
    axes.plot(train["gap", "mean"], train[measure, "mean"], "--", color=shade, linewidth=0.8)
    if (before_parity & ~sound).any():
        axes.plot(test["gap", "mean"].tail(1), middle.tail(1), "x", color=shade, markersize=6, zorder=4)


def _markers(axes: Axes, runs: list[RunRecord], measure: str) -> None:
    train, test = _by_lam(runs, "train"), _by_lam(runs, "test")
    axes.plot(train["gap", "mean"], train[measure, "mean"], "D", color="black", fillstyle="none", zorder=5)
    spread = {"xerr": test["gap", "std"], "yerr": test[measure, "std"]}
    axes.errorbar(
        test["gap", "mean"], test[measure, "mean"], fmt="o", color="black", linewidth=0.6, zorder=5, **spread
    )
