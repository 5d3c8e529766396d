"""Turn a table into a matrix: one indicator per level, and numbers scaled to [0, 1]."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype
from scipy import sparse

from fairexp.errors import FairexpError, listing, warn
from fairexp.tables.cells import as_text_column, level_keys, parse_numbers
from fairexp.tables.reading import find_column

MAX_FEATURES = 200_000
MIN_DENSE_SHARE = 0.4
EMPTY_LEVEL = "(empty)"

Matrix = Any  # a float64 array, or a SciPy CSR array when most entries are zero


@dataclass(frozen=True)
class NumberColumn:
    """An empty cell gets the median, and an indicator of its own if the training rows had any."""

    name: str
    low: float
    span: float
    median: float
    has_empty: bool

    @property
    def feature_names(self) -> list[str]:
        return [self.name] + [f"{self.name}_{EMPTY_LEVEL}"] * self.has_empty

    def numbers(self, column: pd.Series) -> NDArray[np.float64]:
        if is_numeric_dtype(column):
            return column.to_numpy(dtype=float, na_value=np.nan)
        numbers = parse_numbers(as_text_column(column))
        if (strays := column.notna() & numbers.isna()).any():
            raise FairexpError(
                f"Column {self.name!r} should hold numbers, not {listing(column[strays].unique(), 5)}."
            )
        return numbers.to_numpy()


@dataclass(frozen=True)
class LevelColumn:
    """An empty cell is a level of its own. A level that training never saw sets no indicator."""

    name: str
    levels: list[str]

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}_{level}" for level in self.levels]

    def positions(self, column: pd.Series) -> NDArray[np.intp]:
        """Each cell's level: the one spelt the same or, failing that, the same but for case and spacing."""
        codes, values = pd.factorize(as_text_column(column).fillna(EMPTY_LEVEL))
        exact = pd.Index(self.levels).get_indexer(values)
        if (exact >= 0).all():
            return exact[codes]
        alike = {key: position for position, key in enumerate(level_keys(pd.Series(self.levels)))}
        loose = [alike.get(key, -1) for key in level_keys(pd.Series(values))]
        return np.where(exact >= 0, exact, loose)[codes]


@dataclass(frozen=True)
class TableEncoder:
    columns: list[NumberColumn | LevelColumn]

    @classmethod
    def fit(cls, table: pd.DataFrame, rows: NDArray[Any] | None = None, scale: bool = True) -> "TableEncoder":
        """Learn the encoding from the rows at positions `rows`, or from all of them."""
        encoder = cls(
            [_fit_column(table[name] if rows is None else table[name].iloc[rows], scale) for name in table]
        )
        if not encoder.columns:
            raise FairexpError("No column is left for the model to learn from.")
        if len(encoder.feature_names) > MAX_FEATURES:
            widest = max(encoder.columns, key=lambda column: len(column.feature_names))
            raise FairexpError(
                f"The table encodes to {len(encoder.feature_names):,} columns, and the limit is "
                f"{MAX_FEATURES:,}. The widest is {widest.name!r}: leave it out with data.drop."
            )
        return encoder

    @property
    def feature_names(self) -> list[str]:
        return [name for column in self.columns for name in column.feature_names]

    def describe(self) -> dict[str, str]:
        return {
            column.name: f"{len(column.levels):,} levels"
            if isinstance(column, LevelColumn)
            else "a number" + ", with empty cells" * column.has_empty
            for column in self.columns
        }

    def transform(
        self, table: pd.DataFrame, positions: NDArray[Any] | None = None, warn_of_new: bool = True
    ) -> Matrix:
        """Encode all rows, or those at `positions`. Columns are found by name, and others are ignored."""
        rows, width = len(table if positions is None else positions), len(self.feature_names)
        slots = sum(1 + (isinstance(column, NumberColumn) and column.has_empty) for column in self.columns)
        dense = slots >= MIN_DENSE_SHARE * width
        # Every row has the same number of slots, so the sparse form needs no sorting or counting.
        values = np.zeros((rows, width if dense else slots))
        places = np.zeros((0 if dense else rows, slots), dtype=np.int32)
        new = {}
        for slot, (name, place, value, unseen) in enumerate(self._slots(table, positions)):
            if dense:
                values[np.arange(rows) if np.ndim(place) else slice(None), place] = value
            else:
                values[:, slot], places[:, slot] = value, place
            if unseen:
                new[name] = unseen
        if new and warn_of_new:
            where = ", ".join(f"{count:,} in {name!r}" for name, count in new.items())
            warn(
                f"{sum(new.values()):,} cells hold a category, or a blank, that training never saw: {where}. "
                "A new category adds nothing to the score, and a blank number counts as the median."
            )
        if dense:
            return values
        starts = np.arange(0, rows * slots + 1, slots, dtype=np.int32 if rows * slots < 2**31 else np.int64)
        matrix = sparse.csr_array((values.ravel(), places.ravel(), starts), shape=(rows, width))
        matrix.eliminate_zeros()
        return matrix

    @property
    def native_names(self) -> list[str]:
        """The table's column behind each column of `native`."""
        return [column.name for column in self.columns]

    @property
    def native_categories(self) -> list[int]:
        """The positions in `native` that hold codes of levels."""
        return [place for place, column in enumerate(self.columns) if isinstance(column, LevelColumn)]

    @property
    def feature_sources(self) -> list[str]:
        """The table's column behind each column of `transform`."""
        return [column.name for column in self.columns for _ in column.feature_names]

    def native(self, table: pd.DataFrame, positions: NDArray[Any] | None = None) -> NDArray[np.float64]:
        """For trees: numbers as they are, a level as its code, and NaN for a blank number or a new level."""
        values = np.empty((len(table if positions is None else positions), len(self.columns)), order="F")
        for place, column in enumerate(self.columns):
            cells = table[find_column(table, column.name)].iloc[
                slice(None) if positions is None else positions
            ]
            if isinstance(column, LevelColumn):
                codes = column.positions(cells)
                values[:, place] = np.where(codes >= 0, codes, np.nan)
            else:
                values[:, place] = column.numbers(cells)
        return values

    def _slots(self, table: pd.DataFrame, rows: NDArray[Any] | None) -> Iterator[tuple[str, Any, Any, int]]:
        """Yield (column, feature index, value, unseen cells) for each entry that a row can have."""
        start = 0
        for column in self.columns:
            cells = table[find_column(table, column.name)].iloc[slice(None) if rows is None else rows]
            if isinstance(column, LevelColumn):
                positions = column.positions(cells)
                yield (
                    column.name,
                    start + np.maximum(positions, 0),
                    positions >= 0,
                    int((positions < 0).sum()),
                )
            else:
                numbers = column.numbers(cells)
                empty = np.isnan(numbers)
                scaled = (np.where(empty, column.median, numbers) - column.low) / column.span
                yield column.name, start, scaled, 0 if column.has_empty else int(empty.sum())
                if column.has_empty:
                    yield column.name, start + 1, empty, 0
            start += len(column.feature_names)

    def warn_of_other_scales(self, table: pd.DataFrame) -> None:
        """Numbers in another unit, or misread by a factor of 1,000, lie mostly outside the training range."""
        for column in self.columns:
            if isinstance(column, NumberColumn) and column.low <= column.median <= column.low + column.span:
                numbers = column.numbers(table[find_column(table, column.name)])
                outside = (numbers < column.low) | (numbers > column.low + column.span)
                if outside.mean() > 0.5:
                    warn(
                        f"In column {column.name!r}, {outside.sum():,} of {len(outside):,} numbers lie outside the "
                        f"training range of {column.low:g} to {column.low + column.span:g}. Check their unit."
                    )

    def to_json(self) -> list[dict[str, Any]]:
        return [asdict(column) for column in self.columns]

    @classmethod
    def from_json(cls, columns: list[dict[str, Any]]) -> "TableEncoder":
        return cls([LevelColumn(**each) if "levels" in each else NumberColumn(**each) for each in columns])


def _fit_column(column: pd.Series, scale: bool) -> NumberColumn | LevelColumn:
    name = str(column.name)
    if not is_numeric_dtype(column) or column.isna().all():
        levels = as_text_column(column).fillna(EMPTY_LEVEL).unique()
        return LevelColumn(name, sorted(levels, key=lambda level: (level.casefold(), level)))
    low, high = (float(column.min()), float(column.max())) if scale else (0.0, 1.0)
    return NumberColumn(name, low, high - low or 1.0, float(column.median()), bool(column.isna().any()))


def dense(matrix: Matrix) -> NDArray[Any]:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
