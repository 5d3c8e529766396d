"""What the user asks of a model, and whether held-out rows can promise it for new ones."""

from dataclasses import dataclass

import numpy as np

from fairexp.errors import FairexpError
from fairexp.metrics.counts import GroupCounts
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.intervals import guaranteed_upper_limits, radius_for

MAX_ROWS_TO_ADVISE = 10**9
Z_OF_FOUR_IN_FIVE = 0.842


@dataclass(frozen=True)
class Constraint:
    """A largest gap, a smallest ratio of lowest rate to highest, or both.

    Either one reads `scale * highest - lowest <= allowance`, which is how the rest of the code sees it.
    """

    tolerance: float | None = None
    ratio: float | None = None

    def __post_init__(self) -> None:
        if self.tolerance is None and self.ratio is None:
            raise FairexpError("Give a tolerance, such as 0.02, or a ratio, such as 0.8.")
        if self.tolerance is not None and not 0 < self.tolerance <= 1:
            raise FairexpError(
                f"tolerance must be above 0 and at most 1, such as 0.02, not {self.tolerance}."
            )
        if self.ratio is not None and not 0 < self.ratio < 1:
            raise FairexpError(f"ratio must lie between 0 and 1, such as 0.8, not {self.ratio}.")

    def __str__(self) -> str:
        gap = [] if self.tolerance is None else [f"a gap within {self.tolerance:g}"]
        ratio = [] if self.ratio is None else [f"a ratio of {self.ratio:g} or more"]
        return " and ".join(gap + ratio)

    @property
    def rules(self) -> list[tuple[float, float]]:
        """Pairs of (scale, allowance)."""
        gap = [] if self.tolerance is None else [(1.0, self.tolerance)]
        return gap + ([] if self.ratio is None else [(self.ratio, 0.0)])

    def excess(self, comparison: Comparison, counts: GroupCounts) -> float:
        """How far these rows are from meeting the target. Zero or less meets it."""
        if comparison.why_undefined(counts):
            return np.inf
        rates = [hits / rows for hits, rows in comparison.fractions(counts)]
        return float(max(scale * r.max() - r.min() - allowed for r in rates for scale, allowed in self.rules))

    def bounded_excess(self, comparison: Comparison, counts: GroupCounts, confidence: float) -> float:
        """An upper confidence limit on the excess in the population that these rows were drawn from.

        Every ordered pair of groups must pass, so no correction for their number is needed: a model
        that breaks the target in one pair passes only if that one pair's limit is wrong.
        """
        return self._upper_limit(comparison, counts, radius_for(confidence), 1.0)

    def rows_needed(self, comparison: Comparison, counts: GroupCounts, confidence: float) -> int | None:
        """About how many held-out rows would prove the target four times in five, at these rates."""
        radius, rows = radius_for(confidence) + Z_OF_FOUR_IN_FIVE, 10.0
        if self.excess(comparison, counts) >= 0:
            return None
        while self._upper_limit(comparison, counts, radius, rows / counts.n) > 0:
            rows *= 1.1
            if rows > MAX_ROWS_TO_ADVISE:
                return None
        return int(float(f"{rows:.2g}"))

    def _upper_limit(self, comparison: Comparison, counts: GroupCounts, radius: float, times: float) -> float:
        if comparison.why_undefined(counts):
            return np.inf
        return max(
            float(guaranteed_upper_limits(hits * times, rows * times, radius, scale).max() - allowed)
            for hits, rows in comparison.fractions(counts)
            for scale, allowed in self.rules
        )
