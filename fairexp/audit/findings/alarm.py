"""Whether groups are surely short of a target: in one period, or in any of as many as are watched.

At period t the last 1, 2, 3, 6, 12 and 24 periods are tested, and all those tests share RISK / (t (t + 1)).
Those shares add up to RISK however long the watch (alpha spending), and no period's alarm looks at a later one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairexp.arrays import Floats
from fairexp.audit.findings.effects import RISK
from fairexp.metrics.intervals import clopper_pearson

WINDOWS = (1, 2, 3, 6, 12, 24)
# Fewer people than this, of a code that no one has heard of, are more likely a slip than a finding.
FEWEST_ROWS = 5

# Each reads: scale * one rate - another <= allowance. A floor's scale is 0.
Rules = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Evidence:
    """Wanted decisions and rows, by period and group. Only the groups in `leading` may be the higher of a pair."""

    hits: Floats
    rows: Floats
    leading: NDArray[np.bool_]
    rules: Rules

    @property
    def pairs(self) -> NDArray[np.intp]:
        """The higher groups, and the lower ones."""
        return np.array(np.nonzero(self.leading[:, None] & ~np.eye(len(self.leading), dtype=bool)))


@dataclass(frozen=True)
class Shortfall:
    """In the evidence at `place`, group `low` is surely too far below `high`, over the last `periods`."""

    excess: float
    place: int
    low: int
    high: int
    periods: int
    is_of_a_pair: bool


def shortfall(
    evidence: Sequence[Evidence], end: int, windows: Sequence[int], risk: float
) -> Shortfall | None:
    """The surest one in the windows that end with period `end`, at this risk of any that is false."""
    tests = len(windows) * sum(len(each.rules) * each.pairs.shape[1] for each in evidence)
    found = [
        Shortfall(excess, place, low, high, periods, scale > 0)
        for place, each in enumerate(evidence)
        for periods in windows
        for excess, scale, high, low in _surely_over(
            each, slice(end + 1 - periods, end + 1), risk / max(tests, 1)
        )
    ]
    return max(found, key=lambda each: each.excess, default=None)


def alarms(evidence: Sequence[Evidence], are_independent: bool = True) -> list[Shortfall | None]:
    """One for each period. Periods that hold the same people are not added up."""
    windows = WINDOWS if are_independent else WINDOWS[:1]
    return [
        shortfall(
            evidence,
            count - 1,
            [each for each in windows if each <= count],
            RISK / count / (count + 1),
        )
        for count in range(1, len(evidence[0].hits) + 1)
    ]


def _surely_over(evidence: Evidence, window: slice, tail: float) -> list[tuple[float, float, int, int]]:
    """Limits are recovered from Clopper and Pearson's, as the tail is far out.

    Both groups weigh the periods alike (direct standardisation), so a change in who applies makes no gap.
    """
    pairs = evidence.pairs
    hits, rows = evidence.hits[window][:, pairs], evidence.rows[window][:, pairs]
    rows_or_one = np.where(rows > 0, rows, 1)
    weights = (rows.prod(axis=1) / rows_or_one.sum(axis=1))[:, None]
    with np.errstate(invalid="ignore"):
        weights = weights / weights.sum(axis=0)
    rates, sizes = (
        (weights * hits / rows_or_one).sum(axis=0).clip(0, 1),
        1 / (weights**2 / rows_or_one).sum(axis=0),
    )
    found = []
    for scale, allowance in evidence.rules:
        excess = scale * rates[0] - rates[1] - allowance
        if not (over := (excess > 0) & (rows[:, 1].sum(axis=0) >= FEWEST_ROWS)).any():
            continue
        own = rates[:, over]
        low, high = clopper_pearson(own * sizes[:, over], sizes[:, over], tail)
        least = excess[over] - np.hypot(scale * (own[0] - low[0]), high[1] - own[1])
        found += [
            (float(each), scale, int(pair[0]), int(pair[1]))
            for each, pair in zip(least, pairs.T[over], strict=True)
            if each > 0
        ]
    return found
