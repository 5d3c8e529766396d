"""What stands above and below a table's rows: titles, the header, a row of totals."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fairexp.errors import FairexpError, setting, warn

SAMPLE_LINES = 60
_NUMERAL = r"[^\pL]*\d[^\pL]*"
_TOTAL = r"(?i)\s*(?:(?:grand |sub)?totals?|sum|summe|gesamt|totale|totaal)\s*:?\s*"


def name_key(name: object) -> str:
    return " ".join(str(name).replace("_", " ").casefold().split())


def words_of(name: object) -> str:
    """A name as lower-case words, however they were joined."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)))).lower()


@dataclass(frozen=True)
class Header:
    """`row` counts from 1, and is set by `key`. `expected` are some names that the header should hold."""

    row: int | None = None
    expected: Sequence[str] = ()
    key: str = "data.header"

    def key_for(self, name: str) -> str:
        """Training and `predict` spell the keys of a file alike, but for `data.`."""
        return self.key.replace("header", name)

    def check_names(self, table: pd.DataFrame, path: Path) -> None:
        """Of two different columns with an expected name, nothing says which is meant."""
        keys = pd.Index(list(map(name_key, table.columns)))
        for key in set(keys[keys.duplicated()]) & set(map(name_key, self.expected)):
            first, *others = (table.iloc[:, place] for place in np.flatnonzero(keys == key))
            if any(other.name == first.name and not other.equals(first) for other in others):
                raise FairexpError(f"{path} has two different columns named {first.name!r}. Rename one.")

    def position(self, rows: list[list[str]], path: Path) -> int:
        if self.row is not None and (type(self.row) is not int or not 1 <= self.row <= len(rows)):
            raise FairexpError(
                f"{setting(self.key)} is the header's row, from 1 to {len(rows)}, not {self.row!r}."
            )
        position = _first_full_row(rows, path) if self.row is None else self.row - 1
        expected = set(map(name_key, self.expected))
        found = [len(expected & set(map(name_key, row))) for row in rows]
        if max(found) > found[position] and max(found) >= min(2, len(expected)):
            better = found.index(max(found)) + 1
            raise FairexpError(
                f"In {path}, the columns are named in row {better}, not in row {position + 1}. "
                f"Give {setting(self.key, better)}."
            )
        return position


def _first_full_row(rows: list[list[str]], path: Path) -> int:
    """The first row that is about as full as the table is wide. Titles and notes above it are not."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise FairexpError(f"{path} is empty.")
    widths = Counter(
        len(row) for row, count in zip(rows, filled, strict=True) if count >= min(2, max(filled))
    )
    width = max(widths, key=lambda each: (widths[each], each))
    # One name may be absent, as over an index column.
    enough = max(min(2, max(filled)), min(max(filled) - 1, 0.8 * max(filled)))
    position = next((at for at, row in enumerate(rows) if len(row) >= width and filled[at] >= enough), None)
    if position is None:
        raise FairexpError(f"{path} has no header that names its {width} columns.")
    return position


def distinct_names(header: Iterable[object]) -> list[str]:
    names: dict[str, None] = {}
    for position, cell in enumerate(header, start=1):
        name = str(cell).strip() or f"column {position}"
        if name in names:
            warn(f"Two columns are named {name!r}. The later one is read as '{name} ({position})'.")
            name = f"{name} ({position})"
        names[name] = None
    return list(names)


def is_row_of_units(table: pd.DataFrame) -> bool:
    """Whether the first row holds no number, yet has words of its own over most of the columns of numbers."""
    first = pd.Series(table.iloc[0].to_numpy(dtype=object)).fillna("").map(str).astype("str").str.strip()
    if len(table) < 4 or first.str.fullmatch(_NUMERAL).any():
        return False
    if first.str.fullmatch("-*").all():  # a dash says that a column has no unit
        return bool((first != "").any())
    rest = table.iloc[1:SAMPLE_LINES].astype(object).fillna("").map(str).astype("str")
    worded = numeric = 0
    for word, (_, cells) in zip(first, rest.items(), strict=True):
        if cells.str.fullmatch(_NUMERAL).sum() > max(2, 0.9 * (cells != "").sum()):
            numeric += 1
            worded += word.lower() not in ("", "?", "-", "na", "n/a", "nan", "null") and word not in set(
                cells
            )
    return worded >= max(2, numeric / 2)


def without_totals(table: pd.DataFrame, texts: pd.Series) -> pd.DataFrame:
    """A last row goes if it sums the others, or says so among its `texts` and is partly blank."""
    numbers = table.select_dtypes("number")
    last, above = numbers.iloc[-1], numbers.iloc[:-1]
    is_sum = np.isclose(last, above.sum(), rtol=1e-4) & (last.abs() > above.abs().max())
    is_named, is_sparse = texts.str.fullmatch(_TOTAL).any(), table.iloc[-1].isna().any()
    if len(table) < 4 or int(is_named) + int(is_sparse and (is_named or is_sum.any())) + is_sum.sum() < 2:
        return table
    warn("The last row holds totals, and is left out.")
    return table.iloc[:-1]
