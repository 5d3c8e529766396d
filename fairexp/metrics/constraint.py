"""What the user asks of a model, and whether given counts meet it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fairexp.errors import FairexpError
from fairexp.metrics.counts import GroupCounts
from fairexp.metrics.gaps import Comparison


@dataclass(frozen=True)
class Constraint:
    """A largest gap, a smallest ratio of lowest rate to highest, or both; with `confidence`, for new rows.

    Either one reads `scale * highest - lowest <= allowance`, in rates of the decision that people want.
    """

    tolerance: float | None = None
    ratio: float | None = None
    confidence: float | None = None

    def __post_init__(self) -> None:
        if self.tolerance is None and self.ratio is None:
            raise FairexpError("Give a tolerance, such as 0.02, or a ratio, such as 0.8.")
        if self.tolerance is not None and not 0 < self.tolerance <= 1:
            raise FairexpError(
                f"tolerance must be above 0 and at most 1, such as 0.02, not {self.tolerance}."
            )
        if self.ratio is not None and not 0 < self.ratio < 1:
            raise FairexpError(f"ratio must lie between 0 and 1, such as 0.8, not {self.ratio}.")
        if self.confidence is not None and not 0.5 <= self.confidence < 1:
            raise FairexpError(
                f"confidence must be at least 0.5 and under 1, such as 0.95, not {self.confidence}."
            )

    def __str__(self) -> str:
        gap = [] if self.tolerance is None else [f"a gap within {self.tolerance:g}"]
        ratio = [] if self.ratio is None else [f"a ratio of {self.ratio:g} or more"]
        return " and ".join(gap + ratio)

    @property
    def rules(self) -> list[tuple[float, float]]:
        """Pairs of (scale, allowance)."""
        gap = [] if self.tolerance is None else [(1.0, self.tolerance)]
        return gap + ([] if self.ratio is None else [(self.ratio, 0.0)])

    def tightened(self, share: float) -> "Constraint":
        """With this share of the room."""
        return replace(
            self,
            tolerance=self.tolerance and self.tolerance * share,
            ratio=self.ratio and 1 - (1 - self.ratio) * share,
        )

    def room(self, highest: float) -> float:
        """The widest gap that is allowed below this rate."""
        return min(allowed + (1 - scale) * highest for scale, allowed in self.rules)

    def excess(self, comparison: Comparison, counts: GroupCounts) -> float:
        """How far these rows are from meeting the constraint. Zero or less meets it."""
        rates = comparison.wanted_rates(counts)
        return np.inf if np.isnan(rates[comparison.judged]).any() else self.excess_of(rates)

    def excess_of(self, rates: NDArray[np.float64]) -> float:
        highest, lowest = np.nanmax(rates, axis=1), np.nanmin(rates, axis=1)
        # Rounded, so that 60% against 75% meets four-fifths.
        return round(
            float(max((scale * highest - lowest - allowed).max() for scale, allowed in self.rules)), 12
        )
