"""Decide, column by column, whether cells are numbers or text, and give each value one spelling."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from fairexp.errors import FairexpError, has_setting, listing, setting, warn
from fairexp.metrics.groups import as_text
from fairexp.tables.group_names import NAME_OR_BLANK, markers_of_groups
from fairexp.tables.headers import name_key
from fairexp.tables.numerals import (
    MIN_SHARE_OF_NUMBERS,
    decimal_mark,
    face_values,
    finite,
    parse_numbers,
    plain_numbers,
    without_unit_words,
)
from fairexp.tables.units import MIXED, has_one_unit, in_one_unit, note_units

MISSING = ("", "?", "-", "na", "n/a", "#n/a", "nan", "null", "<na>")
FEW_VALUES = 10
MAX_WORDS = 5
# A value that fewer people share is someone's own. It is neither stored nor named in a warning.
MIN_PEOPLE_TO_NAME = 5

# V57 and E888.1, or 0001F. 50K is an amount.
_LETTERED_CODE = r"[A-Za-z]{1,3}-?[0-9][0-9A-Za-z.]*|[0-9]+[A-JLN-Z][0-9A-Z]*"

Missing = Sequence[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Tidying:
    """How cells are to be read. Columns are named in any letter case, and need not be there.

    Those in `as_written`, such as paths and prose, keep their text untouched. `categories` are tidied, but never
    become numbers, and `amounts` are numbers however few they are. In `groups` NA may be a name, and in `with_na`
    it is known to be one. Nothing in an
    `unused` column is an error. If `lenient`, all but the `amounts` are unused, and a mix of units is only noted.
    `keep_words` leaves a column of numbers with words among them as text, where the words would be blanked.
    `usual_decimal` is the decimal mark to assume if the table itself does not show which it uses.
    """

    decimal: str | None = None
    usual_decimal: str | None = None
    decimal_key: str = "data.decimal"
    separator: str = ""
    missing: Missing = MISSING
    as_written: Collection[str] = ()
    categories: Collection[str] = ()
    amounts: Collection[str] = ()
    groups: Collection[str] = ()
    with_na: Collection[str] = ()
    unused: Collection[str] = ()
    keep_words: bool = False
    lenient: bool = False

    def apply(self, table: pd.DataFrame) -> None:
        """Turn each column into floats or tidy text, in place, so that only one column is ever held twice."""
        if self.decimal not in (None, ".", ","):
            raise FairexpError(f"{setting(self.decimal_key)} must be '.' or ',', not {self.decimal!r}.")
        untouched, amounts, unused = (
            _among(table, each) for each in (self.as_written, self.amounts, self.unused)
        )
        unused = set(table) - amounts if self.lenient else unused
        categories = _among(table, self.categories)
        markers, typed, units = self.markers(table), dict[str, Any](), dict[str, str]()
        for name in list(table):
            column = table[name]
            if name in untouched:
                table[name] = as_text_column(column).mask(column == "")
            elif name in categories or (column.dtype == "category" and name not in amounts):
                table[name] = _as_levels(column, markers[name])
            elif is_numeric_dtype(column) and not is_bool_dtype(column):
                if column.dtype != np.float64 or np.isinf(column.to_numpy()).any():
                    numbers = finite(column.astype(float))
                    table[name] = numbers if name in amounts else _exact(column, numbers)
            else:
                typed[name] = _typed_numbers(column)
                table[name] = as_text_column(
                    column if typed[name] is None else column.mask(typed[name].notna())
                )

        mark = self.decimal or (self._decimal_mark(table[list(typed)], markers, unused) if typed else ".")
        for name, exact in typed.items():
            text = table[name]
            if exact is not None:  # spelt with this mark and no grouping, a typed number reads back as it was
                text = text.fillna(as_text_column(exact).str.replace(".", mark))
            try:
                column, unit = _tidy(text, mark, markers[name], name in amounts)
            except FairexpError:
                if name not in unused and not self.lenient:
                    raise
                column, unit = _as_levels(text, markers[name]).astype("str"), MIXED
            table[name] = column if self.keep_words else without_words(column)
            units |= {name: unit} if unit else {}

        # A code such as -999 may have been saved as a number, or spelt -999.0.
        for name in table:
            if (own := markers[name] - set(MISSING)) and is_numeric_dtype(table[name]):
                codes = parse_numbers(pd.Series(sorted(own), dtype="str")).dropna()
                table[name] = table[name].mask(table[name].isin(codes))
        note_units(table, units)

    def _decimal_mark(self, texts: pd.DataFrame, markers: Mapping[str, set[str]], unused: set[str]) -> str:
        """An unused column may settle the mark, but cannot put it in doubt."""
        with suppress(FairexpError):
            return decimal_mark(texts, markers, self.separator, self.usual_decimal)
        used = texts[[name for name in texts if name not in unused]]
        try:
            return decimal_mark(used, markers, self.separator, self.usual_decimal)
        except FairexpError as error:
            key = self.decimal_key
            mend = (
                f"Give the decimal mark, '.' or ',', as {setting(key)}"
                if has_setting(key)
                else "Parse them first"
            )
            raise FairexpError(f"{error} {mend}.") from None

    def markers(self, table: pd.DataFrame) -> dict[str, set[str]]:
        """Each column's spellings of a blank. A list takes the place of the usual ones; a column's own add to them."""
        if not isinstance(self.missing, Mapping) and tuple(self.missing) != MISSING:
            return {name: _marker_set(self.missing) for name in table}
        given = self.missing if isinstance(self.missing, Mapping) else {}
        own = {name_key(name): _marker_set(each) for name, each in given.items()}
        markers = {name: set(MISSING) | own.get(name_key(name), set()) for name in table}
        groups, settled = _among(table, self.groups), _among(table, self.with_na)
        markers |= {name: markers[name] - {NAME_OR_BLANK} for name in settled}
        for name in sorted(groups - settled):
            if not is_numeric_dtype(table[name]) and NAME_OR_BLANK not in own.get(name_key(name), ()):
                text = as_text_column(table[name])
                if (text.str.strip().str.lower() == NAME_OR_BLANK).any():
                    others = (table[other] for other in table if other not in groups)
                    elsewhere = any(each.isin(["NA"]).any() for each in others if not is_numeric_dtype(each))
                    markers[name] = markers_of_groups(text, markers[name], elsewhere)
        return markers


def codes_and_texts(column: pd.Series) -> tuple[NDArray[np.intp], list[str]]:
    """Each cell's place among the column's values, or -1, and those values as text. A category's may be unused."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, values = column.array.codes.astype(np.intp), column.dtype.categories
    else:
        try:
            codes, values = pd.factorize(column)
        except TypeError as error:
            raise FairexpError(
                f"Column {column.name!r} holds lists or records. Flatten or remove it."
            ) from error
    return codes, values.tolist() if column.dtype == "str" else list(map(as_text, values))


def rows_by_value(codes: NDArray[np.intp], values: int, weights: Any = None) -> NDArray[Any]:
    return np.bincount(codes + 1, weights, values + 1)[1:]


def as_text_column(column: pd.Series) -> pd.Series:
    """Any column as text, with 1.0 spelt '1' and empty cells left empty."""
    if column.dtype == "str":
        return column
    codes, texts = codes_and_texts(column)
    return _spread(pd.array(texts, dtype="str"), codes, column)


def level_key(text: str) -> str:
    """What two spellings of one category have in common: all but letter case, spacing and composed accents."""
    return " ".join(unicodedata.normalize("NFC", text).split()).lower()


def level_keys(text: pd.Series) -> pd.Series:
    codes, texts = codes_and_texts(text)
    return _spread(pd.array(list(map(level_key, texts)), dtype="str"), codes, text)


def numbers_and_words(column: pd.Series) -> tuple[pd.Series, pd.Series]:
    """A column's numbers, and as text the cells that are none. Each has NaN where the other is filled."""
    text = as_text_column(column)
    codes, levels = pd.factorize(text)
    numbers = np.append(parse_numbers(pd.Series(levels, name=column.name)), np.nan)[codes]
    return pd.Series(numbers, column.index, name=column.name), text.where(np.isnan(numbers))


def are_numbers(values: pd.Series, numbers: pd.Series, rows: pd.Series) -> bool:
    """Whether distinct `values`, each in so many `rows`, are amounts, though some do not parse as `numbers`.

    Words among many different numbers are slips or remarks. Among a few (1, 2, X) they are levels, and
    beside lettered codes (250.83, V57) the numbers are codes too.
    """
    strays = values.notna() & numbers.isna()
    if not strays.any():
        return True
    if numbers.nunique() <= FEW_VALUES:
        return False
    lettered = strays & values.str.fullmatch(_LETTERED_CODE)
    if rows[lettered].sum() >= 0.01 * rows.sum() or lettered.sum() > max(2, 0.01 * len(values)):
        return False
    few_words = level_keys(values[strays]).nunique() <= MAX_WORDS
    return bool(few_words or rows[~strays].sum() >= MIN_SHARE_OF_NUMBERS * rows.sum())


def amounts_in(column: pd.Series) -> pd.Series | None:
    """The numbers of a column of text that is numbers with words among them, such as 'Exempt'."""
    if column.dtype != "str":
        return None
    codes, levels = pd.factorize(column)
    if len(levels) <= FEW_VALUES and not any(map(str.isdigit, "".join(levels))):
        return None
    text, rows = pd.Series(levels), pd.Series(rows_by_value(codes, len(levels)))
    numbers = parse_numbers(text)
    if numbers.isna().all() or not are_numbers(text, numbers, rows):
        return None
    return pd.Series(np.append(numbers, np.nan)[codes], column.index, name=column.name)


def as_measured(column: pd.Series) -> pd.Series:
    """For work that needs a column to be numbers or levels. Words among numbers become blanks."""
    return column if (numbers := amounts_in(column)) is None else numbers


def without_words(column: pd.Series) -> pd.Series:
    """The same, with a warning."""
    if (strays := column.notna() & (numbers := as_measured(column)).isna()).any():
        rows = column[strays].value_counts()
        common = rows.index[rows >= MIN_PEOPLE_TO_NAME]
        examples = f", such as {listing(common, 5)}" if len(common) else ""
        warn(
            f"Column {column.name!r} holds numbers, but {strays.sum():,} cells are words{examples}. They are "
            "read as empty."
        )
    return numbers


def _among(table: pd.DataFrame, names: Collection[str]) -> set[str]:
    keys = set(map(name_key, names))
    return {column for column in table if name_key(column) in keys} if keys else set()


def _marker_set(given: Any) -> set[str]:
    return {"", *(as_text(each).lower() for each in (given if isinstance(given, list | tuple) else [given]))}


def _typed_numbers(column: pd.Series) -> pd.Series | None:
    """The cells of a mixed column that their file holds as numbers. No decimal mark applies to those."""
    if column.dtype != object:
        return None
    is_typed = np.array([isinstance(cell, float | np.floating | Decimal) for cell in column.to_numpy()], bool)
    return column.where(is_typed) if is_typed.any() else None


def _exact(written: pd.Series, numbers: pd.Series) -> pd.Series:
    """Whole numbers that floats cannot tell apart are ids, and are kept as they are written."""
    if (large := numbers.abs() >= 2**53).any() and written[large].nunique() > numbers[large].nunique():
        return as_text_column(written).where(numbers.notna()).astype("category")
    return numbers


def _tidy(text: pd.Series, mark: str, markers: set[str], is_amount: bool) -> tuple[pd.Series, str]:
    """Numbers and their unit if the column holds them, else one spelling for each level.

    With words among them the numbers stay text, but are spelt one way whatever the file's mark and unit.
    """
    if mark == "." and markers == set(MISSING) and (plain := plain_numbers(text)) is not None:
        return plain if is_amount else _exact(text, plain), ""
    codes, texts, rows = _distinct(text, markers)
    values = pd.Series(texts, dtype="str", name=text.name)
    if not values.str.contains(r"\pN").any() and values.notna().any() and not is_amount:
        return _spread(pd.array(_one_spelling(texts, rows), dtype="str"), codes, text), ""
    faces = face_values(values, mark)
    if (faces.isna() & values.notna()).any():
        # A few values such as 36 months and 60 months serve as well as levels, and so do 5 months and 3 years.
        worded = face_values(without_unit_words(values), mark)
        if is_amount or (worded.nunique() > FEW_VALUES and has_one_unit(values[worded.notna()])):
            faces = worded
    if not (is_amount or are_numbers(values, faces, pd.Series(rows))):
        return _spread(pd.array(_one_spelling(texts, rows), dtype="str"), codes, text), ""
    numbers, unit = in_one_unit(values, faces)
    if numbers.isna().equals(values.isna()):
        spread = _spread(numbers.array, codes, text)
        return spread if is_amount else _exact(text, spread), unit
    return _spread(as_text_column(numbers).fillna(values).array, codes, text), unit


def _as_levels(column: pd.Series, markers: set[str]) -> pd.Series:
    codes, texts, rows = _distinct(column, markers)
    return _spread(pd.Categorical(pd.array(_one_spelling(texts, rows), dtype="str")), codes, column)


def _distinct(column: pd.Series, markers: set[str]) -> tuple[Any, list[str | None], NDArray[np.intp]]:
    """Each cell's place among the distinct values, those values with None for a marker, and their numbers of rows."""
    codes, texts = codes_and_texts(column)
    rows = rows_by_value(codes, len(texts))
    bare = (
        each[1:-1] if len(each) > 1 and each[0] == each[-1] == '"' else each for each in map(str.strip, texts)
    )
    values = [
        None if each.lower() in markers or not used else each
        for each, used in zip(bare, rows.tolist(), strict=True)
    ]
    return codes, values, rows * np.array([each is not None for each in values], dtype=bool)


def _one_spelling(values: list[str | None], rows: NDArray[np.intp]) -> list[str | None]:
    """The commonest, and among equals the first in order, so that the order of the rows does not matter."""
    keys = [each if each is None else level_key(each) for each in values]
    best: dict[str | None, tuple[int, str]] = {}
    for key, count, value in zip(keys, rows.tolist(), values, strict=True):
        if value is not None and (key not in best or (-count, value) < best[key]):
            best[key] = (-count, value)
    return [None if key is None else best[key][1] for key in keys]


def _spread(values: Any, codes: Any, like: pd.Series) -> pd.Series:
    return pd.Series(values.take(codes, allow_fill=True), index=like.index, name=like.name, copy=False)
