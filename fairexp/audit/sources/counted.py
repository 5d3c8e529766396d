"""A table of counts, as the rows that it stands for."""

import pandas as pd

from fairexp.errors import FairexpError, listing, setting
from fairexp.tables.names import find_column
from fairexp.tables.row_roles import refuse_codes
from fairexp.tables.schema import Schema

MAX_PEOPLE = 20_000_000


def repeated(table: pd.DataFrame, count: str, schema: Schema) -> pd.DataFrame:
    """Each row as often as its column `count` says, and without that column. Rows keep their numbers."""
    cells = table[name := find_column(table, count)]
    refuse_codes(cells, schema.entry(name), "data.count")
    times = pd.to_numeric(cells, errors="coerce")
    if (faulty := ~((times >= 0) & (times % 1 == 0))).any():
        raise FairexpError(
            f"Column {name!r} ({setting('data.count')}) must hold a whole number of people in every row, not "
            f"{listing(cells[faulty].astype(object).fillna('').unique(), 3)}. For weights, use "
            f"{setting('data.weight')}."
        )
    if not 0 < times.sum() <= MAX_PEOPLE:
        raise FairexpError(
            f"The counts add up to {times.sum():,.0f}, and an audit takes 1 to {MAX_PEOPLE:,}."
        )
    return table.drop(columns=name).loc[table.index.repeat(times.astype(int))]
