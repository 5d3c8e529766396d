"""Figure 1: the toy data's decision boundaries, with and without one outlier."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from fairexp.figures.results import TOY_TOLERANCE, first_within
from fairexp.figures.style import GREY, colour, key, saved_figure
from fairexp.runs.record import RunRecord
from fairexp.tables.bundled import toy

WINDOW = (-2.5, 16.0)
GROUP_COLOURS = {"a": "#332288", "b": "#999933"}
LABEL_MARKERS = {1: "o", 0: "x"}


def draw_boundaries(records: list[RunRecord], stem: Path) -> None:
    with saved_figure(stem, 4.1) as figure:
        for axes, outlier in zip(figure.subplots(1, 2, sharey=True), (False, True), strict=True):
            _panel(axes, [record for record in records if record.info.config["data"]["outlier"] == outlier])
            axes.set_title("With one positive of group b at (1000, 1000)" if outlier else "The 150 points")
        points = [
            key(f"group {group}, y = {label}", shade, marker=marker, fillstyle="none")
            for group, shade in GROUP_COLOURS.items()
            for label, marker in LABEL_MARKERS.items()
        ]
        figure.legend(handles=points, loc="outside upper center", ncols=4)
        figure.axes[0].set_ylabel("x2")


def _panel(axes: Axes, records: list[RunRecord]) -> None:
    table = toy(records[0].info.config["seed"])
    for group, shade in GROUP_COLOURS.items():
        for label, marker in LABEL_MARKERS.items():
            points = table.features[(table.groups.values() == group) & (table.labels.codes == label)]
            axes.plot(points["x1"], points["x2"], marker, color=shade, fillstyle="none", mew=0.7, alpha=0.8)
    lines = [("unconstrained", GREY, "dashed", records[0], records[0].rows().iloc[0])]
    for record in records:
        name = record.info.config["surrogate"]
        lines.append((name, colour(name), "solid", record, first_within(record, TOY_TOLERANCE)))
    x1, x2 = np.meshgrid(WINDOW, WINDOW)
    handles = []
    for name, shade, style, record, row in lines:
        w1, w2, intercept = (record.info.boundaries or [])[row.name]
        logits = w1 * x1 + w2 * x2 + intercept
        is_in_view = logits.min() < 0 < logits.max()
        if is_in_view:
            axes.contour(x1, x2, logits, [0], colors=shade, linestyles=style, linewidths=1.8)
        remarks = "" if row["status"] == "ok" else f", {row['status']}"
        if not is_in_view:
            remarks += ", out of view"
        caption = f"{name}: accuracy {row['accuracy']:.2f}, gap {row['gap']:.2f}{remarks}"
        handles.append(key(caption, shade, linestyle=style, linewidth=1.8))
    axes.set(xlim=WINDOW, ylim=WINDOW, xlabel="x1")
    axes.legend(handles=handles, loc="upper center", bbox_to_anchor=(0.5, -0.14))
