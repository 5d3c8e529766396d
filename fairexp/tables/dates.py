"""Read dates as elapsed time: days since the start of 1970. Day and month are never told apart by a guess."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.tseries.api import guess_datetime_format

from fairexp.arrays import Floats
from fairexp.errors import FairexpError, listing
from fairexp.tables.cells import as_text_column

ISO = "ISO8601"
AS_NUMBERS = "number"
SERIAL, SERIAL_OF_1970 = "serial", 25_569  # a spreadsheet's count of days
# Years of two digits are put in the latest century that leaves their middle before this.
LATEST_MIDDLE_YEAR = 2040
MIN_YEARS_UNUSED = 5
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
    *("%y/%m/%d", "%y-%m-%d", "%d-%b-%y", "%d %b %y", "%b-%Y", "%b %Y", "%B %Y", "%m/%Y", "%m-%Y", "%m.%Y"),
]
# Digits alone, by their number. A program that took them for a number has dropped a leading 0.
_PACKED_FORMATS = {6: ["%d%m%y", "%m%d%y", "%y%m%d"], 8: ["%Y%m%d", "%d%m%Y", "%m%d%Y"]}
_TYPED_DATE = r"\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d.*)?"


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


def days_of_times(column: pd.Series) -> Floats:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if infer_dtype(column, skipna=True).startswith("timedelta"):
        elapsed = pd.to_timedelta(column)
    else:
        elapsed = pd.to_datetime(column, utc=True) - pd.Timestamp("1970-01-01", tz="UTC")
    return (elapsed / _DAY).to_numpy(dtype=float, na_value=np.nan)


def read_dates(
    column: pd.Series,
    known: str | None = None,
    insists: bool = False,
    span: tuple[float, float] | None = None,
) -> tuple[Floats, str]:
    """The days, with NaN for a blank, and their format: the `known` one if it fits, or the only one that does.

    If it `insists`, only the known one will do. `span` is the first and last day that training saw, which settle
    the century of a year of two digits.
    """
    codes, levels = pd.factorize(as_text_column(column))
    text = pd.Series(levels.str.strip(), name=column.name)
    # A workbook or Parquet file holds dates as dates, perhaps beside others that were entered as text.
    typed = text.str.fullmatch(_TYPED_DATE).to_numpy() & ("%Y-%d" not in (known or ""))
    days, chosen = np.full(len(text), np.nan), known or ISO
    days[typed] = _days(text[typed], ISO)
    if not typed.all() or np.isnan(days).any():
        rest = np.isnan(days)
        days[rest], chosen = _only_reading(text[rest], known, insists)
        if "%y" in chosen or (span and "%y" in (known or "")):
            days[rest] = _in_their_century(days[rest], column.name, span, was_short="%y" in (known or ""))
    elif span and "%y" in chosen:
        days = _in_their_century(days, column.name, span, was_short=True)
    return np.append(days, np.nan)[codes], chosen


def packed_format(numbers: pd.Series) -> str:
    """The format of a column of times that are dates written as digits, such as 122020. Else AS_NUMBERS."""
    values = pd.Series(numbers.unique(), name=numbers.name)
    if (values % 1).any():
        text = values.map("{:.4f}".format).astype("str")
        is_monthly = (values.round(4) == values).all() and text.str.fullmatch(
            rf"(?:[1-9]|1[0-2])\.{_YEAR}"
        ).all()
        return "%m.%Y" if is_monthly else AS_NUMBERS
    text = as_text_column(values)
    if text.str.fullmatch(_YEAR_AND_MONTH).all():
        return "%Y%m"
    if values.between(100, 1299).all() and (values // 100).nunique() > 2:
        by_year = values.iloc[np.lexsort([values // 100, values % 100])]
        if np.ptp(values % 100) <= 15 and not by_year.is_monotonic_increasing:
            raise AmbiguousDatesError(
                f"In column {numbers.name!r}, {text.iloc[0]} could be a month and a year (%m%y) or a plain "
                f"{AS_NUMBERS}.",
                ["%m%y", AS_NUMBERS],
            )
    # A few plain numbers pass for days and months by chance. With a year of four digits they do not.
    formats = [each for each in _packed_formats(text) if "%Y" in each or len(text) >= 20]
    if not any(np.isfinite(_days(text, each)).all() for each in formats):
        return AS_NUMBERS
    return _only_reading(text, None, False)[1]


def _only_reading(text: pd.Series, known: str | None, insists: bool) -> tuple[Floats, str]:
    readings = {known: _days(text, known)} if known else {}
    if not known or (np.isnan(readings[known]).any() and not insists):
        readings |= {each: _days(text, each) for each in _likely_formats(text)}
    fitting = {each: days for each, days in readings.items() if not np.isnan(days).any()}
    if not fitting:
        unread = min(map(np.isnan, readings.values()), key=np.sum, default=np.ones(len(text), dtype=bool))
        way = f"as {known}" if known and insists else "one way"
        raise FairexpError(
            f"Column {text.name!r} should hold dates, all written {way}, not {listing(text[unread], 3)}."
        )
    (chosen, days), *others = fitting.items()
    for other, other_days in others:
        if (differ := days != other_days).any():
            raise AmbiguousDatesError(
                f"In column {text.name!r}, {text[differ].iloc[0]!r} could be {chosen} or {other}.",
                [chosen, other],
            )
    return days, chosen


def _in_their_century(
    days: Floats, name: object, span: tuple[float, float] | None, was_short: bool
) -> Floats:
    """Move each date by whole centuries, to within fifty years of the middle of them all."""
    dates = pd.Series(pd.to_datetime(np.round(days * 86_400).astype("datetime64[s]")))
    years = dates.dt.year.to_numpy()
    if span:
        first, last = (1970 + day / 365.2425 for day in span)
        is_clear = was_short or last - first < 100 - MIN_YEARS_UNUSED
    else:
        # On a dial of a hundred years, the dates start where the longest stretch without any ends.
        used = np.unique(years % 100)
        gaps = np.diff(used, prepend=used[-1] - 100)
        is_clear = gaps.max() > max(MIN_YEARS_UNUSED, 2 * np.sort(np.r_[0, gaps])[-2])
        first, last = 2000 + used[gaps.argmax()] + np.array([0, 101 - gaps.max()])
        first, last = np.array([first, last]) - 100 * np.ceil(((first + last) / 2 - LATEST_MIDDLE_YEAR) / 100)
    if not is_clear:
        raise FairexpError(
            f"Column {name!r} has years of two digits, and nothing says which century each is in. Write them "
            "with four."
        )
    centuries = -np.floor((years + 0.5 - (first + last) / 2 + 50) / 100).astype(int)
    moved = days.copy()
    for shift in set(centuries) - {0}:
        moved[centuries == shift] = days_of_times(
            dates[centuries == shift] + pd.DateOffset(years=100 * int(shift))
        )
    return moved


def _likely_formats(text: pd.Series) -> list[str]:
    if text.str.fullmatch(_YEAR_AND_MONTH).all():
        return ["%Y%m"]
    if text.str.lower().str.fullmatch(_QUARTER).all():
        return ["quarters"]
    # Smaller counts could be days since 1970 as well.
    counts = pd.to_numeric(text, errors="coerce")
    serial = [SERIAL] if counts.between(SERIAL_OF_1970, 3 * SERIAL_OF_1970).all() else []
    if in_digits := [*_packed_formats(text), *serial]:
        return in_digits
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
    if not usual and text.str.contains(":").any():
        return [f"{day} {time}" for day in _SHORT_FORMATS for time in ("%H:%M", "%H:%M:%S", "%I:%M %p")]
    return list(dict.fromkeys(usual)) or _SHORT_FORMATS


def _packed_formats(text: pd.Series) -> list[str]:
    if text.str.fullmatch(rf"(?:0?[1-9]|1[0-2]){_YEAR}").all():
        return ["%m%Y"]
    widths = (width for width in _PACKED_FORMATS if text.str.fullmatch(rf"\d{{{width - 1},{width}}}").all())
    return _PACKED_FORMATS.get(next(widths, 0), [])


def _days(text: pd.Series, written_as: str) -> Floats:
    if written_as == SERIAL:
        return pd.to_numeric(text, errors="coerce").to_numpy(dtype=float) - SERIAL_OF_1970
    is_packed = re.fullmatch(r"(?:%[dmyY])+", written_as)
    if written_as == "quarters":
        parts = text.str.extract(r"^(\d{4})[- ]?[qQ]([1-4])$").astype(float)
        text, written_as = as_text_column(parts[0] * 100 + parts[1] * 3 - 2), "%Y%m"
    elif is_packed:
        text = text.str.zfill(len(written_as.replace("%Y", "YYYY")))
    elif written_as == "%m.%Y":  # as a number, 1.2020 has lost its last 0
        text = text.str.replace(r"^(\d+\.\d{3})$", r"\g<1>0", regex=True).str.replace(
            r"\.2$", ".2000", regex=True
        )
    try:
        dates = pd.to_datetime(text, format=written_as, errors="coerce", utc=True)
    except ValueError as error:
        raise FairexpError(f"{written_as!r} is not a format of dates, such as '%d/%m/%Y'.") from error
    return days_of_times(
        dates.where(dates.dt.year.between(1800, 2199) | (dates.dt.year == 9999)) if is_packed else dates
    )
