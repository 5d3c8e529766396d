"""Encode one column of a table as features: a scaled number, or one indicator for each level."""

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

# One stored entry of each row of the encoded matrix, as (position among the column's features, value, count of
# cells that training never saw). The position and the value are scalars or have the shape (n_rows,).
Slot = tuple[Any, Any, int]


@dataclass(frozen=True)
class NumberColumn:
    """A numeric column, encoded as (x - low) / span.

    An empty cell is imputed with the median. If training had empty cells, there is also a missing-value indicator.
    """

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
        is_word = column.notna() & numbers.isna()
        if is_word.any():
            raise FairexpError(
                f"Column {self.name!r} should hold numbers, not {listing(column[is_word].unique(), 5)}."
            )
        return numbers.to_numpy()

    def measures(self, column: pd.Series) -> Floats:
        """Return the real amounts in a column, with NaN for blanks, sentinels and words."""
        return self.numbers(column)

    def is_blank(self, column: pd.Series) -> NDArray[np.bool_]:
        return column.isna().to_numpy()

    def native(self, column: pd.Series) -> Floats:
        """Return the unscaled numbers, for trees.

        A blank stays NaN only if training had blanks, because trees that never saw NaN would treat it as 0.
        """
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
    """A categorical column, one-hot encoded.

    An empty cell is a separate level if training had empty cells, and otherwise counts as `usual`, the most
    frequent level. An unseen level counts as RARE_LEVEL. If there is no such level, all its indicators are 0.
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
        """Fit with row weights. If `people` gives each row's person, rare levels are pooled to protect privacy."""
        codes, texts = codes_and_texts(column)
        if people is not None:
            texts = [
                RARE_LEVEL if is_rare else text
                for text, is_rare in zip(texts, are_rare(codes, len(texts), people), strict=True)
            ]
        level_weights: dict[str, float] = {}
        for text, weight in zip([EMPTY_LEVEL, *texts], np.bincount(codes + 1, weights), strict=False):
            if weight:
                level_weights[text] = level_weights.get(text, 0.0) + float(weight)
        total = sum(level_weights.values())
        levels = sorted(level_weights, key=_in_order)
        usual = None
        if EMPTY_LEVEL not in level_weights:
            usual = max(levels, key=lambda level: round(level_weights[level] / total, 9))
        empty_share = round(level_weights.get(EMPTY_LEVEL, 0.0) / total, 9)
        return cls(str(column.name), levels, empty_share, usual)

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
        """Return each cell's index in `levels`, or -1 if the cell sets no indicator."""
        return self._filled(self._matches(column), column)

    def is_new(self, column: pd.Series) -> NDArray[np.bool_]:
        return self._matches(column) < 0

    def _filled(self, matches: NDArray[np.intp], column: pd.Series) -> NDArray[np.intp]:
        if (matches >= 0).all():
            return matches
        return np.where(matches >= 0, matches, np.where(column.isna(), self.blank_place, self.other_place))

    def _matches(self, column: pd.Series) -> NDArray[np.intp]:
        """Return each cell's index in `levels`, or -1. An exact match comes first, then one by `loose_key`."""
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


Column = NumberColumn | LevelColumn


def are_rare(codes: NDArray[np.intp], values: int, people: NDArray[Any]) -> NDArray[np.bool_]:
    """Return, for each of the `values` codes, whether fewer than MIN_PEOPLE_TO_NAME people have it."""
    if not (np.diff(people) > 0).all():
        # Some people have several rows, so keep one code for each distinct (person, code) pair.
        codes = pd.unique(people * (values + 1) + codes + 1) % (values + 1) - 1
    return rows_by_value(codes, values) < MIN_PEOPLE_TO_NAME


def _in_order(level: str) -> tuple[str, str]:
    return level.casefold(), level


def loose_key(text: str) -> str:
    """Do as `level_key` does, and drop a final '.0'. Many programs save 120 as 120.0 once a column has a blank."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", level_key(text))
