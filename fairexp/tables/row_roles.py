"""The columns that say something of a row and are never features: its weight, person, time, split and so on."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from fairexp.errors import FairexpError, listing, setting, warn
from fairexp.metrics.groups import MAX_GROUPS, as_text
from fairexp.tables.cells import as_text_column
from fairexp.tables.dates import AS_NUMBERS, AmbiguousDatesError, packed_format, read_dates
from fairexp.tables.numerals import parse_numbers
from fairexp.tables.reading import find_column, find_columns, name_key
from fairexp.tables.splits import TEST, TRAIN, VAL

NO_PERSON = "none"
# Probabilities saved with two decimals are each off by up to this much.
ROUNDING = 0.005

_PARTS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), VAL),
    **dict.fromkeys(("test", "testing"), TEST),
}
_PURPOSES = {
    "weight": "it gives the weights",
    "person": "it says who a row is about",
    "time": "it orders the rows in time",
    "split": "it gives the splits",
    "offset": "it gives the scores to correct",
    "membership": "it gives the probability of a group",
}


@dataclass(frozen=True)
class RowColumns:
    """The names that the user gave, each under its key. `person` may also be the word none."""

    weight: str | None = None
    person: str | None = None
    time: str | None = None
    split: str | None = None
    membership: list[str] = field(default_factory=list)
    offset: str | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "RowColumns":
        single = (options.get(key) for key in ("weight", "person", "time", "split", "offset"))
        weight, person, time, split, offset = (None if name is None else str(name) for name in single)
        return cls(weight, person, time, split, as_names(options.get("membership")), offset)

    def found_in(self, table: pd.DataFrame) -> dict[str, list[str]]:
        """The table's own spellings by key, for the keys that name columns."""
        found = {}
        for key in _PURPOSES:
            names = as_names(getattr(self, key))
            if names and not (key == "person" and self._waives_person(table)):
                found[key] = columns_named(table, f"data.{key}", names)
        return found

    def purposes(self, table: pd.DataFrame) -> dict[str, str]:
        """Why each of these columns is no feature."""
        return {name: _PURPOSES[key] for key, names in self.found_in(table).items() for name in names}

    def _waives_person(self, table: pd.DataFrame) -> bool:
        return name_key(str(self.person)) == NO_PERSON and NO_PERSON not in map(name_key, table)


def as_names(given: object) -> list[str]:
    """A key's one name, or its several, as a list."""
    if given is None:
        return []
    return [str(name) for name in given] if isinstance(given, list | tuple | Mapping) else [str(given)]


def columns_named(table: pd.DataFrame, key: str, given: object) -> list[str]:
    """The table's own spellings of the columns that a key names."""
    try:
        return find_columns(table, as_names(given))
    except FairexpError as error:
        raise FairexpError(f"Check {setting(key)}. {error}") from error


def read_weights(column: pd.Series) -> NDArray[np.float64]:
    weights = _numbers(column, "data.weight")
    _refuse(column, np.isnan(weights), "data.weight", "no weight", "Give 0 to a row that should not count.")
    _refuse(column, weights < 0, "data.weight", "a negative weight", "Weights are 0 or above.")
    if not weights.any():
        raise FairexpError(f"Every weight in column {column.name!r} is 0. Check {setting('data.weight')}.")
    return weights


def read_offsets(column: pd.Series) -> NDArray[np.float64]:
    offsets = _numbers(column, "data.offset")
    _refuse(column, ~np.isfinite(offsets), "data.offset", "no score", "Fill them in, or remove them.")
    return offsets


def read_people(column: pd.Series) -> NDArray[np.int64]:
    """People numbered from 0, in the order of their first rows."""
    people, known = pd.factorize(column)
    if len(known) < 2:
        raise FairexpError(
            f"Column {column.name!r} names fewer than two people. Check {setting('data.person')}."
        )
    if nameless := int((people < 0).sum()):
        warn(f"{nameless:,} rows have no {column.name!r}. Each counts as a person of its own.")
        people[people < 0] = len(known) + np.arange(nameless)
    return pd.factorize(people)[0].astype(np.int64)


def read_times(column: pd.Series, dates: Mapping[str, str | None]) -> NDArray[np.float64]:
    """Dates as days, also where they are written as digits alone. Other numbers are taken as they are."""
    _refuse(column, column.isna().to_numpy(), "data.time", "no time", "Fill them in, or remove them.")
    given = dates.get(str(column.name))
    if given is None and not is_numeric_dtype(column):
        numbers = parse_numbers(as_text_column(column))
        column = numbers if numbers.notna().all() else column
    if given is None and is_numeric_dtype(column):
        with _naming_keys(column, "data.time"):
            given = packed_format(column)
    return read_date_column(column, given, "data.time")[0]


def read_date_column(column: pd.Series, written_as: str | None, key: str) -> tuple[NDArray[np.float64], str]:
    """`read_dates`, with errors that name the keys. A format that is given is obeyed."""
    if written_as == AS_NUMBERS:
        return _numbers(column, key), AS_NUMBERS
    with _naming_keys(column, key):
        return read_dates(column, written_as, insists=True)


@contextmanager
def _naming_keys(column: pd.Series, key: str) -> Iterator[None]:
    try:
        yield
    except AmbiguousDatesError as error:
        example = setting("data.dates", {column.name: error.formats[0]})
        raise FairexpError(f"{error} Say which: {example}.") from error
    except FairexpError as error:
        raise FairexpError(
            f"{error} Check {setting(key)}. {setting('data.dates')} takes a format by column, and "
            f"{setting('data.missing')} the words for no date."
        ) from error


def read_partition(column: pd.Series) -> NDArray[np.int64]:
    parts = as_text_column(column).str.lower().map(_PARTS)
    if parts.isna().any():
        raise FairexpError(
            f"Column {column.name!r} ({setting('data.split')}) must say train, val or test in every row, not "
            f"{listing(as_text_column(column)[parts.isna()].fillna('').unique(), 5)}."
        )
    if not (parts == TRAIN).any():
        raise FairexpError(f"No row of column {column.name!r} ({setting('data.split')}) says train.")
    return parts.to_numpy(dtype=np.int64)


def read_membership(columns: pd.DataFrame) -> tuple[tuple[str, ...], NDArray[np.float64]]:
    """The groups' names, and each row's probabilities. A blank row is of unknown group, and all zeros."""
    names = tuple(map(str, columns))
    if len(names) > MAX_GROUPS:
        raise FairexpError(
            f"{setting('data.membership')} names {len(names):,} groups, and the limit is {MAX_GROUPS}."
        )
    shares = np.column_stack([_numbers(columns[name], "data.membership") for name in columns])
    for name, outside in zip(names, ((shares < -1e-9) | (shares > 1 + 1e-9)).T, strict=True):
        _refuse(
            columns[name], outside, "data.membership", "a number outside 0 to 1", "Divide percentages by 100."
        )
    if len(names) == 1:
        names, shares = (names[0], f"not {names[0]}"), np.hstack([shares, 1 - shares])
    shares = np.nan_to_num(shares).clip(0, 1)
    sums = shares.sum(axis=1)
    if (off := (sums > 0) & (abs(sums - 1) > ROUNDING * len(names) + 1e-9)).any():
        raise FairexpError(
            f"The columns of {setting('data.membership')} must sum to 1, but in {off.sum():,} rows they do not: "
            f"row {columns.index[off][0] + 1:,} sums to {sums[off][0]:.4g}. Name a column for every group."
        )
    shares /= np.where(sums > 0, sums, 1)[:, None]
    # Each group's rate is estimated by regression on these columns.
    if np.linalg.matrix_rank(shares.T @ shares, hermitian=True) < len(names):
        raise FairexpError(
            f"The probabilities in {setting('data.membership')} cannot tell {listing(names)} apart: a column "
            "is empty, the same in every row, or follows from the others."
        )
    return names, shares


def date_formats(table: pd.DataFrame, dates: object) -> dict[str, str | None]:
    """The columns that data.dates names, each with its format if one is given."""
    given = dates if isinstance(dates, Mapping) else dict.fromkeys(as_names(dates))
    return {find_column(table, str(name)): each and as_text(each) for name, each in given.items()}


def _numbers(column: pd.Series, key: str) -> NDArray[np.float64]:
    numbers = column if is_numeric_dtype(column) else parse_numbers(as_text_column(column))
    if (words := column.notna() & numbers.isna()).any():
        raise FairexpError(
            f"Column {column.name!r} ({setting(key)}) must hold numbers, not {listing(column[words].unique(), 3)}."
        )
    return numbers.to_numpy(dtype=float, na_value=np.nan, copy=True)


def _refuse(column: pd.Series, faulty: NDArray[np.bool_], key: str, fault: str, remedy: str) -> None:
    if faulty.any():
        raise FairexpError(
            f"Column {column.name!r} ({setting(key)}) has {fault} in {faulty.sum():,} of its rows, first in row "
            f"{column.index[faulty][0] + 1:,}. {remedy}"
        )
