"""Notice rows that are copies of each other, beyond the equal rows that chance gives."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

MIN_DISTINCT_ROWS = 50
MIN_SHARE_OF_COPIES = 0.15
# Chance is held to explain this many times the equal rows that it is expected to give.
LEEWAY = 3.0
# A few very common rows, such as those with every answer at its default, are no sign of copying.
MOST_COUNTED = 20


def copied_rows(table: pd.DataFrame) -> NDArray[np.int64] | None:
    """A number for each row, shared by equal rows, if many of them are copies. Else None."""
    rows, columns = len(table), list[NDArray[np.int32]]()
    signature = np.zeros(rows, dtype=np.uint64)
    # Numbers come first, as one or two of them show at once that most tables have no copies.
    for place in np.argsort([not is_numeric_dtype(kind) for kind in table.dtypes], kind="stable"):
        codes = pd.factorize(table.iloc[:, place], use_na_sentinel=False)[0]
        signature += _hashed(codes, len(columns))
        columns.append(codes.astype(np.int32))
        if len(pd.unique(signature)) >= (1 - MIN_SHARE_OF_COPIES) * rows:
            return None
    _, first, counts = np.unique(signature, return_index=True, return_counts=True)
    if len(first) < MIN_DISTINCT_ROWS:
        return None
    expected = _equals_by_chance([codes[first] for codes in columns], signature[first], counts)
    unexplained = np.clip(counts - 1 - LEEWAY * expected, 0, MOST_COUNTED).sum()
    if unexplained <= MIN_SHARE_OF_COPIES * np.minimum(counts, MOST_COUNTED).sum():
        return None
    return pd.factorize(signature)[0].astype(np.int64)


def _equals_by_chance(
    columns: list[NDArray[np.int32]], signature: NDArray[np.uint64], counts: NDArray[np.intp]
) -> NDArray[np.float64]:
    """How many other rows should equal each distinct row, going by the rows that do not.

    Independent columns give one estimate. Real columns depend on each other, as for the children in a census,
    so the rows that differ in just one column give others: chance makes near misses too, and copying does not.
    """
    others = counts.sum() - counts
    independent, from_near_misses = others.astype(float), np.zeros(len(counts))
    for place, codes in enumerate(columns):
        share = (np.bincount(codes, counts)[codes] - counts) / others
        rest = pd.factorize(signature - _hashed(codes, place))[0]
        near_misses = np.bincount(rest, counts)[rest] - counts
        independent *= share
        from_near_misses = np.maximum(
            from_near_misses, near_misses * share / np.maximum(1 - share, 1 / others)
        )
    return np.maximum(independent, from_near_misses)


def _hashed(codes: NDArray[np.integer], column: int) -> NDArray[np.uint64]:
    """Zobrist hashing: a row's signature is the sum of these, so that one column can be taken out again."""
    return pd.util.hash_array(codes.astype(np.int64) + (column << 32))
