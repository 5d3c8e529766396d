"""Test accuracy against the test gap, with a band over seeds for each method."""

from math import ceil
from pathlib import Path
from textwrap import fill
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from fairexp.figures.comparison.results import PanelResults
from fairexp.figures.style import GREY, PAGE_WIDTH, colours_of, key, saved_figure

NEEDS_GROUP = "†"
DASHES = ["-", "--", ":", "-.", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2))]
MARKERS = "osD^vP"
MOST_COLUMNS = 2


def draw_comparison(panels: list[PanelResults], curves: pd.DataFrame, stem: Path) -> None:
    """`curves` holds each panel's mean curves. A method looks the same in every panel."""
    looks = _looks(panels)
    drawn = curves.groupby("method", sort=False)
    handles = [
        key(label + (f" {NEEDS_GROUP}" if rows["needs_group"].any() else ""), **_look(looks[label], rows))
        for label, rows in drawn
    ]
    longest = max(len(str(handle.get_label())) for handle in handles)
    legend_columns = max(1, min(5, int(PAGE_WIDTH / (0.6 + 0.055 * longest))))
    columns = min(len(panels), MOST_COLUMNS)
    rows = ceil(len(panels) / columns)
    height = (3.4 if columns == 1 else 2.9) * rows + 0.3 + 0.15 * ceil(len(handles) / legend_columns)
    with saved_figure(stem, height) as figure:
        for place, results in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, place)
            _panel(axes, results, curves[curves["panel"] == results.panel.title], looks)
        note = "Means over seeds; bands and bars span ±1 s.d."
        note += f"  {NEEDS_GROUP} needs the group to decide." if curves["needs_group"].any() else ""
        figure.legend(
            handles=handles, loc="outside lower center", ncols=legend_columns, title=note, title_fontsize=7
        )


def _looks(panels: list[PanelResults]) -> dict[str, tuple[str, int]]:
    """A colour for each surrogate, and a number for each of its variants."""
    surrogates = {method.label: method.surrogate for each in panels for method in each.panel.methods}
    colours, names = colours_of(surrogates.values()), list(surrogates.values())
    if len(set(names)) == 1:
        return {label: (shade, 0) for label, shade in colours_of(surrogates).items()}
    return {
        label: (colours[name], names[:place].count(name))
        for place, (label, name) in enumerate(surrogates.items())
    }


def _look(look: tuple[str, int], rows: pd.DataFrame) -> dict[str, Any]:
    shade, variant = look
    if rows.groupby("panel").size().max() == 1:
        return {"color": shade, "marker": MARKERS[variant % len(MARKERS)]}
    return {"color": shade, "linestyle": DASHES[variant % len(DASHES)]}


def _panel(
    axes: Axes, results: PanelResults, curves: pd.DataFrame, looks: dict[str, tuple[str, int]]
) -> None:
    axes.axvline(0, color=GREY, linewidth=0.5)
    for label, rows in curves.groupby("method", sort=False):
        look, middle, spread = _look(looks[str(label)], rows), rows["accuracy"], rows["accuracy_sd"].fillna(0)
        if len(rows) == 1:
            axes.errorbar(
                rows["gap"], middle, spread, rows["gap_sd"].fillna(0), linewidth=0.6, zorder=4, **look
            )
        else:
            axes.fill_between(
                rows["gap"], middle - spread, middle + spread, color=look["color"], alpha=0.09, lw=0
            )
            axes.plot(rows["gap"], middle, **look)
    fewest, most = curves["seeds"].min(), curves["seeds"].max()
    seeds = (f"{fewest} to " if fewest < most else "") + f"{most} seed" + ("s" if most > 1 else "")
    sign = f" (above 0: a higher rate for {results.favoured})" if results.favoured else ""
    axes.set(
        title=fill(f"{results.panel.title} ({seeds})", 60), xlabel=f"test gap{sign}", ylabel="test accuracy"
    )
