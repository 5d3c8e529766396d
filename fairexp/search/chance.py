"""Room for chance: how far inside a target to aim, so that it holds on new rows, and when the rows cannot tell.

Every inequality is held back by the same number of its own standard errors. That number is the smallest at which
all of them hold together as often as the margin asks.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, ndtr

from fairexp.arrays import Floats
from fairexp.metrics.constraint import Constraint
from fairexp.metrics.counts import GroupCounts
from fairexp.metrics.decisions import DecisionRule
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.inequalities import KNOWN_RATES, Inequalities
from fairexp.metrics.ratios import wanted_evidence

NARROWEST_AIM = 0.25  # of the limit. A search cannot be relied on to land in less
ALL_BUT_ALONE = 0.01  # a move of the rates so small that it does no harm, even if it only chases noise
RISK_OF_CHASING_NOISE = 0.05  # twice this where the move would earn a verdict
SURE_ERRORS = 2.0
DRAWS, MOST_DRAWN = 20_000, 20_000_000
_ERRORS = np.linspace(0, 6, 301)
_GROWTH = np.geomspace(1, 1e6, 600)


@dataclass(frozen=True)
class Room:
    """What to `aim` at. With `times_the_rows` above 1, meeting that is no evidence, and so many would make it some.

    It `spares` a gap that chance alone would explain, by aiming no further in than the unconstrained model.
    """

    aim: Constraint
    times_the_rows: float
    spares: bool


def room_for_chance(
    constraint: Constraint, comparison: Comparison, counts: GroupCounts, rule: DecisionRule
) -> Room:
    """`counts` are the unconstrained model's, on the rows that choose. `rule` is the one that the user gave."""
    if not constraint.margin or comparison.why_undefined(counts):
        return Room(constraint, 1.0, spares=False)
    limits = constraint.on(comparison)
    chance = _Chance.of(constraint, limits, counts, rule)
    errors, times = chance.to_hold_back(float(ndtr(-constraint.margin)))
    reserves = errors * chance.errors * (times == 1)

    slack = limits.slack(limits.cells(comparison.wanted_rates(counts)))
    level = RISK_OF_CHASING_NOISE * (2 if times == 1 else 1) / len(comparison.conditions)
    # At a fixed share, a floor can only even the groups out. At a fixed cut-off it may have to lift them all.
    is_within_reach = chance.slack_at_parity >= -SURE_ERRORS * chance.errors.min()
    only_evens_out = rule.select is not None or (rule.threshold is not None and is_within_reach)
    is_between_groups = ~limits.is_floor | only_evens_out
    spares = False
    for place in range(len(comparison.conditions)):
        own = (limits.conditions == place) & is_between_groups
        if (reserves - slack > ALL_BUT_ALONE)[own].any() and _could_be_equal(
            comparison, counts, place, level
        ):
            reserves[own], spares = np.minimum(reserves, slack)[own], True
    return Room(replace(constraint, reserves=reserves), times, spares)


def could_be_equal(comparison: Comparison, counts: GroupCounts) -> bool:
    """Whether chance alone would explain every difference between the groups."""
    places = range(len(comparison.conditions))
    return all(
        _could_be_equal(comparison, counts, each, RISK_OF_CHASING_NOISE / len(places)) for each in places
    )


def _could_be_equal(comparison: Comparison, counts: GroupCounts, place: int, risk: float) -> bool:
    """Pearson's test of homogeneity, in one condition."""
    condition, judged = comparison.conditions[place], comparison.judged[place]
    hits, rows = wanted_evidence(counts.under(condition), comparison.wanted, condition.rate)
    hits, rows = hits[judged], np.maximum(rows[judged], 1e-9)
    pooled = np.clip(hits.sum() / rows.sum(), 1e-9, 1 - 1e-9)
    statistic = np.sum((hits - rows * pooled) ** 2 / rows) / (pooled * (1 - pooled))
    return bool(chdtrc(len(rows) - 1, statistic) >= risk)


@dataclass(frozen=True)
class _Chance:
    """By inequality: its standard error, and the `room` that it can give up before the rates would have to be equal.

    A model ends at the aim of each row that `may_bind`. A row that only guards against overshooting then has all the
    rest of its own room and its opposite's. `variances` are by cell.
    """

    limits: Inequalities
    variances: Floats
    errors: Floats
    room: Floats
    slack_at_parity: Floats
    may_bind: np.ndarray

    @classmethod
    def of(
        cls, constraint: Constraint, limits: Inequalities, counts: GroupCounts, rule: DecisionRule
    ) -> "_Chance":
        hits, rows = (each[: -len(KNOWN_RATES)] for each in limits.evidence(counts))
        rows, conditions = np.maximum(rows, 1e-9), np.nonzero(limits.comparison.judged)[0]
        # A model within a target has like rates in all its groups.
        pooled = ((np.bincount(conditions, hits) + 1) / (np.bincount(conditions, rows) + 2))[conditions]
        usual = pooled if constraint.floor is None else constraint.floor
        variances = np.append(usual * (1 - usual) / rows, 0 * KNOWN_RATES)
        at_parity = limits.slack(np.append(pooled, KNOWN_RATES))
        # Unless the share that is selected is fixed, a floor can be cleared by as much as its rate can rise.
        room = at_parity if rule.select else np.where(limits.is_floor, limits.allowance, at_parity)
        rates = np.append(hits / rows, KNOWN_RATES)
        is_ahead = (rates[limits.high] > rates[limits.low]) | (
            (rates[limits.high] == rates[limits.low]) & (limits.high > limits.low)
        )
        return cls(
            limits,
            variances,
            limits.errors(variances),
            np.maximum(room, 1e-3),
            at_parity,
            is_ahead | limits.is_floor,
        )

    def to_hold_back(self, risk: float) -> tuple[float, float]:
        """How many standard errors, and how many times the rows would leave enough room for those."""
        reach = self.room / self.errors
        most = (1 - NARROWEST_AIM) * reach.min()
        allowed = risk / self._overlap(risk)
        is_enough = self._misses(np.sqrt(_GROWTH) * most, np.sqrt(_GROWTH)) <= allowed
        times = float(_GROWTH[is_enough.argmax() if is_enough.any() else -1])
        tried = np.append(_ERRORS[most > _ERRORS], most)
        return float(tried[(self._misses(tried, 1.0) <= allowed).argmax()]), times

    def _misses(self, errors: Floats, precision: Floats | float) -> Floats:
        """How many rows are expected to fail, if so many errors are held back and each is this many times smaller."""
        reach = np.multiply.outer(precision, (self.room / self.errors)[~self.may_bind])
        return self.may_bind.sum() * ndtr(-errors) + ndtr(errors[:, None] - 2 * reach).sum(axis=1)

    def _overlap(self, risk: float) -> float:
        """The chance that any row fails over the expected number that do. It is under 1 where rows share a group."""
        binding = self.limits.only(self.may_bind)
        if len(binding) == 1:
            return 1.0
        draws = int(np.clip(MOST_DRAWN // len(binding), 1000, DRAWS))
        noise = np.random.default_rng(0).normal(size=(draws, len(self.variances))) * np.sqrt(self.variances)
        worst = ((binding.allowance - binding.slack(noise)) / self.errors[self.may_bind]).max(axis=1)
        return min(1.0, risk / (len(binding) * float(ndtr(-np.quantile(worst, 1 - risk)))))
