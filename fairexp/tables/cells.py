"""Decide, column by column, whether cells are numbers or text, and give each value one spelling."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from fairexp.errors import FairexpError, listing, warn
from fairexp.metrics.groups import as_text

MISSING = ("", "?", "-", "na", "n/a", "#n/a", "nan", "null", "<na>")
MIN_SHARE_OF_NUMBERS = 0.9
FEW_VALUES = 10
MAX_WORDS = 5
SAMPLE_ROWS = 5000

# V57 and E888.1, or 0001F. 50K is an amount.
_LETTERED_CODE = r"[A-Za-z]{1,3}-?[0-9][0-9A-Za-z.]*|[0-9]+[A-JLN-Z][0-9A-Z]*"

_NUMBER = {
    ".": r"[-+]?(?:(?:[0-9]+|[1-9][0-9]{0,2}(?:,[0-9]{2,3})*,[0-9]{3})(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?",
    ",": r"[-+]?(?:(?:[0-9]+|[1-9][0-9]{0,2}(?:\.[0-9]{3})+)(?:,[0-9]*)?|,[0-9]+)(?:[eE][-+]?[0-9]+)?",
}


def tidy_columns(
    table: pd.DataFrame,
    untouched: set[str],
    categories: set[str],
    markers: Mapping[str, set[str]],
    keep_words: bool,
    decimal: str | None,
    separator: str,
    usual_decimal: str | None,
) -> None:
    """Turn each column into floats or tidy text, in place, so that only one column is ever held twice."""
    if decimal not in (None, ".", ","):
        raise FairexpError(f"decimal must be '.' or ',', not {decimal!r}.")
    undecided = []
    for name in list(table):
        if name in untouched:
            table[name] = as_text_column(table[name]).mask(table[name] == "")
        elif name in categories:
            table[name] = _tidy(as_text_column(table[name]), None, markers[name]).astype("category")
        elif is_numeric_dtype(table[name]) and not is_bool_dtype(table[name]):
            table[name] = _finite(table[name].astype(float))
        else:
            table[name] = as_text_column(table[name])
            undecided.append(name)

    mark = decimal or _decimal_mark(table[undecided], markers, separator, usual_decimal)
    for name in undecided:
        numbers = _plain_numbers(table[name]) if mark == "." and markers[name] == set(MISSING) else None
        table[name] = _tidy(table[name], mark, markers[name]) if numbers is None else numbers
        table[name] = table[name] if keep_words else without_words(table[name])

    # A code such as -999 may have been saved as a number, or spelt -999.0.
    for name in table.select_dtypes("number"):
        if own := markers[name] - set(MISSING):
            codes = parse_numbers(pd.Series(sorted(own), dtype="str")).dropna()
            table[name] = table[name].mask(table[name].isin(codes))


def as_text_column(column: pd.Series) -> pd.Series:
    """Any column as text, with 1.0 spelt '1' and empty cells left empty."""
    if column.dtype == "str":
        return column
    try:
        codes, levels = pd.factorize(column)
    except TypeError as error:
        raise FairexpError(f"Column {column.name!r} holds lists or records. Flatten or remove it.") from error
    texts = pd.array([as_text(level) for level in levels], dtype="str")
    return pd.Series(texts.take(codes, allow_fill=True), index=column.index, name=column.name)


def level_keys(text: pd.Series) -> pd.Series:
    """What two spellings of one category have in common: all but letter case, spacing and composed accents."""
    codes, levels = pd.factorize(text)
    keys = levels.str.normalize("NFC").str.replace("[\\s\u00a0]+", " ", regex=True).str.strip().str.lower()
    return pd.Series(keys.array.take(codes, allow_fill=True), index=text.index, name=text.name)


def parse_numbers(text: pd.Series, mark: str = ".") -> pd.Series:
    """Floats, with NaN for a cell that is not a number. Currency signs and digit grouping are understood."""
    if not text.str.fullmatch(r"[^A-DF-Za-df-z]+").any():  # most columns of text, and much the quicker test
        return pd.Series(np.nan, text.index, name=text.name)
    bare = _bare(text)
    bare = bare.where(bare.str.fullmatch(_NUMBER[mark]))
    digits = bare.str.replace("," if mark == "." else ".", "").str.replace(",", ".").str.removeprefix("+")
    numbers = digits.astype("float64[pyarrow]").astype(float)
    return _finite(numbers.where(~text.str.endswith("%"), numbers / 100))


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
    text, rows = pd.Series(levels), pd.Series(np.bincount(codes[codes >= 0], minlength=len(levels)))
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
        warn(
            f"Column {column.name!r} holds numbers, but {strays.sum():,} cells are not: "
            f"{listing(column[strays].unique(), 5)}. They are read as empty."
        )
    return numbers


def _bare(text: pd.Series) -> pd.Series:
    plain = (
        text.str.normalize("NFKC").str.replace("[$€£¥%'’]", "", regex=True).str.strip().str.replace("−", "-")
    )
    plain = plain.str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    is_spaced = plain.str.fullmatch(r"[-+]?\d{1,3}(?: \d{3})+(?:[.,]\d*)?")
    return plain.mask(is_spaced, plain.str.replace(" ", "")) if is_spaced.any() else plain


def _finite(numbers: pd.Series) -> pd.Series:
    if (infinite := np.isinf(numbers)).any():
        warn(f"Column {numbers.name!r} has {infinite.sum():,} infinite values. They are read as empty.")
    return numbers.mask(infinite)


def _decimal_mark(
    table: pd.DataFrame, markers: Mapping[str, set[str]], separator: str, usual: str | None
) -> str:
    """The file's decimal mark, from the numbers that can be read only one way."""
    evidence: dict[str, str] = {}
    doubt = ""
    for name, column in table.iloc[:: 1 + len(table) // SAMPLE_ROWS].items():
        text = pd.Series(column.dropna().str.strip().unique())
        cells = _bare(text[~text.str.lower().isin(markers[str(name)])])
        point, comma = (cells.str.fullmatch(_NUMBER[mark]) for mark in ".,")
        if not (point | comma).mean() >= MIN_SHARE_OF_NUMBERS:
            continue
        for mark, telling in ((".", point & ~comma), (",", comma & ~point)):
            if telling.any():
                evidence.setdefault(mark, f"{cells[telling].iloc[0]!r} in column {name!r}")
        # Between commas, 1.234 is a decimal: a file with decimal commas is seldom saved that way.
        either = cells[point & comma & cells.str.contains("," if separator in (",", "") else "[.,]")]
        if len(either):
            doubt = doubt or f"{either.iloc[0]!r} in column {name!r} could be thousands or decimals"
    if len(evidence) == 2:
        doubt = f"{evidence['.']} has a decimal point and {evidence[',']} a decimal comma"
    elif evidence and not (doubt and "," in evidence and separator == ","):  # "1,2" may be a list of codes
        return next(iter(evidence))
    elif usual or not doubt:
        return usual or "."
    raise FairexpError(
        f"The numbers are ambiguous: {doubt}. Give the decimal mark as decimal='.' or decimal=','."
    )


def _plain_numbers(text: pd.Series) -> pd.Series | None:
    """Most columns of a large file are plain numbers, which Arrow reads far faster than a pattern does."""
    try:
        numbers = pa.array(text.mask(text == "")).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return _finite(pd.Series(numbers.to_numpy(zero_copy_only=False), index=text.index, name=text.name))


def _tidy(text: pd.Series, mark: str | None, markers: set[str]) -> pd.Series:
    """Numbers if the column holds them, else one spelling for each level. With no `mark`, always levels."""
    codes, levels = pd.factorize(text)
    values = pd.Series(levels.str.strip().str.replace(r'^"(.*)"$', r"\1", regex=True), name=text.name)
    values = values.mask(values.str.lower().isin(markers))
    rows = pd.Series(np.bincount(codes[codes >= 0], minlength=len(values))).where(values.notna(), 0)
    tidied = None if mark is None else _mostly_numbers(values, rows, mark)
    if tidied is None:
        keys = level_keys(values)
        commonest = values[rows.sort_values(ascending=False, kind="stable").index].groupby(keys).first()
        tidied = keys.map(commonest).astype("str")
    return pd.Series(tidied.array.take(codes, allow_fill=True), index=text.index, name=text.name)


def _mostly_numbers(values: pd.Series, rows: pd.Series, mark: str) -> pd.Series | None:
    """With words among them the numbers stay text, but are spelt one way whatever the file's decimal mark."""
    numbers = parse_numbers(values, mark)
    if numbers.isna().equals(values.isna()):
        return numbers
    return as_text_column(numbers).fillna(values) if are_numbers(values, numbers, rows) else None
