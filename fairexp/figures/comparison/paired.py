"""The difference in accuracy between two methods that were scored on the same test rows, over seeds."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from fairexp.figures.comparison.matching import TestRows


def paired_difference(
    pairs: Sequence[tuple[TestRows, TestRows]], confidence: float
) -> tuple[float, float, float]:
    """The mean over seeds of the first's accuracy less the second's, and its interval.

    Seeds draw their test rows from one table, or share them, so the spread over seeds alone would understate
    the doubt. The variance adds that of the rows, with all that one row or person contributes under any seed
    summed first. It errs on the wide side, as the spread over seeds holds some of the rows' noise too.
    """
    seeds = len(pairs)
    means, parts = np.zeros(seeds), []
    for seed, (own, other) in enumerate(pairs):
        differences = own.correct - other.correct
        means[seed] = own.weights @ differences
        parts.append(own.weights * (differences - means[seed]) / seeds)
    _, units = np.unique(np.concatenate([own.units for own, _ in pairs]), return_inverse=True)
    of_rows = np.square(np.bincount(units, np.concatenate(parts))).sum()
    of_seeds = means.var(ddof=1) / seeds if seeds > 1 else 0.0
    # Satterthwaite's degrees of freedom; the rows' part is known well.
    freedom = (seeds - 1) * (1 + of_rows / of_seeds) ** 2 if of_seeds > 1e-12 * of_rows else np.inf
    reach = stdtrit(min(freedom, 1e9), (1 + confidence) / 2) * np.sqrt(of_rows + of_seeds)
    return float(means.mean()), float(means.mean() - reach), float(means.mean() + reach)
