"""How one column of a table becomes features: as a scaled number, or as levels."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from fairexp.arrays import Floats
from fairexp.errors import FairexpError, listing
from fairexp.tables.cells import MIN_PEOPLE_TO_NAME, as_text_column, codes_and_texts, level_key, rows_by_value
from fairexp.tables.numerals import face_values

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
        numbers = face_values(as_text_column(column), ".")
        if (strays := column.notna() & numbers.isna()).any():
            raise FairexpError(
                f"Column {self.name!r} should hold numbers, not {listing(column[strays].unique(), 5)}."
            )
        return numbers.to_numpy()

    def measures(self, column: pd.Series) -> Floats:
        """The numbers that are amounts, and NaN for the others."""
        return self.numbers(column)

    def is_blank(self, column: pd.Series) -> NDArray[np.bool_]:
        return column.isna().to_numpy()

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
    def fit(cls, column: pd.Series) -> "LevelColumn":
        levels = as_text_column(column).fillna(EMPTY_LEVEL).unique()
        return cls(str(column.name), sorted(levels, key=_in_order))

    @classmethod
    def fit_robustly(cls, column: pd.Series, weights: Floats, people: NDArray[Any] | None) -> "LevelColumn":
        """Given each row's person, levels that few people share are pooled, so that no one's own is stored."""
        codes, texts = codes_and_texts(column)
        if people is not None:
            texts = [
                RARE_LEVEL if is_rare else text
                for text, is_rare in zip(texts, are_rare(codes, len(texts), people), strict=True)
            ]
        shares: dict[str, float] = {}
        for text, weight in zip([EMPTY_LEVEL, *texts], np.bincount(codes + 1, weights), strict=False):
            if weight:
                shares[text] = shares.get(text, 0.0) + float(weight)
        total, levels = sum(shares.values()), sorted(shares, key=_in_order)
        usual = (
            None if EMPTY_LEVEL in shares else max(levels, key=lambda level: round(shares[level] / total, 9))
        )
        return cls(str(column.name), levels, round(shares.get(EMPTY_LEVEL, 0.0) / total, 9), usual)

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
        codes, texts = codes_and_texts(column)
        places = [
            self._places[text] if text in self._places else self._loose_places.get(loose_key(text), -1)
            for text in texts
        ]
        return np.array([*places, self._places.get(EMPTY_LEVEL, -1)])[codes]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {level: place for place, level in enumerate(self.levels)}

    @cached_property
    def _loose_places(self) -> dict[str, int]:
        return {loose_key(level): place for place, level in enumerate(self.levels)}

    def native(self, column: pd.Series) -> Floats:
        codes = self.positions(column)
        return np.where(codes >= 0, codes, np.nan)

    def slots(self, column: pd.Series) -> Iterator[Slot]:
        positions = self.positions(column)
        yield np.maximum(positions, 0), positions >= 0, int((positions < 0).sum())


def are_rare(codes: NDArray[np.intp], values: int, people: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether each value is shared by so few people that it is their own."""
    if not (np.diff(people) > 0).all():
        codes = pd.unique(people * (values + 1) + codes + 1) % (values + 1) - 1
    return rows_by_value(codes, values) < MIN_PEOPLE_TO_NAME


def _in_order(level: str) -> tuple[str, str]:
    return level.casefold(), level


def loose_key(text: str) -> str:
    """A program that holds codes as numbers saves 120 as 120.0 once one of them is blank."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", level_key(text))
