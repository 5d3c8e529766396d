"""Parse dates as days since 1 January 1970. If day and month cannot be told apart, that is an error."""

import re
import warnings
from math import ceil

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.tseries.api import guess_datetime_format

from fairexp.arrays import Floats
from fairexp.errors import FairexpError
from fairexp.tables.cells import as_text_column

ISO = "ISO8601"
AS_NUMBERS = "number"
SERIAL = "serial"  # the format of a spreadsheet's count of days
SERIAL_OF_1970 = 25_569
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
# Formats without separators, by their count of digits. A program that read one as a number has dropped a leading 0.
_PACKED_FORMATS = {6: ["%d%m%y", "%m%d%y", "%y%m%d"], 8: ["%Y%m%d", "%d%m%Y", "%m%d%Y"]}
_TYPED_DATE = r"\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d.*)?"
_TIME_AND_ZONE = r"(\d:\d\d(?:\.\d+)?) ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)$"
DAYS_IN_A_YEAR = 365.2425


class AmbiguousDatesError(FairexpError):
    def __init__(self, message: str, formats: list[str]) -> None:
        super().__init__(message)
        self.formats = formats


def looks_like_dates(text: pd.Series) -> bool:
    return bool(text.str.lower().str.fullmatch(_LOOKS_LIKE_A_DATE).mean() >= 0.9)


def holds_dates(column: pd.Series) -> bool:
    """Return whether the column's dtype or Python objects, and not its text, are dates."""
    return infer_dtype(column, skipna=True) in ("datetime64", "datetime", "date", "period")


def holds_durations(column: pd.Series) -> bool:
    return infer_dtype(column, skipna=True) in ("timedelta64", "timedelta")


def days_of_times(column: pd.Series) -> Floats:
    """Convert a column of datetimes or timedeltas to days, with NaN for an empty cell."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if holds_durations(column):
        elapsed = pd.to_timedelta(column)
    else:
        elapsed = pd.to_datetime(column, utc=True) - pd.Timestamp("1970-01-01", tz="UTC")
    return (elapsed / _DAY).to_numpy(dtype=float, na_value=np.nan)


def read_dates(
    column: pd.Series, written_as: str, first_year: int | None = None, is_local: bool = False
) -> Floats:
    """Return each cell as days since 1970, or NaN if it is empty or is not in the format `written_as`.

    No cell's value depends on another cell. A two-digit year falls in the hundred years from `first_year`. A time
    with a zone is converted to UTC, unless `is_local` is set, which keeps the local clock time.
    """
    if is_local and isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_localize(None)
    if holds_durations(column) or (holds_dates(column) and not (is_local and column.dtype == object)):
        return days_of_times(column)
    codes, levels = pd.factorize(as_text_column(column))
    text = pd.Series(levels.str.strip(), name=column.name)
    if is_local:
        text = text.str.replace(_TIME_AND_ZONE, r"\1", regex=True)
        written_as = re.sub(" ?%[zZ]$", "", written_as)
    days = _days(text, written_as)
    if "%y" in written_as and first_year is not None:
        days = _in_hundred_years_from(first_year, days)
    # A workbook holds dates as dates, perhaps beside others that were entered as text.
    is_typed = text.str.fullmatch(_TYPED_DATE).to_numpy() & np.isnan(days)
    days[is_typed] = _days(text[is_typed], ISO)
    return np.append(days, np.nan)[codes]


def date_format_of(column: pd.Series) -> str:
    """Return the format that parses the most cells. Two that parse as many, but differently, are an error."""
    if holds_dates(column):
        return ISO
    text = pd.Series(as_text_column(column).dropna().str.strip().unique(), name=column.name).sort_values()
    text = text[text.str.contains(r"\d") & ~text.str.fullmatch(_TYPED_DATE)].reset_index(drop=True)
    if text.empty:
        return ISO
    readings = {date_format: _days(text, date_format) for date_format in _likely_formats(text)}
    most = max(np.isfinite(days).sum() for days in readings.values())
    best = [(date_format, days) for date_format, days in readings.items() if np.isfinite(days).sum() == most]
    chosen, days = best[0]
    for other, other_days in best[1:]:
        differ = np.isfinite(days + other_days) & (days != other_days)
        if differ.any():
            raise AmbiguousDatesError(
                f"In column {text.name!r}, {text[differ].iloc[0]!r} could be {chosen} or {other}.",
                [chosen, other],
            )
    return chosen if most else ISO


def first_year_for(days: Floats, has_two_digits: bool) -> int | None:
    """Return the first of the hundred years that are centred on the dates, or None if the dates fill a century.

    Two-digit years are placed in the century that keeps them closest together: 45 to 99 and 00 to 05 become 1945 to
    2005.
    """
    years = np.unique(_years(days[np.isfinite(days)]))
    if not len(years):
        return None
    first, last = int(years[0]), int(years[-1]) + 1
    if has_two_digits:
        used = np.unique(years % 100)
        gaps = np.diff(used, prepend=used[-1] - 100)
        second_widest_gap = np.sort(np.r_[0, gaps])[-2]
        if gaps.max() <= max(MIN_YEARS_UNUSED, 2 * second_widest_gap):
            return None
        first = 2000 + int(used[gaps.argmax()])
        last = first + 101 - int(gaps.max())
        shift = 100 * ceil(((first + last) / 2 - LATEST_MIDDLE_YEAR) / 100)
        first, last = first - shift, last - shift
    elif last - first > 100 - MIN_YEARS_UNUSED:
        return None
    return ceil((first + last) / 2 - 50.5)


def packed_format(numbers: pd.Series) -> str:
    """Return the date format of a time column that holds digits, such as 122020, or AS_NUMBERS if it has none."""
    values = pd.Series(numbers.unique(), name=numbers.name)
    if (values % 1).any():
        text = values.map("{:.4f}".format).astype("str")
        month_and_year = rf"(?:[1-9]|1[0-2])\.{_YEAR}"
        is_monthly = (values.round(4) == values).all() and text.str.fullmatch(month_and_year).all()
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
    # A few plain numbers can look like dates by chance, so a two-digit year needs at least 20 distinct values.
    formats = [date_format for date_format in _packed_formats(text) if "%Y" in date_format or len(text) >= 20]
    if not any(np.isfinite(_days(text, date_format)).all() for date_format in formats):
        return AS_NUMBERS
    return date_format_of(text)


def could_be_serial(numbers: pd.Series) -> bool:
    """Return whether the numbers could be spreadsheet serial dates. Smaller ones could also be days since 1970."""
    return bool(numbers.between(SERIAL_OF_1970, 3 * SERIAL_OF_1970).all())


def as_datetimes(days: Floats) -> pd.Series:
    seconds = np.round(np.nan_to_num(days) * 86_400).astype("datetime64[s]")
    return pd.Series(seconds).mask(np.isnan(days))


def _years(days: Floats) -> Floats:
    return as_datetimes(days).dt.year.to_numpy(dtype=float, na_value=np.nan)


def _in_hundred_years_from(first_year: int, days: Floats) -> Floats:
    centuries = np.nan_to_num(-np.floor((_years(days) - first_year) / 100))
    moved = days.copy()
    for shift in set(centuries) - {0}:
        rows = centuries == shift
        moved[rows] = days_of_times(as_datetimes(days[rows]) + pd.DateOffset(years=100 * int(shift)))
    return moved


def _likely_formats(text: pd.Series) -> list[str]:
    if text.str.fullmatch(_YEAR_AND_MONTH).all():
        return ["%Y%m"]
    if text.str.lower().str.fullmatch(_QUARTER).all():
        return ["quarters"]
    serial = [SERIAL] if could_be_serial(pd.to_numeric(text, errors="coerce")) else []
    in_digits = [*_packed_formats(text), *serial]
    if in_digits:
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
    usual = [guess for guess in guesses if guess and not (guess.startswith("%Y") and guess[3:5] == "%d")]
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
        return pd.to_numeric(text, errors="coerce").to_numpy(dtype=float, na_value=np.nan) - SERIAL_OF_1970
    is_packed = re.fullmatch(r"(?:%[dmyY])+", written_as)
    if written_as == "quarters":
        parts = text.str.extract(r"^(\d{4})[- ]?[qQ]([1-4])$").astype(float)
        text = as_text_column(parts[0] * 100 + parts[1] * 3 - 2)
        written_as = "%Y%m"
    elif is_packed:
        text = text.str.removesuffix(".0").str.zfill(len(written_as.replace("%Y", "YYYY")))
    elif written_as == "%m.%Y":  # as a number, 1.2020 has lost its last 0
        text = text.str.replace(r"^(\d+\.\d{3})$", r"\g<1>0", regex=True).str.replace(
            r"\.2$", ".2000", regex=True
        )
    try:
        dates = pd.to_datetime(text, format=written_as, errors="coerce", utc=True)
    except ValueError as error:
        raise FairexpError(f"{written_as!r} is not a format of dates, such as '%d/%m/%Y'.") from error
    if is_packed:
        dates = dates.where(dates.dt.year.between(1800, 2199) | (dates.dt.year == 9999))
    return days_of_times(dates).copy()
