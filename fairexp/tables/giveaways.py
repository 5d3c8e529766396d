"""Whether one column alone tells the label, or the group."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

MIN_ROWS_A_SIDE = 10
MIN_ROWS_OF_A_LEVEL = 3
MAX_LEVELS_OF_NUMBERS = 20
# Errors are set against the smaller side's size, or any column would look perfect when one side is rare.
LEAK_ERROR = 0.02
GROUP_ERROR = 0.06
# A column may instead be sure of this share of each side, as a title is where some are doctors.
GROUP_COVER = 0.8


class Clue:
    """A column as the simplest rule sees it: numbers in their order, or levels. Level 0 is the blank."""

    def __init__(self, column: pd.Series) -> None:
        is_numeric = is_numeric_dtype(column)
        self.codes = pd.factorize(column, sort=is_numeric)[0] + 1
        self.is_ordered = is_numeric and self.codes.max() > min(MAX_LEVELS_OF_NUMBERS, len(column) // 5)

    def tells_label(self, labels: NDArray[np.int64]) -> bool:
        """Whether one threshold, one rule by level, or being empty, makes next to no errors."""
        counts = self._counts(labels, 2)
        return self._errs_little(counts[:, 1], counts[:, 0], LEAK_ERROR)

    def tells_group(self, groups: NDArray[np.int64]) -> bool:
        """Whether it picks out some group from all others, or is itself a way of merging the groups."""
        counts = self._counts(groups, int(groups.max(initial=0)) + 1)
        rows, is_filled = counts.sum(axis=1), np.arange(len(counts)) > 0
        is_mostly_filled = 0 < 2 * rows[0] <= rows.sum()
        for inside in counts.T:
            outside = rows - inside
            if (
                self._errs_little(inside, outside, GROUP_ERROR)
                or (
                    is_mostly_filled
                    and self._errs_little(inside * is_filled, outside * is_filled, GROUP_ERROR)
                )
                or (not self.is_ordered and _is_mostly_sure(inside, outside))
            ):
                return True
        varying = rows.sum() - rows.max()
        return bool(
            varying >= 2 * MIN_ROWS_A_SIDE and rows.sum() - counts.max(axis=0).sum() <= GROUP_ERROR * varying
        )

    def _counts(self, classes: NDArray[np.int64], number: int) -> NDArray[np.intp]:
        """Rows by level and class. Rows of class -1 are left out, and rare levels, which any rule fits, are merged."""
        known, levels = classes >= 0, self.codes.max() + 1
        counts = np.bincount((self.codes * number + classes)[known], minlength=levels * number).reshape(
            -1, number
        )
        if self.is_ordered:
            return counts
        is_rare = (counts.sum(axis=1) < MIN_ROWS_OF_A_LEVEL) & (np.arange(levels) > 0)
        return np.vstack([counts[~is_rare], counts[is_rare].sum(axis=0)])

    def _errs_little(self, inside: NDArray[np.intp], outside: NDArray[np.intp], share: float) -> bool:
        if (smaller := min(inside.sum(), outside.sum())) < MIN_ROWS_A_SIDE:
            return False
        if not self.is_ordered:
            return bool(np.minimum(inside, outside).sum() <= share * smaller)
        below = np.column_stack([inside[1:], outside[1:]]).cumsum(axis=0)
        errors = below.min(axis=1) + (below[-1] - below).min(axis=1)
        return bool(errors.min() + min(inside[0], outside[0]) <= share * smaller)


def _is_mostly_sure(inside: NDArray[np.intp], outside: NDArray[np.intp]) -> bool:
    if min(inside.sum(), outside.sum()) < 5 * MIN_ROWS_A_SIDE:
        return False
    one, other = inside / inside.sum(), outside / outside.sum()
    is_sure = (np.minimum(one, other) <= 0.01 * np.maximum(one, other)) & (
        inside + outside >= MIN_ROWS_A_SIDE
    )
    return bool(min(one[is_sure & (one > other)].sum(), other[is_sure & (other > one)].sum()) >= GROUP_COVER)
