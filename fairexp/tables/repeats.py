"""Notice that a table's rows are repeats of the same people. No label and no column's name is looked at."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from fairexp.tables.cells import as_text_column

MIN_PEOPLE = 20
MIN_SURE_PEOPLE = 100
MIN_SHARE_OF_REPEATS = 0.02
# Cohen's kappa for the groups of two rows that share a value.
SAME_GROUP, MOSTLY_SAME_GROUP = 0.97, 0.8


@dataclass(frozen=True)
class RepeatedId:
    """Unless it `is_sure`, the values could also be amounts, branches or the like."""

    column: str
    people: int
    rows: int
    is_sure: bool


def repeated_id(columns: pd.DataFrame, groups: list[NDArray[Any]], share: float = 1.0) -> RepeatedId | None:
    """The likeliest column to name people who have several rows: one whose many repeated values each keep to a group.

    `groups` has, for each sensitive column, a code by row, or -1 where it is unknown. The rows are this
    `share` of a table's, so that fewer of its repeats and of its ids show.
    """
    suspects = []
    for name in sorted(map(str, columns.columns)):
        column = columns[name]
        if is_numeric_dtype(column) and (column.iloc[:1000].astype(float) % 1 > 0).any():
            continue
        if column.dtype == object or (
            column.dtype == "category" and len(column.dtype.categories) < MIN_PEOPLE
        ):
            continue
        codes, values = pd.factorize(column, sort=is_numeric_dtype(column))
        rows = int((codes >= 0).sum())
        if len(values) < MIN_PEOPLE or rows - len(values) < MIN_SHARE_OF_REPEATS * share * len(column):
            continue
        agreement = max((_agreement(codes, each, is_numeric_dtype(column)) for each in groups), default=0.0)
        if agreement < MOSTLY_SAME_GROUP:
            continue
        is_an_id = _has_form_of_id(values, share)
        is_sure = agreement >= SAME_GROUP and len(values) >= MIN_SURE_PEOPLE
        # An amount that repeats with its owner is no id, but it shows that people repeat.
        if is_an_id or (is_sure and is_numeric_dtype(column)):
            suspects.append(RepeatedId(name, len(values), rows, is_sure and is_an_id))
    return max(suspects, key=lambda suspect: (suspect.is_sure, suspect.people), default=None)


def _has_form_of_id(values: pd.Index, share: float) -> bool:
    if not is_numeric_dtype(values):
        # A first name keeps to one sex, and is one word.
        return bool(as_text_column(pd.Series(values)).str.contains(r"\d|@| ").mean() > 0.9)
    numbers = values.to_numpy(dtype=float)
    are_consecutive = np.ptp(numbers) < 2 * len(numbers) / share
    return bool(
        not (numbers % 1).any() and (are_consecutive or are_long_codes(numbers) or numbers.max() >= 1e8)
    )


def are_long_codes(numbers: NDArray[Any]) -> bool:
    """Whether whole numbers all have about the same length, of seven digits or more, and are not round."""
    return bool(1e6 <= numbers.min() > numbers.max() / 10 and (numbers % 10 == 0).mean() < 0.5)


def _agreement(codes: NDArray[Any], groups: NDArray[Any], is_ordered: bool) -> float:
    """How far rows that share a value share a group, beyond chance. `codes` of ordered values are their ranks."""
    known = np.flatnonzero((codes >= 0) & (groups >= 0))
    by_chance = np.square(np.bincount(groups[known]) / max(len(known), 1)).sum()
    order = known[np.argsort(codes[known], kind="stable")]
    shares_value, shares_group = np.diff(codes[order]) == 0, np.diff(groups[order]) == 0
    if shares_value.sum() < MIN_PEOPLE or by_chance >= 1:
        return 0.0

    def kappa(pairs: NDArray[np.bool_]) -> float:
        return float((shares_group[pairs].mean() - by_chance) / (1 - by_chance)) if pairs.any() else 1.0

    # Where the next value has the same group too, as an age has its band, the column is ordered and names no one.
    return 0.0 if is_ordered and kappa(~shares_value) >= MOSTLY_SAME_GROUP else kappa(shares_value)
