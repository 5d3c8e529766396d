"""Read new rows for a stored model, and check that they are like those that it was trained on."""

from pathlib import Path
from typing import Any

import pandas as pd

from fairexp.errors import FairexpError, listing
from fairexp.storage import read_json
from fairexp.tables.columns import LevelColumn
from fairexp.tables.dataset import ENCODING_FILE
from fairexp.tables.encoding import TableEncoder
from fairexp.tables.frames import tidy_frame
from fairexp.tables.headers import Header
from fairexp.tables.reading import find_column, find_columns, read_table
from fairexp.tables.robust import RobustColumn

MAX_BLANK = 0.5
MIN_ROWS_TO_JUDGE_BLANKS = 20


def stored_encoder(folder: Path) -> TableEncoder:
    return TableEncoder.from_json(read_json(folder / ENCODING_FILE))


def read_new_rows(
    encoder: TableEncoder,
    source: Path | pd.DataFrame,
    header: int | None = None,
    max_blank: float = MAX_BLANK,
    **options: Any,
) -> pd.DataFrame:
    # Read as numbers, the code 01 would turn into 1, and the date 20240131 into a count of days.
    texts = [
        column.name
        for column in encoder.columns
        if isinstance(column, LevelColumn) or (isinstance(column, RobustColumn) and column.date_format)
    ]
    if isinstance(source, pd.DataFrame):
        named = source.rename(columns=str)
        used = named[find_columns(named, encoder.native_names)]
        levels = [each.name for each in encoder.columns if isinstance(each, LevelColumn)]
        table = tidy_frame(used, find_columns(used, levels))
    else:
        options = {"keep_empty_rows": True, "categories": texts, **options}
        options["keep_words"] = any(isinstance(column, RobustColumn) for column in encoder.columns)
        table = read_table(source, header=Header(header, encoder.native_names, "header"), **options)
    _check_blanks(encoder, table, max_blank)
    encoder.warn_of_new_cells(table)
    encoder.warn_of_other_scales(table)
    encoder.warn_of_wild_cells(table, of_a_file=True, mends=False)
    return table


def _check_blanks(encoder: TableEncoder, table: pd.DataFrame, max_blank: float) -> None:
    """A column that an export lost would give everyone the same value, and look like a good day's decisions."""
    lost = []
    for column in encoder.columns:
        usual = column.empty_share if column.empty_share is not None else MAX_BLANK / 2 * column.has_empty
        if table[find_column(table, column.name)].isna().mean() - usual > max_blank:
            lost.append(column.name)
    if lost and len(table) >= MIN_ROWS_TO_JUDGE_BLANKS:
        raise FairexpError(
            f"The share of blanks is over {max_blank:g} higher than in training in {listing(lost)}, so the scores "
            "would mislead. Mend the file, or give max_blank=1 to score it all the same."
        )
