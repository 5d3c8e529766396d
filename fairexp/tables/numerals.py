"""Numbers as people write them: decimal marks, grouped digits, and signs or words for their unit."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from fairexp.errors import FairexpError, warn

MIN_SHARE_OF_NUMBERS = 0.9
SAMPLE_ROWS = 5000

# The units that scale a number. 45% is 0.45, as a workbook stores it.
DIVISORS = {"%": 100.0, "‰": 1000.0, "k": 0.001}

# What exports write for "unknown" among numbers.
_NINES = [10.0**digits - 1 for digits in range(2, 11)]
SENTINELS = sorted(
    [-1.0, -7.0, -8.0, -9.0, -98.0, -998.0, 997.0, 998.0, *_NINES, *(-each for each in _NINES)]
)

_NUMBER = {
    ".": r"[-+]?(?:(?:[0-9]+|[1-9][0-9]{0,2}(?:,[0-9]{2,3})*,[0-9]{3})(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?",
    ",": r"[-+]?(?:(?:[0-9]+|[1-9][0-9]{0,2}(?:\.[0-9]{3})+)(?:,[0-9]*)?|,[0-9]+)(?:[eE][-+]?[0-9]+)?",
}
_SIGNS = "$€£¥₹%‰"
_CURRENCIES = "usd|eur|gbp|jpy|inr|chf|cad|aud|sek|nok|dkk|pln|cny|brl"
_MEASURES = (
    "k|m|bn|pct|percent|bps?|kg|lbs?|mm|cm|km|ft|miles?|years?|yrs?|months?|weeks?|days?|hours?|hrs?|min"
)
_WITH_A_WORD = rf"(?:{_CURRENCIES}) ?[^a-z]*[0-9][^a-z]*|[^a-z]*[0-9][^a-z]*(?:{_CURRENCIES}|{_MEASURES})"
_SYNONYMS = {"usd": "$", "eur": "€", "gbp": "£", "jpy": "¥", "inr": "₹", "pct": "%", "percent": "%"}
_SYNONYMS |= {"yr": "year", "hr": "hour"}


def parse_numbers(text: pd.Series, mark: str = ".") -> pd.Series:
    """Floats, with NaN for a cell that is not a number. Currency signs and digit grouping are understood."""
    numbers = face_values(text, mark)
    return numbers.mask(text.str.contains("%", regex=False), numbers / DIVISORS["%"])


def face_values(text: pd.Series, mark: str) -> pd.Series:
    """The same, with the sign of a unit ignored: 45 for 45%."""
    if not text.str.fullmatch(r"[^A-DF-Za-df-z]+").any():  # most columns of text, and much the quicker test
        return pd.Series(np.nan, text.index, name=text.name)
    bare = _bare(text)
    bare = bare.where(bare.str.fullmatch(_NUMBER[mark]))
    digits = bare.str.replace("," if mark == "." else ".", "").str.replace(",", ".").str.removeprefix("+")
    return finite(digits.astype("float64[pyarrow]").astype(float))


def plain_numbers(text: pd.Series) -> pd.Series | None:
    """Most columns of a large file are plain numbers, which Arrow reads far faster than a pattern does."""
    try:
        numbers = pa.array(text.mask(text == "")).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return finite(pd.Series(numbers.to_numpy(zero_copy_only=False), index=text.index, name=text.name))


def finite(numbers: pd.Series) -> pd.Series:
    if not (infinite := np.isinf(numbers)).any():
        return numbers
    warn(f"Column {numbers.name!r} has {infinite.sum():,} infinite values. They are read as empty.")
    return numbers.mask(infinite)


def without_unit_words(text: pd.Series) -> pd.Series:
    """'45 kg' as '45', and other cells as they are."""
    worded = text.str.lower().str.fullmatch(_WITH_A_WORD)
    return text.mask(worded, text.str.replace("[A-Za-z]+", "", regex=True)) if worded.any() else text


def units_written(numerals: pd.Series) -> pd.Series:
    """Each number's unit in one spelling, or '' for none. In $50K it is k, which matters more."""
    marks = numerals.str.normalize("NFKC").str.lower().str.replace(r"e[-+]?[0-9]+", "", regex=True)
    codes, written = pd.factorize(marks.str.replace(f"[^a-z{_SIGNS}]", "", regex=True))
    words = [re.sub(f"[{_SIGNS}]", "", each).removesuffix("s") or each[:1] for each in written]
    return pd.Series(np.array([*(_SYNONYMS.get(word, word) for word in words), ""])[codes], numerals.index)


def decimal_mark(
    table: pd.DataFrame, markers: Mapping[str, set[str]], separator: str, usual: str | None
) -> str:
    """The file's decimal mark, from the numbers that can be read only one way."""
    evidence: dict[str, str] = {}
    doubt = ""
    for name, column in table.iloc[:: 1 + len(table) // SAMPLE_ROWS].items():
        text = pd.Series(column.dropna().str.strip().unique())
        cells = _bare(without_unit_words(text[~text.str.lower().isin(markers[str(name)])]))
        point, comma = (cells.str.fullmatch(_NUMBER[mark]) for mark in ".,")
        # One word, such as Exempt, among a few numbers does not silence them.
        if (strays := (~(point | comma)).sum()) > max(1, (1 - MIN_SHARE_OF_NUMBERS) * len(cells)):
            continue
        if 2 * strays > len(cells):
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
    raise FairexpError(f"The numbers are ambiguous: {doubt}.")


def _bare(text: pd.Series) -> pd.Series:
    plain = text.str.normalize("NFKC").str.replace(f"[{_SIGNS}'’]", "", regex=True).str.strip()
    plain = plain.str.replace("−", "-").str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    is_spaced = plain.str.fullmatch(r"[-+]?\d{1,3}(?: \d{3})+(?:[.,]\d*)?")
    return plain.mask(is_spaced, plain.str.replace(" ", "")) if is_spaced.any() else plain
