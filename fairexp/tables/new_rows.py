"""Read new rows for a stored model, from a file or a DataFrame."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairexp.errors import FairexpError
from fairexp.storage import read_json
from fairexp.tables.cells import MISSING, Tidying
from fairexp.tables.columns import LevelColumn
from fairexp.tables.conforming import MAX_BLANK, NewRows, conform, is_date
from fairexp.tables.dataset import ENCODING_FILE
from fairexp.tables.dates import days_of_times, holds_times
from fairexp.tables.encoding import TableEncoder
from fairexp.tables.group_names import NAME_OR_BLANK
from fairexp.tables.headers import Header, name_key
from fairexp.tables.reading import read_table
from fairexp.tables.units import note_units, units_of


def stored_encoder(folder: Path) -> TableEncoder:
    return TableEncoder.from_json(read_json(folder / ENCODING_FILE))


def read_new_rows(
    encoder: TableEncoder,
    source: Path | pd.DataFrame,
    header: int | None = None,
    max_blank: float = MAX_BLANK,
    sheet: str | None = None,
    fills: bool = True,
    **tidying: Any,
) -> NewRows:
    """A file's rows keep all their columns, and a DataFrame's those that the model uses.

    `tidying` has fields of Tidying. To make decisions, call `checked` on the result.
    """
    # Read as numbers, the code 01 would turn into 1, and the date 20240131 into a count of days.
    texts = [each.name for each in encoder.columns if isinstance(each, LevelColumn) or is_date(each)]
    amounts = [name for name in encoder.native_names if name not in texts]
    tidying |= {"amounts": amounts, "keep_words": True, "lenient": True}
    levels = {each.name: each.levels for each in encoder.columns if isinstance(each, LevelColumn)}
    with_na = [name for name, own in levels.items() if NAME_OR_BLANK in map(str.lower, own)]
    tidying["with_na"] = [*tidying.get("with_na", ()), *with_na]
    texts += tidying.pop("categories", [])
    if isinstance(source, Path):
        wanted = Header(header, encoder.native_names, "header")
        table = read_table(
            source, sheet=sheet, header=wanted, keep_empty_rows=True, categories=texts, **tidying
        )
        return conform(encoder, table, max_blank, fills)
    table, used = source.rename(columns=str).reset_index(drop=True), set(map(name_key, encoder.native_names))
    table = table.loc[:, [name_key(name) in used for name in table]]
    if not table.columns.is_unique:
        raise FairexpError(f"Two columns are named {table.columns[table.columns.duplicated()][0]!r}.")
    # Tidying takes a millisecond a column, which a service that decides row by row can mostly be spared.
    is_plain = tidying.get("missing", MISSING) == MISSING
    raw = [
        name for name in table if not (is_plain and _is_ready(table[name], levels.get(name), name in amounts))
    ]
    if raw:
        cells = table[raw]
        times = {name: days_of_times(cells[name]) for name in raw if holds_times(cells[name])}
        cells, timed = cells.assign(**times), set(map(name_key, times))
        tidying |= {"decimal_key": "decimal", "usual_decimal": tidying.get("usual_decimal") or "."}
        Tidying(categories=[name for name in texts if name_key(name) not in timed], **tidying).apply(cells)
        table = table.assign(**dict(cells.items()))
        note_units(table, units_of(cells))
    return conform(encoder, table, max_blank, fills)


def _is_ready(cells: pd.Series, levels: list[str] | None, is_amount: bool) -> bool:
    if levels is not None:
        return cells.dtype in ("str", "category") and set(cells.unique().tolist()) <= set(levels)
    return (
        is_amount
        and isinstance(cells.dtype, np.dtype)
        and cells.dtype.kind in "if"
        and not np.isinf(cells.to_numpy()).any()
    )
