"""The ways to divide rows other than by group: into levels, such as jobs or places, and into periods."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from fairexp.audit.sources.folds import Rows
from fairexp.errors import FairexpError, setting
from fairexp.metrics.counts import UNKNOWN_NAME
from fairexp.metrics.groups import as_text, group_name
from fairexp.tables.cells import as_text_column
from fairexp.tables.cuts import in_bands
from fairexp.tables.dates import AS_NUMBERS, SERIAL, as_datetimes, could_be_serial
from fairexp.tables.names import as_names, find_column, find_columns
from fairexp.tables.row_roles import read_times
from fairexp.tables.schema import Schema

MAX_PARTS = 500
_FREQUENCIES = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}


@dataclass(frozen=True, eq=False)
class Partition:
    """Each row's part, as an index into `names`. `title` says what a part is, such as job or month."""

    title: str
    names: tuple[str, ...]
    codes: Rows

    def places(self, rows: Rows) -> list[Rows]:
        """For each part, its positions among `rows`."""
        codes = self.codes[rows]
        ends = np.bincount(codes, minlength=len(self.names)).cumsum()
        return np.split(np.argsort(codes, kind="stable"), ends[:-1])


def levels_in(table: pd.DataFrame, data: Mapping[str, Any]) -> Partition | None:
    """The combinations of the columns in `data.within`. A blank is a level of its own."""
    columns = find_columns(table, as_names(data.get("within")))
    if not columns:
        return None
    banded = in_bands(table[columns], data.get("cut"))
    cells = [as_text_column(banded[name]).fillna(UNKNOWN_NAME) for name in columns]
    codes, levels = pd.MultiIndex.from_arrays(cells).factorize(sort=True)
    if len(levels) > MAX_PARTS:
        raise FairexpError(
            f"{setting('data.within')} makes {len(levels):,} levels, and the limit is {MAX_PARTS}. "
            "Name a column of jobs, products or places, or cut a number into bands, as in "
            f"{setting('data.cut', {columns[-1]: [25, 60]})}."
        )
    return Partition(group_name(tuple(columns)), tuple(map(group_name, levels)), codes)


def times_in(table: pd.DataFrame, data: Mapping[str, Any], schema: Schema) -> pd.Series | None:
    """The parsed column `data.time`, as dates or as plain numbers."""
    if data.get("time") is None:
        return None
    name = find_column(table, str(data["time"]))
    entry = schema.entry(name)
    times = read_times(table[name], entry)
    return as_datetimes(np.floor(times)).set_axis(table.index).rename(name) if entry.format else table[name]


def span_of(times: pd.Series | None) -> str:
    """The months that some dates cover. A day could be one person's."""
    if times is None or is_numeric_dtype(times):
        return ""
    return " to ".join(dict.fromkeys(f"{date:%B %Y}" for date in (times.min(), times.max())))


def periods_of(times: pd.Series | None, period: str | None, schema: Schema) -> Partition | None:
    """Dates fall into months, unless `period` says otherwise. Of plain numbers, each is a period."""
    name = "" if times is None else str(times.name)
    if (
        times is not None
        and is_numeric_dtype(times)
        and "type" in schema.entry(name).reasons
        and could_be_serial(times)
    ):
        raise FairexpError(
            f"Column {name!r} holds numbers such as {times.min():.0f}, which could be a spreadsheet's count of days. "
            f"Say which: {setting('data.dates', {name: SERIAL})} or {setting('data.dates', {name: AS_NUMBERS})}."
        )
    if period is not None and (times is None or is_numeric_dtype(times)):
        raise FairexpError(
            f"{setting('period')} needs a column of dates as {setting('data.time')}. Dates that look like "
            f"numbers need their format in {setting('data.dates')}."
        )
    if times is None:
        return None
    title = str(times.name) if is_numeric_dtype(times) else period or "month"
    parts = times if is_numeric_dtype(times) else times.dt.to_period(_FREQUENCIES[title])
    codes, distinct = pd.factorize(parts, sort=True)
    if len(distinct) > MAX_PARTS:
        advice = (
            "Each different number is one, so give coarser numbers or dates"
            if is_numeric_dtype(times)
            else f"Give a longer {setting('period')}"
        )
        raise FairexpError(
            f"Column {name!r} makes {len(distinct):,} periods, and the limit is {MAX_PARTS}. {advice}."
        )
    names = (f"{value.start_time:%Y-%m-%d}" if title == "week" else as_text(value) for value in distinct)
    return Partition(title, tuple(names), codes) if len(distinct) > 1 else None
