"""Read dates as elapsed time: days since the start of 1970. Day and month are never told apart by a guess."""

import warnings

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype
from pandas.tseries.api import guess_datetime_format

from fairexp.errors import FairexpError, listing
from fairexp.tables.cells import as_text_column

ISO = "ISO8601"
_DAY = pd.Timedelta(days=1)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY_OF_MONTH = r"\d{1,2}(?:st|nd|rd|th)?\.?"
_YEAR = r"(?:19|20)\d\d"
_YEAR_AND_MONTH = rf"{_YEAR}(?:0[1-9]|1[0-2])"
_QUARTER = rf"{_YEAR}[- ]?q[1-4]"
_LOOKS_LIKE_A_DATE = (
    rf"(?:[a-z]+,? )?(?:\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}|{_DAY_OF_MONTH}[-/ ]{_MONTH}[-/, ]+\d{{2,4}}"
    rf"|{_MONTH} {_DAY_OF_MONTH},? \d{{4}}|{_YEAR}[01]\d[0-3]\d)(?:[ t,].*)?"
    rf"|{_YEAR_AND_MONTH}|{_YEAR}[-/][01]\d|[01]?\d/{_YEAR}|{_MONTH}[- ]{_YEAR}|{_QUARTER}"
)
# What pandas does not guess: years of two digits, and months without a day.
_SHORT_FORMATS = [
    *(mark.join(order) for mark in "/.-" for order in (("%d", "%m", "%y"), ("%m", "%d", "%y"))),
    *("%y/%m/%d", "%y-%m-%d", "%d-%b-%y", "%d %b %y", "%b-%Y", "%b %Y", "%B %Y", "%m/%Y"),
]


class AmbiguousDatesError(FairexpError):
    def __init__(self, message: str, formats: list[str]) -> None:
        super().__init__(message)
        self.formats = formats


def looks_like_dates(text: pd.Series) -> bool:
    return bool(text.str.lower().str.fullmatch(_LOOKS_LIKE_A_DATE).mean() >= 0.9)


def holds_times(column: pd.Series) -> bool:
    """Whether the column's type, and not its text, says that it holds dates or durations."""
    kinds = ("datetime64", "datetime", "date", "timedelta64", "timedelta", "period")
    return infer_dtype(column, skipna=True) in kinds


def days_of_times(column: pd.Series) -> NDArray[np.float64]:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if infer_dtype(column, skipna=True).startswith("timedelta"):
        elapsed = pd.to_timedelta(column)
    else:
        elapsed = pd.to_datetime(column, utc=True) - pd.Timestamp("1970-01-01", tz="UTC")
    return (elapsed / _DAY).to_numpy(dtype=float, na_value=np.nan)


def read_dates(column: pd.Series, known: str | None = None) -> tuple[NDArray[np.float64], str]:
    """The days, with NaN for a blank, and their format: the `known` one if it fits, or the only one that does."""
    codes, levels = pd.factorize(as_text_column(column))
    text = pd.Series(levels.str.strip())
    if text.empty:
        return np.full(len(column), np.nan), known or ISO
    readings = {known: _days(text, known)} if known else {}
    if not known or np.isnan(readings[known]).any():
        readings |= {each: _days(text, each) for each in _likely_formats(text)}
    fitting = {each: days for each, days in readings.items() if not np.isnan(days).any()}
    if not fitting:
        unread = min(map(np.isnan, readings.values()), key=np.sum, default=np.ones(len(text), dtype=bool))
        raise FairexpError(
            f"Column {column.name!r} should hold dates, all written one way, not {listing(text[unread], 3)}."
        )
    (chosen, days), *others = fitting.items()
    for other, other_days in others:
        if (differ := days != other_days).any():
            raise AmbiguousDatesError(
                f"In column {column.name!r}, {text[differ].iloc[0]!r} could be {chosen} or {other}.",
                [chosen, other],
            )
    return np.append(days, np.nan)[codes], chosen


def _likely_formats(text: pd.Series) -> list[str]:
    if text.str.fullmatch(_YEAR_AND_MONTH).all():
        return ["%Y%m"]
    if text.str.lower().str.fullmatch(_QUARTER).all():
        return ["quarters"]
    if text.str.match(r"\d{4}(?:-\d\d|\d{4}$|/\d\d?/)").mean() > 0.5:
        return [ISO]
    with warnings.catch_warnings(action="ignore"):  # pandas warns when a date overrules `dayfirst`
        guesses = [
            guess_datetime_format(cell, dayfirst)
            for cell in text.iloc[:: 1 + len(text) // 12]
            for dayfirst in (True, False)
        ]
    # Nobody writes the year, then the day, then the month.
    usual = [each for each in guesses if each and not (each.startswith("%Y") and each[3:5] == "%d")]
    return list(dict.fromkeys(usual)) or _SHORT_FORMATS


def _days(text: pd.Series, written_as: str) -> NDArray[np.float64]:
    if written_as == "quarters":
        parts = text.str.extract(r"^(\d{4})[- ]?[qQ]([1-4])$").astype(float)
        text, written_as = as_text_column(parts[0] * 100 + parts[1] * 3 - 2), "%Y%m"
    try:
        return days_of_times(pd.to_datetime(text, format=written_as, errors="coerce", utc=True))
    except ValueError as error:
        raise FairexpError(f"{written_as!r} is not a format of dates, such as '%d/%m/%Y'.") from error
