"""The difference between two methods that were scored on the same test rows, over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from fairexp.arrays import Floats, Ids


@dataclass(frozen=True)
class RowNoise:
    """The test rows' parts in the error of a metric, by unit: a row, a person or a jackknife's fold.

    A unit is the same under every seed. Summed by unit, the parts' squares add up to the metric's variance.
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
    """Half the width of the interval for the mean of the seeds' `differences`. It is NaN for one seed.

    Seeds draw their test rows from one table, or share them, so their spread alone would understate the doubt.
    The rows' variance is added, each part under its own quantile of t (Banerjee's interval), which holds even
    for two seeds. It errs on the wide side, as the spread over seeds holds some of the rows' noise too.
    """
    seeds = len(differences)
    if seeds < 2:
        return np.nan  # nothing would measure the noise of training
    level = (1 + confidence) / 2
    squared = stdtrit(seeds - 1, level) ** 2 * differences.var(ddof=1) / seeds
    if noises:
        units = np.concatenate([own.units for own, _ in noises])
        by_unit = np.bincount(
            units, np.concatenate([own.parts - other.parts for own, other in noises]) / seeds
        )
        squared += stdtrit(max(np.count_nonzero(np.bincount(units)) - 1, 1), level) ** 2 * (by_unit @ by_unit)
    return float(np.sqrt(squared))
