"""Detect an id column that shows that people have several rows. Labels and column names are not used."""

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
SAME_GROUP = 0.97
MOSTLY_SAME_GROUP = 0.8


@dataclass(frozen=True)
class RepeatedId:
    """A column that may identify people. Unless `is_sure` is set, it could also hold amounts, branches or the like."""

    column: str
    people: int
    rows: int
    is_sure: bool


def repeated_id(columns: pd.DataFrame, groups: list[NDArray[Any]], share: float = 1.0) -> RepeatedId | None:
    """Return the column that most likely identifies people with several rows, or None.

    Such a column has many repeated values, and the rows that share a value share a group. `groups` has an array of
    shape (n_rows,) for each sensitive column, with -1 for an unknown group. The rows may be a sample that holds
    this `share` of a table, in which fewer repeats and fewer ids show.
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
        agreement = max(
            (_agreement(codes, group_codes, is_numeric_dtype(column)) for group_codes in groups), default=0.0
        )
        if agreement < MOSTLY_SAME_GROUP:
            continue
        is_an_id = _has_form_of_id(values, share)
        is_sure = agreement >= SAME_GROUP and len(values) >= MIN_SURE_PEOPLE
        # An amount, such as a salary, that repeats with its owner is not an id, but it shows that people repeat.
        if is_an_id or (is_sure and is_numeric_dtype(column)):
            suspects.append(RepeatedId(name, len(values), rows, is_sure and is_an_id))
    return max(suspects, key=lambda suspect: (suspect.is_sure, suspect.people), default=None)


def _has_form_of_id(values: pd.Index, share: float) -> bool:
    if not is_numeric_dtype(values):
        # A first name also keeps to one sex, so text must have a digit, an @ or a space to count as an id.
        return bool(as_text_column(pd.Series(values)).str.contains(r"\d|@| ").mean() > 0.9)
    numbers = values.to_numpy(dtype=float)
    are_consecutive = np.ptp(numbers) < 2 * len(numbers) / share
    return bool(
        not (numbers % 1).any() and (are_consecutive or are_long_codes(numbers) or numbers.max() >= 1e8)
    )


def are_long_codes(numbers: NDArray[Any]) -> bool:
    """Return whether whole numbers all have about the same length, of seven digits or more, and are not round."""
    return bool(1e6 <= numbers.min() > numbers.max() / 10 and (numbers % 10 == 0).mean() < 0.5)


def _agreement(codes: NDArray[Any], groups: NDArray[Any], is_ordered: bool) -> float:
    """Return Cohen's kappa for the groups of rows that share a value. The `codes` of ordered values are ranks."""
    known = np.flatnonzero((codes >= 0) & (groups >= 0))
    by_chance = np.square(np.bincount(groups[known]) / max(len(known), 1)).sum()
    order = known[np.argsort(codes[known], kind="stable")]
    shares_value = np.diff(codes[order]) == 0
    shares_group = np.diff(groups[order]) == 0
    if shares_value.sum() < MIN_PEOPLE or by_chance >= 1:
        return 0.0

    def kappa(pairs: NDArray[np.bool_]) -> float:
        return float((shares_group[pairs].mean() - by_chance) / (1 - by_chance)) if pairs.any() else 1.0

    # If neighbouring values share a group too, as ages share an age band, the column is a measure and not an id.
    return 0.0 if is_ordered and kappa(~shares_value) >= MOSTLY_SAME_GROUP else kappa(shares_value)
