"""Cells as text, and the columns of a parsed table.

A parsed column holds floats for numbers and dates, and text for categories. Numbers with words among them, such
as "Exempt", are a column of objects: floats and text side by side.
"""

import unicodedata
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from fairexp.errors import FairexpError, listing, warn
from fairexp.metrics.groups import as_text

FEW_VALUES = 10
MAX_WORDS = 5
# A value that fewer people share is someone's own. It is neither stored nor named in a warning.
MIN_PEOPLE_TO_NAME = 5


def codes_and_texts(column: pd.Series) -> tuple[NDArray[np.intp], list[str]]:
    """Each cell's place among the column's values, or -1, and those values as text. A category's may be unused."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, values = column.array.codes.astype(np.intp), column.dtype.categories
    else:
        try:
            codes, values = pd.factorize(column)
        except TypeError as error:
            raise FairexpError(
                f"Column {column.name!r} holds lists or records. Flatten it, or leave it out."
            ) from error
    return codes, values.tolist() if column.dtype == "str" else list(map(as_text, values))


def rows_by_value(codes: NDArray[np.intp], values: int, weights: Any = None) -> NDArray[Any]:
    return np.bincount(codes + 1, weights, values + 1)[1:]


def as_text_column(column: pd.Series) -> pd.Series:
    """Any column as text, with 1.0 spelt '1' and empty cells left empty."""
    if column.dtype == "str":
        return column
    codes, texts = codes_and_texts(column)
    return spread(pd.array(texts, dtype="str"), codes, column)


def level_key(text: str) -> str:
    """What two spellings of one category have in common: all but letter case, spacing and composed accents."""
    return " ".join(unicodedata.normalize("NFC", text).split()).lower()


def level_keys(text: pd.Series) -> pd.Series:
    codes, texts = codes_and_texts(text)
    return spread(pd.array(list(map(level_key, texts)), dtype="str"), codes, text)


def distinct_texts(column: pd.Series, missing: Collection[str]) -> tuple[NDArray[np.intp], list[str | None]]:
    """Each cell's place among the distinct values, and those values trimmed, with None for one that is `missing`."""
    codes, texts = codes_and_texts(column)
    markers = {"", *(marker.strip().lower() for marker in missing)}
    trimmed = (
        text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text for text in map(str.strip, texts)
    )
    is_used = rows_by_value(codes, len(texts)) > 0
    return codes, [
        text if used and text.lower() not in markers else None
        for text, used in zip(trimmed, is_used.tolist(), strict=True)
    ]


def spread(values: Any, codes: Any, like: pd.Series) -> pd.Series:
    """The column whose cells are `values` at `codes`, and empty at -1."""
    return pd.Series(values.take(codes, allow_fill=True), index=like.index, name=like.name, copy=False)


def holds_numbers(column: pd.Series) -> bool:
    """For a parsed column."""
    return bool(is_numeric_dtype(column) or column.dtype == object)


def numbers_and_words(column: pd.Series) -> tuple[pd.Series, pd.Series | None]:
    """A parsed column's numbers, and its words if it can hold any. Each has NaN where the other is filled."""
    if is_numeric_dtype(column):
        return column.astype(float), None
    is_word = np.array([isinstance(cell, str) for cell in column.to_numpy(dtype=object)], dtype=bool)
    cells = column.astype(object)
    return cells.mask(is_word).astype(float), cells.where(is_word).astype("str")


def as_measured(column: pd.Series) -> pd.Series:
    """For work that needs a parsed column to be numbers or levels. Words among numbers become blanks."""
    return numbers_and_words(column)[0] if column.dtype == object else column


def without_words(column: pd.Series) -> pd.Series:
    """The same, with a warning."""
    numbers = as_measured(column)
    if (strays := column.notna() & numbers.isna()).any():
        rows = column[strays].value_counts()
        common = rows.index[rows >= MIN_PEOPLE_TO_NAME]
        examples = f", such as {listing(common, 5)}" if len(common) else ""
        warn(
            f"Column {column.name!r} holds numbers, but {strays.sum():,} cells are words{examples}. They are "
            "read as empty."
        )
    return numbers
