"""Helpers for the cells of a column, as text and once parsed.

A parsed column holds floats for numbers and dates, and text for categories. A numeric column with some words in it,
such as "Exempt", has the dtype object and holds floats and strings side by side.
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

FEW_VALUES = 10  # a column with no more distinct values than this may as well be categorical
MAX_WORDS = 5  # how many distinct words in a numeric column get an indicator
# A value that fewer people share could identify them, so it is neither stored nor named in a warning.
MIN_PEOPLE_TO_NAME = 5


def codes_and_texts(column: pd.Series) -> tuple[NDArray[np.intp], list[str]]:
    """Factorize a column: return each cell's code (-1 if empty), and the distinct values as text.

    For a categorical column the values are its categories, some of which may be unused.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.array.codes.astype(np.intp)
        values = column.dtype.categories
    else:
        try:
            codes, values = pd.factorize(column)
        except TypeError as error:
            raise FairexpError(
                f"Column {column.name!r} holds lists or records. Flatten it, or leave it out."
            ) from error
    return codes, values.tolist() if column.dtype == "str" else list(map(as_text, values))


def rows_by_value(codes: NDArray[np.intp], values: int, weights: Any = None) -> NDArray[Any]:
    """Count the rows, or sum their weights, for each code from 0 to `values` - 1. The code -1 is not counted."""
    return np.bincount(codes + 1, weights, values + 1)[1:]


def as_text_column(column: pd.Series) -> pd.Series:
    """Convert any column to text. The number 1.0 becomes '1', and empty cells stay empty."""
    if column.dtype == "str":
        return column
    codes, texts = codes_and_texts(column)
    return spread(pd.array(texts, dtype="str"), codes, column)


def level_key(text: str) -> str:
    """Normalise a category's letter case, spacing and accents (NFC), so that its spellings compare equal."""
    return " ".join(unicodedata.normalize("NFC", text).split()).lower()


def level_keys(text: pd.Series) -> pd.Series:
    codes, texts = codes_and_texts(text)
    return spread(pd.array(list(map(level_key, texts)), dtype="str"), codes, text)


def distinct_texts(column: pd.Series, missing: Collection[str]) -> tuple[NDArray[np.intp], list[str | None]]:
    """Return each cell's code, and the distinct values without surrounding spaces and quotes.

    A value that is unused, or is one of the `missing` markers, is replaced by None.
    """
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
    """Undo a factorization: return `values[codes]`, empty where a code is -1, with the index and name of `like`."""
    return pd.Series(values.take(codes, allow_fill=True), index=like.index, name=like.name, copy=False)


def holds_numbers(column: pd.Series) -> bool:
    """Return whether a parsed column is numeric, with or without some words among the numbers."""
    return bool(is_numeric_dtype(column) or column.dtype == object)


def numbers_and_words(column: pd.Series) -> tuple[pd.Series, pd.Series | None]:
    """Split a parsed column into its numbers and its words. Each is NaN where the other is filled.

    The words are None if the column has a numeric dtype.
    """
    if is_numeric_dtype(column):
        return column.astype(float), None
    is_word = np.array([isinstance(cell, str) for cell in column.to_numpy(dtype=object)], dtype=bool)
    cells = column.astype(object)
    return cells.mask(is_word).astype(float), cells.where(is_word).astype("str")


def as_measured(column: pd.Series) -> pd.Series:
    """Return a parsed column as purely numeric or purely categorical. Words among numbers become NaN."""
    return numbers_and_words(column)[0] if column.dtype == object else column


def without_words(column: pd.Series) -> pd.Series:
    """Do as `as_measured` does, and warn if any words became NaN."""
    numbers = as_measured(column)
    is_word = column.notna() & numbers.isna()
    if is_word.any():
        word_counts = column[is_word].value_counts()
        common = word_counts.index[word_counts >= MIN_PEOPLE_TO_NAME]
        examples = f", such as {listing(common, 5)}" if len(common) else ""
        warn(
            f"Column {column.name!r} holds numbers, but {is_word.sum():,} cells are words{examples}. They are "
            "read as empty."
        )
    return numbers
