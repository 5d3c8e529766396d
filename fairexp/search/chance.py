"""Room for chance: how far inside a target to aim, so that it holds on new rows, and when the rows cannot tell."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from fairexp.arrays import Floats
from fairexp.metrics.constraint import Constraint
from fairexp.metrics.counts import GroupCounts
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.ratios import wanted_evidence

NARROWEST_AIM = 0.25  # of the limit. A search cannot be relied on to land in less
ALL_BUT_ALONE = 0.01  # a move of the rates so small that it does no harm, even if it only chases noise
RISK_OF_CHASING_NOISE = 0.05  # twice this where the move would earn a verdict
_AIMS = np.linspace(1, 0, 201)


@dataclass(frozen=True)
class Room:
    """What to `aim` at. With `times_the_rows` above 1, meeting that is no evidence, and so many would make it some.

    It `spares` a gap that chance alone would explain, by aiming no further in than the unconstrained model.
    """

    aim: Constraint
    times_the_rows: float
    spares: bool


def room_for_chance(constraint: Constraint, comparison: Comparison, counts: GroupCounts) -> Room:
    """`counts` are the unconstrained model's, on the rows that choose."""
    if not constraint.margin or comparison.why_undefined(counts):
        return Room(constraint, 1.0, spares=False)
    rates, bands = comparison.wanted_rates(counts), constraint.bands(comparison)
    # Every condition that must be mended ends at its aim, and each may miss.
    risk = ndtr(-constraint.margin) / max(
        sum(band.excess(own) > 0 for band, own in zip(bands, rates, strict=True)), 1
    )
    errors = [_Errors.of(comparison, counts, place) for place in range(len(bands))]
    needed = np.array(
        [[each.to_reserve(*rule, risk) for rule in constraint.rules] for each in errors]
    ).reshape(len(bands), -1, 2)
    times = max(needed[..., 1].max(initial=0.0), 1.0)
    reserves, spares, level = [], False, RISK_OF_CHASING_NOISE * (2 if times == 1 else 1) / len(bands)
    for band, own, each, held_back in zip(bands, rates, errors, needed[..., 0] * (times == 1), strict=True):
        slack = np.array([allowed - scale * np.nanmax(own) + np.nanmin(own) for scale, allowed in band.rules])
        if (held_back - slack > ALL_BUT_ALONE).any() and each.could_be_equal(level):
            held_back, spares = np.minimum(held_back, slack), True
        reserves.append((held_back, each.to_clear(constraint.floor, risk)))
    return Room(replace(constraint, reserves=reserves), times, spares)


def could_be_equal(comparison: Comparison, counts: GroupCounts) -> bool:
    """Whether chance alone would explain every difference between the groups."""
    places = range(len(comparison.conditions))
    return all(
        _Errors.of(comparison, counts, each).could_be_equal(RISK_OF_CHASING_NOISE / len(places))
        for each in places
    )


@dataclass(frozen=True)
class _Errors:
    """One condition's wanted decisions and effective rows, by group. A model within a target has like rates in all."""

    hits: Floats
    rows: Floats
    judged: np.ndarray

    @classmethod
    def of(cls, comparison: Comparison, counts: GroupCounts, place: int) -> "_Errors":
        condition, judged = comparison.conditions[place], comparison.judged[place]
        hits, rows = wanted_evidence(counts.under(condition), comparison.wanted, condition.rate)
        return cls(hits[judged], np.maximum(rows[judged], 1e-9), judged)

    @property
    def rate(self) -> float:
        return float((self.hits.sum() + 1) / (self.rows.sum() + 2))

    @property
    def variances(self) -> Floats:
        return self.rate * (1 - self.rate) / self.rows

    def to_reserve(self, scale: float, allowance: float, risk: float) -> tuple[float, float]:
        """How much of a rule's room to hold back, and how many times the rows would leave enough of it."""
        second, first = np.sort(self.variances)[-2:]
        room, error = allowance + (1 - scale) * self.rate, np.sqrt(first + scale**2 * second)
        risk /= self.variances.sum() / (
            first + second
        )  # Bonferroni, over the groups that are unsure enough to count

        def chance_of_a_miss(aim: Floats | float, error: Floats | float) -> Floats:
            return ndtr(room * (aim - 1) / error) + ndtr(room * (-aim - 1) / error)

        growth = np.geomspace(1, 1e6, 600)
        is_enough = chance_of_a_miss(NARROWEST_AIM, error / np.sqrt(growth)) <= risk
        times = growth[is_enough.argmax() if is_enough.any() else -1]
        return room * (1 - _AIMS[(chance_of_a_miss(_AIMS, error) <= risk).argmax()]), float(times)

    def to_clear(self, floor: float | None, risk: float) -> Floats:
        """How far past a floor each group must be, if each is just at it."""
        above = np.zeros(len(self.judged))
        if floor is not None:
            above[self.judged] = -ndtri(risk / (self.rows.min() / self.rows).sum())
            above[self.judged] *= np.sqrt(floor * (1 - floor) / self.rows)
        return above

    def could_be_equal(self, risk: float) -> bool:
        """Pearson's test of homogeneity."""
        pooled = np.clip(self.hits.sum() / self.rows.sum(), 1e-9, 1 - 1e-9)
        statistic = np.sum((self.hits - self.rows * pooled) ** 2 / self.rows) / (pooled * (1 - pooled))
        return bool(chdtrc(len(self.rows) - 1, statistic) >= risk)
