"""What the user asks of a model, and whether given counts meet it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairexp.arrays import Floats
from fairexp.errors import FairexpError
from fairexp.metrics.counts import GroupCounts
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.intervals import difference_upper_limits, wilson
from fairexp.metrics.ratios import wanted_evidence

NOMINAL_ROOM = 0.05  # stands in where a floor has no room of its own to take a share of
DEFAULT_MARGIN = 1.3  # a normal error is smaller nine times in ten


@dataclass(frozen=True)
class Band:
    """What one condition's rates of the wanted decision must keep to.

    Each rule is (scale, allowance), for `scale * highest - lowest <= allowance`. A bound may be one for each group.
    """

    rules: tuple[tuple[float, float], ...]
    least: Floats | float = -np.inf
    most: Floats | float = np.inf

    def excess(self, rates: Floats) -> float:
        """A NaN rate takes no part."""
        highest, lowest = np.fmax.reduce(rates), np.fmin.reduce(rates)
        outside = np.fmax.reduce(np.maximum(self.least - rates, rates - self.most))
        return max([outside, *(scale * highest - lowest - allowed for scale, allowed in self.rules)])


@dataclass(frozen=True)
class Constraint:
    """A largest gap, a smallest ratio of lowest rate to highest, a floor for every group's rate, or several.

    With `confidence` it is to be promised for new rows; otherwise `margin` standard errors are left for chance.
    `reserves` is what the search holds back for that: by condition, from each rule, and from each group's floor.
    `lift` is how far past the floor it aims besides.
    """

    tolerance: float | None = None
    ratio: float | None = None
    confidence: float | None = None
    floor: float | None = None
    margin: float = 0.0
    reserves: Sequence[tuple[Floats, Floats]] = ()
    lift: float = 0.0

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Constraint | None":
        """The one that these keys ask for, if any."""
        tolerance, ratio, confidence, floor = map(config.get, ("tolerance", "ratio", "confidence", "floor"))
        if tolerance is None and ratio is None and floor is None:
            return None
        return cls(tolerance, ratio, confidence, floor, 0.0 if confidence else config.get("margin") or 0.0)

    def __post_init__(self) -> None:
        if self.tolerance is None and self.ratio is None and self.floor is None:
            raise FairexpError("Give a tolerance, such as 0.02, or a ratio, such as 0.8.")
        if self.floor is not None and not 0 < self.floor < 1:
            raise FairexpError(f"floor must lie between 0 and 1, such as 0.7, not {self.floor}.")
        if not 0 <= self.margin <= 5:
            raise FairexpError(f"margin is in standard errors, from 0 to 5, not {self.margin}.")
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
        floor = [] if self.floor is None else [f"every group's rate at {self.floor:g} or better"]
        return " and ".join(gap + ratio + floor)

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
            reserves=[(np.where(rules > 0, share * rules, rules), floors) for rules, floors in self.reserves],
            lift=self.lift + NOMINAL_ROOM * (1 - share),
        )

    def room(self, highest: float) -> float:
        """The widest gap that is allowed below this rate."""
        return min((allowed + (1 - scale) * highest for scale, allowed in self.rules), default=NOMINAL_ROOM)

    def bands(self, comparison: Comparison) -> list[Band]:
        bands = []
        for place, condition in enumerate(comparison.conditions):
            held_back, above = self.reserves[place] if self.reserves else ([0.0] * len(self.rules), 0.0)
            band = Band(
                tuple(
                    (scale, allowed - own)
                    for (scale, allowed), own in zip(self.rules, held_back, strict=True)
                )
            )
            if self.floor is not None:
                # A false-positive rate is better low, and the others high. dp's floor is on the wanted decision.
                is_as_asked = comparison.wanted or len(condition.labels) == 2
                bound = self.floor if is_as_asked else 1 - self.floor
                if (condition.labels != (0,)) == bool(is_as_asked):
                    band = replace(band, least=np.minimum(bound + above + self.lift, 1.0))
                else:
                    band = replace(band, most=np.maximum(bound - above - self.lift, 0.0))
            bands.append(band)
        return bands

    def excess(self, comparison: Comparison, counts: GroupCounts) -> float:
        """How far these rows are from meeting the constraint. Zero or less meets it."""
        rates = comparison.wanted_rates(counts)
        if np.isnan(rates[comparison.judged]).any():
            return np.inf
        # Rounded, so that 60% against 75% meets four-fifths.
        return round(float(max(map(Band.excess, self.bands(comparison), rates))), 12)

    def is_surely_broken(self, comparison: Comparison, counts: GroupCounts, risk: float = 0.05) -> bool:
        """Whether some limit is passed by more than chance explains, with `risk` shared over all that are tested."""
        judged = comparison.judged.sum(axis=1)
        tail = risk / (
            len(self.rules) * (judged * (judged - 1)).sum() + 2 * (self.floor is not None) * judged.sum()
        )
        for condition, own, band in zip(
            comparison.conditions, comparison.judged, self.bands(comparison), strict=True
        ):
            hits, rows = wanted_evidence(counts.under(condition), comparison.wanted, condition.rate)
            hits, rows = hits[own & (rows > 0)], rows[own & (rows > 0)]
            low, high = wilson(hits, rows, tail)
            if (high < np.min(band.least)).any() or (low > np.max(band.most)).any():
                return True
            for scale, allowed in band.rules:
                # An upper limit on the rates of the other decision is a lower limit on these.
                lower = scale - 1 - difference_upper_limits(rows - hits, rows, tail, scale)
                if (lower[np.isfinite(lower)] > allowed).any():
                    return True
        return False
