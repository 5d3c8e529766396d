"""The difference between two methods that were scored on the same test rows, over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from fairexp.arrays import Floats, Ids


@dataclass(frozen=True)
class RowNoise:
    """The influence of each test unit (a row, a person or a jackknife fold) on a metric.

    Units are numbered alike under every seed. After summing `parts` by unit, their squares add up to the
    variance.
    """

    units: Ids
    parts: Floats

    @classmethod
    def of_mean(cls, units: Ids, values: Floats, weights: Floats | None = None) -> "RowNoise":
        shares = np.full(len(values), 1 / len(values)) if weights is None else weights / weights.sum()
        return cls(units, shares * (values - shares @ values))

    @classmethod
    def of_jackknife(cls, without_each_fold: Floats) -> "RowNoise":
        folds = len(without_each_fold)
        return cls(np.arange(folds), np.sqrt(1 - 1 / folds) * (without_each_fold.mean() - without_each_fold))


def reach_of_interval(
    differences: Floats, noises: Sequence[tuple[RowNoise, RowNoise]], confidence: float
) -> float:
    """Return the half-width of the confidence interval for the mean of the seeds' `differences`; NaN for one
    seed.

    Seeds share their test rows or draw them from one table, so the variance over seeds understates the
    uncertainty. The sampling variance of the rows is added, and each variance gets a separate t quantile
    (Banerjee's interval), which is valid even for two seeds. The interval is conservative, because the
    variance over seeds already includes some sampling noise.
    """
    seeds = len(differences)
    if seeds < 2:
        return np.nan  # nothing would measure the noise of training
    level = (1 + confidence) / 2
    squared = stdtrit(seeds - 1, level) ** 2 * differences.var(ddof=1) / seeds
    if noises:
        units = np.concatenate([first.units for first, _ in noises])
        by_unit = np.bincount(
            units, np.concatenate([first.parts - second.parts for first, second in noises]) / seeds
        )
        degrees_of_freedom = max(np.count_nonzero(np.bincount(units)) - 1, 1)
        squared += stdtrit(degrees_of_freedom, level) ** 2 * (by_unit @ by_unit)
    return float(np.sqrt(squared))
