"""The table of accuracy at matched gaps, as Markdown and as LaTeX."""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fairexp.figures.comparison.drawing import NEEDS_GROUP
from fairexp.figures.comparison.results import PanelResults

HEADINGS = ("Accuracy", "Test gap", "Difference")
_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "<": r"\textless{}",
    ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$", "−": "$-$",
    NEEDS_GROUP: r"$^\dagger$", "\n": " ", **{sign: f"\\{sign}" for sign in "&%$#_{}"},
}  # fmt: skip


@dataclass(frozen=True)
class MatchedTable:
    """One panel's table as plain text. A row holds a method, and then HEADINGS for each gap."""

    title: str
    gaps: list[float]
    rows: list[list[str]]
    caption: str

    @classmethod
    def of(cls, results: PanelResults, matched: pd.DataFrame) -> "MatchedTable":
        rows = [
            [str(label) + (f" {NEEDS_GROUP}" if own["needs_group"].any() else "")]
            + [cell for row in own.to_dict("records") for cell in _cells(row, matched["seeds"].max())]
            for label, own in matched.groupby("method", sort=False)
        ]
        return cls(
            results.panel.title, list(matched["chosen_gap"].unique()), rows, _caption(results, matched)
        )

    @property
    def headings(self) -> list[str]:
        return ["Method", *(each for gap in self.gaps for each in (f"Accuracy at {gap:g}", *HEADINGS[1:]))]

    def markdown(self) -> str:
        lines = ["| " + " | ".join(map(_markdown, row)) + " |" for row in (self.headings, *self.rows)]
        lines.insert(1, "|---|" + "--:|" * (len(self.headings) - 1))
        return "\n".join([f"**{_markdown(self.title)}**", "", *lines, "", _markdown(self.caption), ""])

    def latex(self) -> str:
        width = len(HEADINGS)
        starts = range(2, 2 + width * len(self.gaps), width)
        spans = [rf"\multicolumn{{{width}}}{{c}}{{Gap within {gap:g}}}" for gap in self.gaps]
        lines = [
            r"\begin{table*}",
            r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{_latex(f'{self.title}. {self.caption}')}}}",
            rf"\begin{{tabular}}{{l{'r' * width * len(self.gaps)}}}",
            r"\toprule",
            " & ".join(["", *spans]) + r" \\",
            " ".join(rf"\cmidrule(lr){{{start}-{start + width - 1}}}" for start in starts),
            " & ".join(["Method", *HEADINGS * len(self.gaps)]) + r" \\",
            r"\midrule",
            *(" & ".join(map(_latex, row)) + r" \\" for row in self.rows),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table*}",
        ]
        return "\n".join(lines) + "\n"


def _cells(row: dict[Any, Any], most_seeds: int) -> list[str]:
    if not row["reached"]:
        return ["not reached", "", ""]
    accuracy = f"{100 * row['accuracy']:.2f}" + (
        f" ± {100 * row['accuracy_sd']:.2f}" if row["reached"] > 1 else ""
    )
    accuracy += f" ({row['reached']}/{row['seeds']})" if row["reached"] < most_seeds else ""
    difference = "reference" if row["method"] == row["reference"] else ""
    if not pd.isna(row["difference"]):
        middle, low, high = (100 * row[f"difference{end}"] for end in ("", "_low", "_high"))
        difference = f"{middle:+z.2f} ({low:z.2f}, {high:z.2f})"
    return [cell.replace("-", "−") for cell in (accuracy, f"{row['gap']:z.3f}", difference)]


def _caption(results: PanelResults, matched: pd.DataFrame) -> str:
    splits = set("/".join(matched["chosen_on"]).split("/"))
    rows = {"train": "training rows", "val": "validation rows"}
    chosen_on = rows[splits.pop()] if len(splits) == 1 else "validation rows, or training rows if it has none"
    seeds = matched["seeds"].max()
    usual = " ".join(f"{key}={value}" for key, value in results.panel.usual.items())
    sentences = [
        f"Test accuracy in percent{f', mean ± s.d. over {seeds} seeds' * bool(seeds > 1)}, where each method "
        f"comes within the gap on its {chosen_on}.",
        (
            f"Differences are from {results.reference_label} on the same test rows, with {100 * results.confidence:g}% "
            "intervals."
            if matched["difference"].notna().any()
            else ""
        ),
        (
            "(k/n): k of the method's n seeds came within it."
            if matched["reached"].between(1, seeds - 1).any()
            else ""
        ),
        (f"{NEEDS_GROUP} Needs the group to decide." if matched["needs_group"].any() else ""),
        (f"Unless a row says otherwise: {usual}." if usual else ""),
    ]
    return " ".join(filter(None, sentences))


def _markdown(text: str) -> str:
    # An underscore between letters is plain text already.
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text).replace("\n", " ")


def _latex(text: str) -> str:
    return "".join(_LATEX.get(sign, sign) for sign in text)
