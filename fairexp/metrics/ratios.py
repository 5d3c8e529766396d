"""One group's rate over another's: its limits, and the tests of their difference.

Every function takes hits and rows as `GroupCounts.evidence` gives them, so weights and people are allowed for.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairexp.arrays import Floats
from fairexp.metrics.counts import Fraction, GroupCounts, share
from fairexp.metrics.intervals import Limits, clopper_pearson, wilson

FOUR_FIFTHS = 0.8


def wanted_evidence(counts: GroupCounts, wanted: int, rate: str = "selection_rate") -> Fraction:
    hits, rows = counts.evidence(rate)
    return hits if wanted else rows - hits, rows


def ratio_of(rate: Any, reference: Any) -> Floats:
    """Rounded, so that 0.6 / 0.75 is four-fifths and not a hair under it."""
    return share(*np.broadcast_arrays(rate, reference)).round(12)


def ratio_limits(hits: NDArray[Any], rows: NDArray[Any], tail: float, exact: bool = False) -> Limits:
    """Entry (i, j) bounds rate_i / rate_j, by recovery from Wilson's limits (Donner and Zou's method).

    The lower limit of a / b is the t at which the lower limit of a - t b is zero. NaN where there are no rows.
    Far out in a tail Wilson's limits are too narrow for small counts, and `exact` takes Clopper and Pearson's.
    """
    rates, (low, high) = share(hits, rows), (clopper_pearson if exact else wilson)(hits, rows, tail)
    product = rates[:, None] * rates
    top, bottom = (low * (2 * rates - low)).clip(min=0)[:, None], high * (2 * rates - high)
    divisor = product + np.sqrt((product**2 - top * bottom).clip(min=0))
    lower = np.divide(top, divisor, out=np.where(np.isnan(product), np.nan, 0.0), where=divisor > 0)
    # An upper limit of a / b is one over the lower limit of b / a.
    with np.errstate(divide="ignore"):
        return lower, 1 / lower.T


def lowest_over_highest(hits: NDArray[Any], rows: NDArray[Any], risk: float) -> tuple[float, float, float]:
    """The ratio with its limits. The pair is picked after looking, so the risk is shared over all ordered pairs."""
    if not hits.any():
        return np.nan, np.nan, np.nan
    rates, others = hits / rows, ~np.eye(len(rows), dtype=bool)
    low, high = ratio_limits(hits, rows, risk / others.sum())
    return float(ratio_of(rates.min(), rates.max())), low[others].min(), min(high[others].min(), 1.0)


def pooled_z(hits: NDArray[Any], rows: NDArray[Any], reference: int) -> Floats:
    """The two-proportion z of each group against the reference."""
    pooled = share(hits + hits[reference], rows + rows[reference])
    spread = np.sqrt(pooled * (1 - pooled) * share(rows + rows[reference], rows * rows[reference]))
    return share(share(hits, rows) - hits[reference] / rows[reference], spread)


def fisher_p(hits: NDArray[Any], rows: NDArray[Any], reference: int) -> Floats:
    """Fisher's two-sided test of each group against the reference, on counts rounded to whole people."""
    from scipy.stats import fisher_exact  # slow to import, and training never needs it

    cells = np.rint([hits, rows - hits]).astype(np.int64).T
    return np.array([fisher_exact([own, cells[reference]]).pvalue if own.any() else np.nan for own in cells])


def holm(p: Floats) -> Floats:
    """Adjusted so that the chance of any false finding among these is at most the level. NaN is no test."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted
