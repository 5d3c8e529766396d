"""How many wrong group labels would carry a pair's ratio across four-fifths."""

from bisect import bisect_left

import numpy as np

from fairexp.arrays import Floats
from fairexp.metrics.ratios import FOUR_FIFTHS, ratio_of

Weights = tuple[Floats, Floats]  # of a group's selected rows, and of its others


def labels_to_overturn(group: Weights, reference: Weights) -> float:
    """The fewest rows that, moved between the two groups, turn the finding round. NaN if none would.

    A ratio under the mark must reach it. Otherwise either group must fall under the mark against the other.
    """
    totals = [sum(part.sum() for part in each) for each in (group, reference)]
    if not all(totals) or not group[0].sum() + reference[0].sum():
        return np.nan
    rate, other = group[0].sum() / totals[0], reference[0].sum() / totals[1]
    if ratio_of(rate, other) < FOUR_FIFTHS:
        return _fewest_to_raise(group, reference, until_ahead=False)
    if ratio_of(other, rate) < FOUR_FIFTHS:
        return _fewest_to_raise(reference, group, until_ahead=False)
    return float(np.fmin(_fewest_to_raise(group, reference, True), _fewest_to_raise(reference, group, True)))


def _fewest_to_raise(rising: Weights, falling: Weights, until_ahead: bool) -> float:
    """Only two moves help: a selected row joins the rising group, or a refused one leaves it, heaviest first."""
    joined, left = (np.append(0, np.sort(part[part > 0])[::-1].cumsum()) for part in (falling[0], rising[1]))
    selected, refused = rising[0].sum(), falling[1].sum()

    def is_enough(moves: int) -> bool:
        joins = np.arange(min(moves, len(joined) - 1) + 1)
        # Neither group may be left empty.
        leaves = np.minimum(moves - joins, len(left) - 1 - ((joins == 0) & (selected == 0)))
        up, down = selected + joined[joins], joined[-1] - joined[joins]
        with np.errstate(invalid="ignore"):
            raised, lowered = up / (up + left[-1] - left[leaves]), down / (down + refused + left[leaves])
        if until_ahead:
            return bool((ratio_of(lowered, raised) < FOUR_FIFTHS).any())
        return bool(((ratio_of(raised, lowered) >= FOUR_FIFTHS) | ((lowered == 0) & (raised > 0))).any())

    most = len(joined) + len(left) - 2
    fewest = bisect_left(range(most + 1), True, key=is_enough)
    return float(fewest) if fewest <= most else np.nan
