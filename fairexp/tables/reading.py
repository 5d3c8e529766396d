"""Read CSV, TSV, Parquet and Excel files as people save them."""

import csv
import zlib
from dataclasses import dataclass
from gzip import BadGzipFile
from lzma import LZMAError
from pathlib import Path
from zipfile import BadZipFile

import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from python_calamine import CalamineError, CalamineWorkbook

from fairexp.errors import FairexpError, listing, setting, unknown_choice
from fairexp.metrics.groups import as_text
from fairexp.storage import digest, file_digest
from fairexp.tables.delimited import MAX_FILE_BYTES, read_delimited
from fairexp.tables.headers import SAMPLE_LINES, Header, distinct_names
from fairexp.tables.names import name_key
from fairexp.tables.parquet import PARQUET_SUFFIXES, files_of, read_parquet

MAX_COLUMNS = 20_000
EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_UNREADABLE = (pa.ArrowException, CalamineError, csv.Error, clevercsv.Error, UnicodeError)
_BADLY_PACKED = (BadZipFile, BadGzipFile, LZMAError, zlib.error, EOFError)


@dataclass(frozen=True)
class RawTable:
    """A table's cells as its file holds them, which for CSV is as text. `separator` is '' for any other format.

    `usual_decimal` is the decimal mark to assume where the cells show none. In Python that is the point.
    """

    cells: pd.DataFrame
    source: str
    separator: str = ""
    usual_decimal: str | None = None


def read_raw(path: Path, sheet: str | None = None, header: Header | None = None) -> RawTable:
    """The rows under the header, but for those that are wholly empty."""
    check_file(path)
    separator, header = "", header or Header()
    try:
        if path.is_dir() or path.suffix.lower() in PARQUET_SUFFIXES:
            cells = read_parquet(path)
        elif path.suffix.lower() in EXCEL_SUFFIXES:
            cells = _read_workbook(path, sheet, header)
        else:
            cells, separator = read_delimited(path, header)
    except (*_UNREADABLE, *_BADLY_PACKED) as error:
        raise FairexpError(
            f"{path} cannot be read as a table: {error}. Save or download it again."
        ) from error
    header.check_names(cells, path)
    return raw_table(cells, str(path), separator)


def raw_table(cells: pd.DataFrame, source: str, separator: str = "") -> RawTable:
    """With distinct names, and without empty rows and the empty columns that have no name."""
    if cells.shape[1] > MAX_COLUMNS:
        raise FairexpError(f"{source} has {cells.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}.")
    cells = cells.set_axis(distinct_names(cells.columns), axis=1).reset_index(drop=True)
    nameless = cells.columns[cells.columns.str.fullmatch(r"column \d+")]
    cells = cells.drop(columns=[name for name in nameless if _are_empty(cells[name]).all()])
    empty_rows = cells.index
    for name in cells.columns:
        if empty_rows.empty:
            break
        column = cells[name] if len(empty_rows) == len(cells) else cells[name].loc[empty_rows]
        empty_rows = empty_rows[_are_empty(column)]
    if len(empty_rows) == len(cells):
        raise FairexpError(f"{source} has no rows under its header.")
    return RawTable(
        cells.drop(empty_rows).reset_index(drop=True) if len(empty_rows) else cells, source, separator
    )


def _are_empty(column: pd.Series) -> NDArray[np.bool_]:
    is_empty = column.isna()
    if column.dtype in ("str", object):
        is_empty |= column.astype("str").str.strip() == ""
    return is_empty.to_numpy(dtype=bool)


def table_digest(path: Path) -> str:
    """Of the content. A folder's own names count too, as they hold the columns that it is partitioned by."""
    if not path.is_dir():
        return file_digest(path)
    return digest([[each.parent.relative_to(path).as_posix(), file_digest(each)] for each in files_of(path)])


def check_file(path: Path) -> Path:
    if not (files := files_of(path)):
        raise FairexpError(
            f"{path} is a folder, and not one of Parquet files alone. Name the table's file."
            if path.is_dir()
            else f"There is no file {path}."
        )
    if sum(each.stat().st_size for each in files) > MAX_FILE_BYTES:
        raise FairexpError(
            f"{path} is over the limit of {MAX_FILE_BYTES // 2**30} GiB. Use a sample of its rows."
        )
    return path


def _read_workbook(path: Path, sheet: str | None, header: Header) -> pd.DataFrame:
    workbook = CalamineWorkbook.from_path(path)
    sheet = _only_table(workbook, header, path) if sheet is None else str(sheet)
    if sheet not in workbook.sheet_names:
        raise unknown_choice("sheet", sheet, workbook.sheet_names)
    rows = workbook.get_sheet_by_name(sheet).to_python(skip_empty_area=header.row is None)
    position = header.position([list(map(as_text, row)) for row in rows[:SAMPLE_LINES]], path)
    return pd.DataFrame(rows[position + 1 :], columns=list(map(as_text, rows[position])), dtype=object)


def _only_table(workbook: CalamineWorkbook, header: Header, path: Path) -> str:
    """The one sheet with data or, beside sheets of notes, the one that has the columns."""
    sheets = {name: workbook.get_sheet_by_name(name) for name in workbook.sheet_names}
    filled = [name for name, sheet in sheets.items() if sheet.height]
    expected = set(map(name_key, header.expected))
    tables = [
        name
        for name in filled
        if sheets[name].width > 1
        and any(expected <= set(map(name_key, row)) for row in sheets[name].to_python(nrows=SAMPLE_LINES))
    ]
    if len(filled) != 1 and len(tables) != 1:
        raise FairexpError(
            f"{path} has {len(filled)} sheets with data: {listing(filled)}. "
            f"Name one as {setting(header.key_for('sheet'))}."
        )
    return (tables or filled)[0]
