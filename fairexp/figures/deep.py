"""Figure 4: accuracy and log-likelihood against the test gap on images and text, as means and bands over seeds."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from fairexp.figures.results import stacked
from fairexp.figures.style import COLOURS, GREY, PAGE_WIDTH, colour, key, saved_figure, title
from fairexp.metrics.status import MAX_NLL, OK
from fairexp.runs.record import RunRecord

MOST_BARS = 12
MARKERS = {
    "fresh start": "^",
    "from the baseline": "o",
    "last layer (head)": ".",
    "frozen backbone": "+",
    "reweighing": "D",
    "SearchFair": "*",
    "unconstrained": "s",
}


def deep_panels(records: list[RunRecord]) -> tuple[list[list[RunRecord]], list[RunRecord]]:
    """The runs of each experiment, scale and data set, and the runs that are left out.

    A trial with other settings must not pass for the same method, so where a method was run under
    several recipes, only the one with the most models is kept.
    """
    panels = defaultdict(list)
    for record in records:
        info = record.info
        if info.data.kind != "table" and "test" in info.data.rows:
            panels[
                info.experiment, info.config["criterion"], info.config["scale"], info.data.fingerprint
            ].append(record)
    kept, left_out = [], []
    for _, runs in sorted(panels.items()):
        models: Counter[tuple[str, str]] = Counter()
        for run in runs:
            models[_training(run), run.info.recipe] += len(run.info.lams)
        recipes = dict(reversed([pair for pair, _ in models.most_common()]))
        kept.append([run for run in runs if recipes[_training(run)] == run.info.recipe])
        left_out += [run for run in runs if recipes[_training(run)] != run.info.recipe]
    return kept, left_out


def draw_deep(panels: list[list[RunRecord]], stem: Path) -> None:
    with saved_figure(stem, 5.4, max(PAGE_WIDTH, 2.6 * len(panels))) as figure:
        grid = figure.subplots(2, len(panels), sharex="col", squeeze=False)
        tables = [_points(runs) for runs in panels]
        for (upper, lower), runs, points in zip(grid.T, panels, tables, strict=True):
            _scatter(upper, points, points["accuracy"])
            _scatter(lower, points, -points["nll"].clip(upper=MAX_NLL))
            for _, row in points[points["nll"] > MAX_NLL].iterrows():
                lower.annotate(
                    f"−{row['nll']:.3g}",
                    (row["gap"], -MAX_NLL),
                    (0, 5),
                    textcoords="offset points",
                    fontsize=6,
                    ha="center",
                )
            upper.set_title(_heading(runs))
            reach = ((points["gap_high"] - points["gap_low"]) / 2).median()
            unscored = int(points["gap"].isna().sum())
            lower.set_xlabel(
                f"test gap (95% interval about ±{reach:.2f})"
                + ("\nthe unconstrained gap is within noise" if _is_within_noise(points) else "")
                + (f"\n{unscored} models have no gap to draw" if unscored else "")
            )
        grid[0, 0].set_ylabel("test accuracy")
        grid[1, 0].set_ylabel("test mean log-likelihood (cut off at −1)")
        figure.legend(handles=_legend(pd.concat(tables)), loc="outside lower center", ncols=5)


def _training(record: RunRecord) -> str:
    config = record.info.config
    by_solver = {"head": "last layer (head)", "searchfair": "SearchFair"}
    if config["backbone"].get("frozen") == "all":
        return "frozen backbone"
    return by_solver.get(
        config["solver"]["name"], "fresh start" if config["init"] == "fresh" else "from the baseline"
    )


def _points(runs: list[RunRecord]) -> pd.DataFrame:
    points = pd.concat(
        [stacked([run], "test").assign(method=_training(run), seconds=run.info.seconds) for run in runs],
        ignore_index=True,
    )
    # An exact path finds its own lams, so seeds are matched by their place on it.
    along = points.groupby("run").cumcount()
    points["place"] = points["lam"].fillna(0).where(points["solver"] == "sgd", along)
    points.loc[points["surrogate"] == "reweigh", "method"] = "reweighing"
    points.loc[(points["lam"] == 0) & (points["solver"] == "sgd"), "method"] = "unconstrained"
    is_baseline = points["method"].isin(["reweighing", "unconstrained", "SearchFair"])
    return points.assign(shade=points["surrogate"].map(colour).mask(is_baseline, "black"))


def _scatter(axes: Axes, points: pd.DataFrame, heights: pd.Series) -> None:
    """Each mark is a mean over seeds. Its bar and the band are one standard deviation either way."""
    axes.axvline(0, color=GREY, linewidth=0.5)
    for (method, shade), rows in points.assign(height=heights).groupby(["method", "shade"]):
        failed, by_place = (
            rows[rows["status"] != OK],
            rows[rows["status"] == OK].groupby("place")[["gap", "height"]],
        )
        mean, spread = by_place.mean(), by_place.std().fillna(0)
        style: dict[str, Any] = {
            "ms": 8 if method == "SearchFair" else 5,
            "fillstyle": "none" if method == "unconstrained" else "full",
        }
        is_a_curve = len(mean) > 1
        bars = {"xerr": spread["gap"]} if len(mean) < MOST_BARS else {}
        bars |= {} if is_a_curve else {"yerr": spread["height"]}
        line = "-" if is_a_curve else ""
        axes.errorbar(
            mean["gap"],
            mean["height"],
            fmt=MARKERS[method] + line,
            color=shade,
            lw=0.6,
            alpha=0.85,
            **style,
            **bars,
        )
        low, high = mean["height"] - spread["height"], mean["height"] + spread["height"]
        axes.fill_between(mean["gap"], low, high, color=shade, alpha=0.12, linewidth=0)
        axes.plot(failed["gap"], failed["height"], "x", color=shade, ms=6)


def _is_within_noise(points: pd.DataFrame) -> bool:
    """Whether most unconstrained models have no sure gap, so that the panel has nothing to close."""
    plain = points[points["lam"] == 0]
    return bool(((plain["gap_low"] <= 0) & (plain["gap_high"] >= 0)).mean() > 0.5)


def deep_table(runs: list[RunRecord]) -> pd.DataFrame:
    """For each method and seed, the sound model nearest to parity on the validation rows, judged on the test rows."""
    points = _points(runs)
    points["distance"] = pd.concat(
        [run.rows(list(run.info.data.rows)[-2]) for run in runs], ignore_index=True
    )["gap"].abs()
    points.loc[points["method"] == "unconstrained", "surrogate"] = ""
    keys = ["method", "surrogate"]
    sound = (
        points[points["status"] == OK].sort_values("distance").drop_duplicates([*keys, "seed"]).groupby(keys)
    )
    seconds = points.drop_duplicates("run").groupby([*keys, "seed"])["seconds"].sum().groupby(keys).mean()
    columns = {
        "seeds": sound.size().astype(str),
        "lam": sound["lam"].mean().map("{:.2g}".format).replace("nan", ""),
    }
    for name in ("accuracy", "gap", "nll"):
        spread = sound[name].std().map(" ± {:.3f}".format).replace(" ± nan", "")
        columns[f"test {name}"] = sound[name].mean().map("{:.3f}".format) + spread
    table = pd.DataFrame(columns).join(seconds.map("{:,.0f}".format).rename("seconds a seed"))
    return table.reset_index().assign(experiment=runs[0].info.experiment)


def _heading(runs: list[RunRecord]) -> str:
    info = max(runs, key=lambda run: run.info.config["solver"]["name"] == "sgd").info
    backbone, rows = info.config["backbone"], info.data.rows
    network = str(backbone.get("architecture") or backbone.get("encoder") or backbone["name"]).rpartition(
        "/"
    )[2]
    seeds = len({run.info.config["seed"] for run in runs})
    size = f" at {info.data.width} px" if info.data.kind == "image" else ""
    return (
        f"{title(info.config)}\nscale={info.config['scale']}: {network}{size}\n"
        f"{rows['train']:,} training and {rows['test']:,} test rows; seeds: {seeds}"
    )


def _legend(points: pd.DataFrame) -> list[Line2D]:
    drawn = set(points["surrogate"][points["shade"] != "black"])
    handles = [
        key(name, colour(name), linewidth=4)
        for name in dict.fromkeys([*COLOURS, *sorted(drawn)])
        if name in drawn
    ]
    handles += [
        key(
            method,
            "black",
            marker=marker,
            fillstyle="none" if method == "unconstrained" else "full",
            markersize=5,
        )
        for method, marker in MARKERS.items()
        if (points["method"] == method).any()
    ]
    return handles + (
        [key("degenerate or constant", "black", marker="x")] if (points["status"] != OK).any() else []
    )
