"""The rows divided otherwise than by group: into jobs, products or places, and into periods."""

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
from fairexp.tables.reading import find_column, find_columns
from fairexp.tables.row_roles import as_names, date_formats, read_times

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
    if not (columns := find_columns(table, as_names(data.get("within")))):
        return None
    cells = [as_text_column(table[name]).fillna(UNKNOWN_NAME) for name in columns]
    codes, levels = pd.MultiIndex.from_arrays(cells).factorize(sort=True)
    if len(levels) > MAX_PARTS:
        raise FairexpError(
            f"{setting('data.within')} makes {len(levels):,} levels, and the limit is {MAX_PARTS}. "
            "Name a column of jobs, products or places, or cut a number into bands first."
        )
    return Partition(group_name(tuple(columns)), tuple(map(group_name, levels)), codes)


def times_in(table: pd.DataFrame, data: Mapping[str, Any]) -> pd.Series | None:
    """The column `data.time`, as dates or as plain numbers."""
    if data.get("time") is None:
        return None
    cells, given = table[find_column(table, str(data["time"]))], data.get("dates")
    if isinstance(given, Mapping):  # a batch need not have the other columns of dates
        given = {name: own for name, own in given.items() if as_text(name).lower() == str(cells.name).lower()}
    times = read_times(cells, date_formats(table, given if isinstance(given, Mapping) else None))
    if is_numeric_dtype(cells) and np.array_equal(times, cells):
        return cells
    return pd.Series(pd.to_datetime(np.floor(times), unit="D"), cells.index, name=cells.name)


def span_of(times: pd.Series | None) -> str:
    """The months that some dates cover. A day could be one person's."""
    if times is None or is_numeric_dtype(times):
        return ""
    return " to ".join(dict.fromkeys(f"{each:%B %Y}" for each in (times.min(), times.max())))


def periods_of(times: pd.Series | None, period: str | None) -> Partition | None:
    """Dates fall into months, unless `period` says otherwise. Of plain numbers, each is a period."""
    if period is not None and (times is None or is_numeric_dtype(times)):
        raise FairexpError(
            f"{setting('period')} needs a column of dates as {setting('data.time')}. Dates that look like "
            f"numbers need their format in {setting('data.dates')}."
        )
    if times is None:
        return None
    title = str(times.name) if is_numeric_dtype(times) else period or "month"
    parts = times if is_numeric_dtype(times) else times.dt.to_period(_FREQUENCIES[title])
    codes, found = pd.factorize(parts, sort=True)
    if len(found) > MAX_PARTS and period is not None:
        raise FairexpError(
            f"There are {len(found):,} periods, and the limit is {MAX_PARTS}. Give a longer {setting('period')}."
        )
    names = (f"{each.start_time:%Y-%m-%d}" if title == "week" else as_text(each) for each in found)
    return Partition(title, tuple(names), codes) if 1 < len(found) <= MAX_PARTS else None
