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

# Zobrist hashing: a column's codes, and a random key for each. A row's signature is the sum of its keys, so that
# one column can be taken out again.
_Hashed = tuple[NDArray[np.int32], NDArray[np.uint64]]


def copied_rows(table: pd.DataFrame) -> NDArray[np.int64] | None:
    """A number for each row, shared by equal rows, if many of them are copies. Else None."""
    rows, random = len(table), np.random.default_rng(0)
    signature, columns = np.zeros(rows, dtype=np.uint64), list[_Hashed]()
    # Numbers come first, as one or two of them show at once that most tables have no copies.
    for place in np.argsort([not is_numeric_dtype(kind) for kind in table.dtypes], kind="stable"):
        cells = table.iloc[:, place]
        codes = (cells.array.codes if cells.dtype == "category" else pd.factorize(cells)[0]).astype(
            np.int32
        ) + 1
        keys = random.integers(2**64, size=codes.max() + 1, dtype=np.uint64)
        signature += keys.take(codes)
        columns.append((codes, keys))
        if len(columns) in (1, 2, 4, 16) and len(pd.unique(signature)) >= (1 - MIN_SHARE_OF_COPIES) * rows:
            return None
    numbers, signatures = pd.factorize(signature)
    counts = np.bincount(numbers)
    enough = MIN_SHARE_OF_COPIES * np.minimum(counts, MOST_COUNTED).sum()
    if len(counts) < MIN_DISTINCT_ROWS or np.minimum(counts - 1, MOST_COUNTED).sum() <= enough:
        return None
    examples = np.empty(len(counts), dtype=np.intp)
    examples[numbers] = np.arange(rows)
    expected = _equals_by_chance([(codes[examples], keys) for codes, keys in columns], signatures, counts)
    unexplained = np.clip(counts - 1 - LEEWAY * expected, 0, MOST_COUNTED).sum()
    return numbers.astype(np.int64) if unexplained > enough else None


def _equals_by_chance(
    columns: list[_Hashed], signature: NDArray[np.uint64], counts: NDArray[np.intp]
) -> NDArray[np.float64]:
    """How many other rows should equal each distinct row, going by the rows that do not.

    Independent columns give one estimate. Real columns depend on each other, as for the children in a census,
    so the rows that differ in just one column give others: chance makes near misses too, and copying does not.
    """
    others = counts.sum() - counts
    independent, from_near_misses = others.astype(float), np.zeros(len(counts))
    for codes, keys in columns:
        share = (np.bincount(codes, counts)[codes] - counts) / others
        rest = pd.factorize(signature - keys[codes])[0]
        near_misses = np.bincount(rest, counts)[rest] - counts
        independent *= share
        from_near_misses = np.maximum(
            from_near_misses, near_misses * share / np.maximum(1 - share, 1 / others)
        )
    return np.maximum(independent, from_near_misses)
