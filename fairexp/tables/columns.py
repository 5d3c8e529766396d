"""How one column of a table becomes features: as a scaled number, or as levels."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from fairexp.arrays import Floats
from fairexp.errors import FairexpError, listing
from fairexp.metrics.groups import as_text
from fairexp.tables.cells import MIN_PEOPLE_TO_NAME, as_text_column, level_keys
from fairexp.tables.numerals import parse_numbers

EMPTY_LEVEL = "(empty)"
RARE_LEVEL = "(rare)"

# An entry that each row has: its place among the column's features, its value, and how many cells are new.
Slot = tuple[Any, Any, int]


@dataclass(frozen=True)
class NumberColumn:
    """An empty cell gets the median, and an indicator of its own if the training rows had any."""

    name: str
    low: float
    span: float
    median: float
    has_empty: bool
    empty_share: float | None = field(default=None, kw_only=True)

    @property
    def feature_names(self) -> list[str]:
        return [self.name] + ([f"{self.name}_{EMPTY_LEVEL}"] if self.has_empty else [])

    @property
    def slot_count(self) -> int:
        return 1 + self.has_empty

    @property
    def usual_range(self) -> tuple[float, float]:
        return self.low, self.low + self.span

    def describe(self) -> str:
        return "a number" + (", with empty cells" if self.has_empty else "")

    def numbers(self, column: pd.Series) -> Floats:
        if is_numeric_dtype(column):
            return column.to_numpy(dtype=float, na_value=np.nan)
        numbers = parse_numbers(as_text_column(column))
        if (strays := column.notna() & numbers.isna()).any():
            raise self._not_numbers(column[strays])
        return numbers.to_numpy()

    def measures(self, column: pd.Series) -> Floats:
        """The numbers that are amounts, and NaN for the others."""
        return self.numbers(column)

    def native(self, column: pd.Series) -> Floats:
        """A blank stays one only if training had some: trees that never saw one would take it for 0."""
        numbers = self.numbers(column)
        return numbers if self.has_empty else np.where(np.isnan(numbers), self.median, numbers)

    def slots(self, column: pd.Series) -> Iterator[Slot]:
        numbers = self.numbers(column)
        empty = np.isnan(numbers)
        scaled = (np.where(empty, self.median, numbers) - self.low) / self.span
        yield 0, scaled, 0 if self.has_empty else int(empty.sum())
        if self.has_empty:
            yield 1, empty, 0

    def _not_numbers(self, cells: pd.Series) -> FairexpError:
        return FairexpError(f"Column {self.name!r} should hold numbers, not {listing(cells.unique(), 5)}.")


@dataclass(frozen=True)
class LevelColumn:
    """An empty cell is a level of its own or, if training had none, the `usual` level.

    A level that training never saw joins the rare ones. Where there were none, it sets no indicator.
    """

    name: str
    levels: list[str]
    empty_share: float | None = None
    usual: str | None = None

    slot_count = 1

    @classmethod
    def fit(cls, column: pd.Series, empty_share: float | None = None) -> "LevelColumn":
        levels = as_text_column(column).fillna(EMPTY_LEVEL).unique()
        return cls(str(column.name), sorted(levels, key=lambda level: (level.casefold(), level)), empty_share)

    @classmethod
    def fit_robustly(cls, column: pd.Series, weights: Floats, people: NDArray[Any] | None) -> "LevelColumn":
        """Given each row's person, levels that few people share are pooled, so that no one's own is stored."""
        empty_share = round(float(np.average(column.isna(), weights=weights)), 9)
        text = as_text_column(column)
        text = text if people is None else text.mask(is_someones_own(text, people), RARE_LEVEL)
        shares = pd.Series(weights / weights.sum()).groupby(text.array).sum().round(9)
        return replace(cls.fit(text, empty_share), usual=None if empty_share else shares.idxmax())

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}_{level}" for level in self.levels]

    @property
    def has_empty(self) -> bool:
        return EMPTY_LEVEL in self.levels

    def describe(self) -> str:
        return f"{len(self.levels):,} levels"

    @property
    def blank_place(self) -> int:
        return self._places.get(self.usual or EMPTY_LEVEL, -1)

    @property
    def other_place(self) -> int:
        return self._places.get(RARE_LEVEL, -1)

    def positions(self, column: pd.Series) -> NDArray[np.intp]:
        """Each cell's place among the levels, or -1."""
        return self._filled(self._matches(column), column)

    def is_new(self, column: pd.Series) -> NDArray[np.bool_]:
        return self._matches(column) < 0

    def _filled(self, matches: NDArray[np.intp], column: pd.Series) -> NDArray[np.intp]:
        if (matches >= 0).all():
            return matches
        return np.where(matches >= 0, matches, np.where(column.isna(), self.blank_place, self.other_place))

    def _matches(self, column: pd.Series) -> NDArray[np.intp]:
        """Each cell's level: the one spelt the same or, failing that, the same but for case and spacing."""
        codes, values = pd.factorize(column if column.dtype == "category" else as_text_column(column))
        texts = [
            each if isinstance(each, str) and each in self._places else as_text(each)
            for each in values.tolist()
        ]
        places = np.array([self._places.get(text, -1) for text in (*texts, EMPTY_LEVEL)])
        if len(absent := np.flatnonzero(places[:-1] < 0)):
            keys = _loose_keys(pd.Series([texts[place] for place in absent], dtype="str"))
            places[absent] = [self._loose_places.get(key, -1) for key in keys]
        return places[codes]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {level: place for place, level in enumerate(self.levels)}

    @cached_property
    def _loose_places(self) -> dict[str, int]:
        return {key: place for place, key in enumerate(_loose_keys(pd.Series(self.levels)))}

    def native(self, column: pd.Series) -> Floats:
        codes = self.positions(column)
        return np.where(codes >= 0, codes, np.nan)

    def slots(self, column: pd.Series) -> Iterator[Slot]:
        positions = self.positions(column)
        yield np.maximum(positions, 0), positions >= 0, int((positions < 0).sum())


def is_someones_own(text: pd.Series, people: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether each cell holds a value that too few people share."""
    codes, levels = pd.factorize(text)
    pairs = pd.unique(people * (len(levels) + 1) + codes + 1)
    return (np.bincount(pairs % (len(levels) + 1))[codes + 1] < MIN_PEOPLE_TO_NAME) & (codes >= 0)


def _loose_keys(text: pd.Series) -> pd.Series:
    """A program that holds codes as numbers saves 120 as 120.0 once one of them is blank."""
    return level_keys(text).str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)
