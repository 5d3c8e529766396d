"""Rates or means with their precision, in arrays whose last axis is the group."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from fairexp.arrays import Floats
from fairexp.metrics.inequalities import AS_GOOD_AS_KNOWN, KNOWN_RATES
from fairexp.metrics.intervals import Limits, clopper_pearson, wilson

CONFIDENCE = 0.95
RISK = 0.05
# Further out in a tail than this, Wilson's limits are too narrow for small counts.
FAR_TAIL = RISK / 7


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% confidence interval. NaN is undefined."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan


@dataclass(frozen=True)
class Estimates:
    """`sizes` are effective sample sizes. A rate's variance follows from those, and a mean has `variances`."""

    values: Floats
    sizes: Floats
    variances: Floats | None = None

    def __getitem__(self, index: Any) -> "Estimates":
        variances = None if self.variances is None else self.variances[index]
        return Estimates(self.values[index], self.sizes[index], variances)

    @property
    def hits(self) -> Floats:
        """For rates. An estimate for a probable group may lie outside 0 to 1."""
        return np.nan_to_num(self.values).clip(0, 1) * self.sizes

    def limits(self, tail: Any) -> Limits:
        """`tail` is the risk on each side. Rates get Wilson's limits or Clopper and Pearson's, and means Student's."""
        if self.variances is not None:
            reach = -stdtrit(np.where(self.sizes > 1, self.sizes - 1, np.nan), tail) * np.sqrt(self.variances)
            return self.values - reach, self.values + reach
        low, high = wilson(self.hits, self.sizes, tail)
        if np.any(tail < FAR_TAIL):
            is_exact = (tail < FAR_TAIL) & (self.sizes > 0)
            exact_low, exact_high = clopper_pearson(self.hits, self.sizes, tail)
            low, high = np.where(is_exact, exact_low, low), np.where(is_exact, exact_high, high)
        return np.minimum(low, self.values), np.maximum(high, self.values)

    def averaged(self, weights: Floats) -> "Estimates":
        """The weighted average along the first axis, of independent estimates (direct standardisation)."""
        is_used = np.broadcast_to(weights > 0, self.values.shape)
        with np.errstate(invalid="ignore", divide="ignore"):
            shares = weights / weights.sum(axis=0)
            values = (shares * np.where(is_used, self.values, 0)).sum(axis=0)
            sizes = np.nan_to_num(1 / (shares**2 / np.where(is_used, self.sizes, 1)).sum(axis=0))
        if self.variances is None:
            return Estimates(values, sizes)
        return Estimates(values, sizes, (shares**2 * np.where(is_used, self.variances, 0)).sum(axis=0))

    def with_known_rates(self) -> "Estimates":
        """With the two further groups, always and never selected, that Inequalities compare a floor with."""

        def extended(array: Floats, known: Any) -> Floats:
            return np.concatenate([array, np.broadcast_to(known, (*array.shape[:-1], 2))], axis=-1)

        variances = None if self.variances is None else extended(self.variances, 0.0)
        return Estimates(
            extended(self.values, KNOWN_RATES), extended(self.sizes, AS_GOOD_AS_KNOWN), variances
        )


def lowest_excess(high: Estimates, low: Estimates, scale: Any, tail: Any) -> Floats:
    """The lower limit of scale * high - low, recovered from each estimate's own limit (Newcombe's method)."""
    reach = np.hypot(scale * (high.values - high.limits(tail)[0]), low.limits(tail)[1] - low.values)
    return scale * high.values - low.values - reach


@dataclass(frozen=True)
class Tally:
    """One measure by one attribute. Arrays have the shape (periods, levels, groups + 1), with the unknown group last.

    `n` counts the rows that the measure looks at, and `people` the different people in them. For a rate, `selected`
    counts the rows in its numerator. `weights` is the rows' total weight.
    """

    n: Floats
    people: Floats
    selected: Floats
    weights: Floats
    estimates: Estimates

    def __getitem__(self, index: Any) -> "Tally":
        counts = (self.n, self.people, self.selected, self.weights)
        n, people, selected, weights = (each[index] for each in counts)
        return Tally(n, people, selected, weights, self.estimates[index])
