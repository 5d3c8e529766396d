"""The table of a metric at matched gaps, as Markdown and as LaTeX."""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fairexp.figures.comparison.drawing import NEEDS_GROUP
from fairexp.figures.comparison.measures import Measure
from fairexp.figures.comparison.results import MATCHED, TOO_COARSE, UNDEFINED, PanelResults

BESIDE_THE_METRIC = ("Test gap", "Difference")
EFFORT = ("Trials", "Models", "Seconds")
LIKE_GAPS = 0.02
UNLIKE_GAPS = "‡"
_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$", "−": "$-$",
    NEEDS_GROUP: r"$^\dagger$", UNLIKE_GAPS: r"$^\ddagger$", "\n": " ",
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
}  # fmt: skip


@dataclass(frozen=True)
class MatchedTable:
    """One panel's table as plain text. A row holds a method, three cells for each gap, and perhaps its EFFORT.

    `advice` is for whoever runs the methods, and so is no part of the LaTeX.
    """

    title: str
    metric: str
    gaps: list[float]
    effort: tuple[str, ...]
    rows: list[list[str]]
    caption: str
    advice: list[str]

    @classmethod
    def of(cls, results: PanelResults, matched: pd.DataFrame) -> "MatchedTable":
        rows = []
        measure = results.measure
        for label, method_rows in matched.groupby("method", sort=False):
            records = method_rows.to_dict("records")
            first = method_rows.iloc[0]
            cells = [cell for row in records for cell in _cells(row, measure, matched["seeds"].max())]
            effort = [str(first["trials"]), f"{first['models']:.0f}", f"{first['seconds']:,.1f}"]
            name = f"{label} {NEEDS_GROUP}" if first["needs_group"] else str(label)
            rows.append([name, *cells, *(effort if results.tune else [])])
        return cls(
            results.panel.title,
            measure.title[0].upper() + measure.title[1:],
            list(matched["chosen_gap"].unique()),
            EFFORT if results.tune else (),
            rows,
            _caption(results, matched),
            _advice(matched),
        )

    @property
    def headings(self) -> list[str]:
        by_gap = (
            heading for gap in self.gaps for heading in (f"{self.metric} at {gap:g}", *BESIDE_THE_METRIC)
        )
        return ["Method", *by_gap, *self.effort]

    def markdown(self) -> str:
        lines = ["| " + " | ".join(map(_markdown, row)) + " |" for row in (self.headings, *self.rows)]
        lines.insert(1, "|---|" + "--:|" * (len(self.headings) - 1))
        notes = (line for text in (self.caption, *self.advice) for line in (_markdown(text), ""))
        return "\n".join([f"**{_markdown(self.title)}**", "", *lines, "", *notes])

    def latex(self) -> str:
        by_gap = [self.metric, *BESIDE_THE_METRIC]
        width = len(by_gap)
        starts = range(2, 2 + width * len(self.gaps), width)
        spans = [rf"\multicolumn{{{width}}}{{c}}{{Gap within {gap:g}}}" for gap in self.gaps]
        lines = [
            r"\begin{table*}",
            r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{_latex(f'{self.title}. {self.caption}')}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(self.headings) - 1)}}}",
            r"\toprule",
            " & ".join(["", *spans]) + r" \\",
            " ".join(rf"\cmidrule(lr){{{start}-{start + width - 1}}}" for start in starts),
            " & ".join(["Method", *by_gap * len(self.gaps), *self.effort]) + r" \\",
            r"\midrule",
            *(" & ".join(map(_latex, row)) + r" \\" for row in self.rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table*}",
        ]
        return "\n".join(lines) + "\n"


def _cells(row: dict[Any, Any], measure: Measure, most_seeds: int) -> list[str]:
    if row["state"] != MATCHED:
        return [row["state"], "", ""]

    def number(column: str, sign: str = "") -> str:
        return f"{100 * row[column]:{sign}z.2f}" if measure.in_percent else f"{row[column]:{sign}z.4f}"

    value = number(measure.name) + (f" ± {number(f'{measure.name}_sd')}" if row["reached"] > 1 else "")
    value += f" ({row['reached']}/{row['seeds']})" if row["reached"] < most_seeds else ""
    difference = ["reference"] if row["method"] == row["reference"] else []
    if not pd.isna(row["difference"]):
        difference.append(number("difference", "+"))
    if not pd.isna(row["difference_low"]):
        difference.append(f"({number('difference_low')}, {number('difference_high')})")
    if abs(row["gap_difference"]) > LIKE_GAPS:
        difference.append(UNLIKE_GAPS)
    return [cell.replace("-", "−") for cell in (value, f"{row['absolute_gap']:.3f}", " ".join(difference))]


def _caption(results: PanelResults, matched: pd.DataFrame) -> str:
    measure = results.measure
    seeds = matched["seeds"].max()
    states = set(matched["state"])
    unit = " in percent" if measure.in_percent else ""
    spread = f", mean ± s.d. over {seeds} seeds" if seeds > 1 else ""
    rows = "validation" if results.split == "val" else "training"
    noise = "training and of the test rows" if measure.by_row or measure.of_rows else "training alone"
    named = [
        f"{method.label} is {method.description}"
        for method in results.panel.methods
        if method.label != method.description
    ]
    is_paired = matched["difference"].notna()
    has_interval = matched["difference_low"].notna()
    sentences = [
        (
            True,
            f"Test {measure.title}{unit}{spread}, where each method comes within the gap on its {rows} rows.",
        ),
        (True, "The test gap is its mean size."),
        (is_paired.any(), f"Differences are from {results.reference_method.label}, on the same test rows."),
        (has_interval.any(), f"Each {100 * results.confidence:g}% interval covers the noise of {noise}."),
        (
            (matched["paired_seeds"] == 1).any(),
            "A difference from one seed has no interval, as nothing measures the noise of training.",
        ),
        (
            ((matched["paired_seeds"] > 1) & ~has_interval).any(),
            "An interval is missing where a group has too few test rows.",
        ),
        (
            results.tune,
            f"For each seed and gap, {', '.join(results.tune)} is chosen by the best validation {measure.title}. "
            "Models and seconds are for one seed, over all trials.",
        ),
        (results.tune and matched["trials"].nunique() > 1, "The methods had unequal numbers of trials."),
        (
            matched.eval(f"state == '{MATCHED}' and reached < {seeds}").any(),
            "(k/n): k of the method's n seeds came within it.",
        ),
        (TOO_COARSE in states, "Too coarse: its models lie too far from the gap to interpolate."),
        (UNDEFINED in states, f"Undefined: the method has no {measure.title}."),
        (matched["needs_group"].any(), f"{NEEDS_GROUP} Needs the group to decide."),
        (
            (matched["gap_difference"].abs() > LIKE_GAPS).any(),
            f"{UNLIKE_GAPS} The two test gaps differ by over {LIKE_GAPS:g}, so this is not like for like.",
        ),
        (named, f"{'; '.join(named)}."),
    ]
    return " ".join(sentence for applies, sentence in sentences if applies)


def _advice(matched: pd.DataFrame) -> list[str]:
    lines = []
    for row in matched.to_dict("records"):
        which = f"{row['method']} at {row['chosen_gap']:g}"
        if row["chosen"]:
            lines.append(f"{which} chose (in so many seeds): {row['chosen']}.")
        if row["state"] == TOO_COARSE:
            remedy = (
                f"Repeat its sweep with {row['add']}" if row["add"] else "It needs a model nearer to that gap"
            )
            lines.append(f"{which} is too coarse. {remedy}.")
    return lines


def _markdown(text: str) -> str:
    # An underscore between letters is plain text already.
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text).replace("\n", " ")


def _latex(text: str) -> str:
    return "".join(_LATEX.get(sign, sign) for sign in text)
