"""A panel's two results: each method's mean curve, and its accuracy at matched gaps."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairexp.errors import FairexpError, unknown_choice, warn
from fairexp.figures.comparison.matching import Curve
from fairexp.figures.comparison.methods import Method, Panel
from fairexp.figures.comparison.paired import paired_difference

CURVE_POINTS = 41
USUAL_REFERENCE = "logsig_diff"
MEASURES = ["accuracy", "accuracy_sd", "gap", "gap_sd"]
CURVE_COLUMNS = ["panel", "method", "needs_group", "seeds", "chosen_on", "chosen_gap", *MEASURES]
MATCHED_COLUMNS = [
    "panel", "method", "needs_group", "chosen_on", "chosen_gap", "seeds", "reached", *MEASURES, "absolute_gap",
    "reference", "paired_seeds", "difference", "difference_low", "difference_high",
]  # fmt: skip


@dataclass(frozen=True)
class PanelResults:
    """`reference` is the method that the others are paired with: its label, or its surrogate."""

    panel: Panel
    choose_on: str = "auto"
    reference: str | None = None
    confidence: float = 0.95

    @cached_property
    def favoured(self) -> str | None:
        """The group whose higher rate is a positive gap. Seeds can disagree on it where the gap is small."""
        votes = Counter(run.record.info.favoured for method in self.panel.methods for run in method.runs)
        return next((group for group, _ in votes.most_common() if group is not None), None)

    @cached_property
    def curves(self) -> dict[str, dict[int, Curve]]:
        for method in self.panel.methods:
            if self.choose_on == "val" and any("val" not in run.record.info.data.rows for run in method.runs):
                raise FairexpError(f"{method.label} has no validation rows to choose on.")
        return {
            method.label: {
                seed: Curve.of(runs, self.favoured, self.choose_on) for seed, runs in method.by_seed().items()
            }
            for method in self.panel.methods
        }

    @cached_property
    def reference_label(self) -> str:
        """By default the paper's method or, failing that, the one with most models."""
        wanted = self.reference or USUAL_REFERENCE
        methods = self.panel.methods
        named = [each for each in methods if each.label == wanted] or [
            each for each in methods if each.surrogate == wanted
        ]
        if self.reference and len(named) != 1:
            raise unknown_choice(f"one method in {self.panel.title} named", wanted, self.curves)
        sizes = {label: sum(len(each.points) for each in own.values()) for label, own in self.curves.items()}
        return max(named or methods, key=lambda method: sizes[method.label]).label

    def mean_curves(self) -> pd.DataFrame:
        """Means over seeds at the same gaps on the rows that choose, as far as every seed comes."""
        rows = []
        for method in self.panel.methods:
            if not (curves := [each for each in self.curves[method.label].values() if len(each.points)]):
                warn(f"{method.label} has no sound model in {self.panel.title}, and is not drawn.")
                continue
            start, end = np.max([curve.span for curve in curves], axis=0)
            is_one_model = all(len(curve.points) == 1 for curve in curves)
            for gap in [start] if is_one_model else np.linspace(start, end, CURVE_POINTS):
                results = np.array([curve.result(curve.shares_at(gap)) for curve in curves])  # type: ignore[arg-type]
                rows.append(self._row(method, gap, results) | {"seeds": len(curves)})
        return pd.DataFrame(rows, columns=CURVE_COLUMNS)

    def matched(self, gaps: Sequence[float]) -> pd.DataFrame:
        rows = []
        for method in self.panel.methods:
            curves = self.curves[method.label]
            for gap in gaps:
                shares = self._shares(method.label, gap)
                results = np.array([curves[seed].result(own) for seed, own in shares.items()])
                counts = {"seeds": len(curves), "reached": len(shares), "reference": self.reference_label}
                rows.append(self._row(method, gap, results) | counts | self._paired(method.label, gap))
        return pd.DataFrame(rows, columns=MATCHED_COLUMNS).astype({"paired_seeds": "Int64"})

    def _shares(self, label: str, gap: float) -> dict[int, Any]:
        shares = {seed: curve.shares_at(gap) for seed, curve in self.curves[label].items()}
        return {seed: own for seed, own in shares.items() if own is not None}

    def _row(self, method: Method, gap: float, results: np.ndarray) -> dict[str, Any]:
        table = pd.DataFrame(results.reshape(-1, 2), columns=["accuracy", "gap"])
        return {
            "panel": self.panel.title,
            "method": method.label,
            "needs_group": method.needs_group,
            "chosen_on": "/".join(sorted({curve.chosen_on for curve in self.curves[method.label].values()})),
            "chosen_gap": gap,
            **table.mean(),
            **table.std().add_suffix("_sd"),
            "absolute_gap": table["gap"].abs().mean(),
        }

    def _paired(self, label: str, gap: float) -> dict[str, Any]:
        if label == (reference := self.reference_label):
            return {}
        own, other = self._shares(label, gap), self._shares(reference, gap)
        pairs = [
            (
                self.curves[label][seed].test_rows(own[seed]),
                self.curves[reference][seed].test_rows(other[seed]),
            )
            for seed in own
            if seed in other
        ]
        if not all(np.array_equal(a.ids, b.ids) and np.array_equal(a.weights, b.weights) for a, b in pairs):
            warn(
                f"{label} and {reference} were scored on other test rows or weights, so they are not paired."
            )
            return {}
        if not pairs:
            return {}
        numbers = paired_difference(pairs, self.confidence)
        names = ("difference", "difference_low", "difference_high")
        return {"paired_seeds": len(pairs)} | dict(zip(names, numbers, strict=True))
