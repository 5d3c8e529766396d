"""Read CSV, TSV, Parquet and Excel files as people save them."""

import csv
import zlib
from collections.abc import Iterable, Mapping, Sequence
from gzip import BadGzipFile
from lzma import LZMAError
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import clevercsv
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from fairexp.errors import FairexpError, listing, unknown_choice
from fairexp.metrics.groups import as_text
from fairexp.tables.cells import MISSING, tidy_columns
from fairexp.tables.delimited import MAX_FILE_BYTES, read_delimited
from fairexp.tables.headers import SAMPLE_LINES, Header, distinct_names, name_key, without_totals

MAX_COLUMNS = 20_000
EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_UNREADABLE = (pa.ArrowException, CalamineError, csv.Error, clevercsv.Error, UnicodeError)
_BADLY_PACKED = (BadZipFile, BadGzipFile, LZMAError, zlib.error, EOFError)

Missing = Sequence[str] | Mapping[str, Any]


def read_table(
    path: Path, *, sheet: str | None = None, header: Header | None = None, **tidying: Any
) -> pd.DataFrame:
    """A file's table, as `tidied` returns it."""
    check_file(path)
    separator, header = "", header or Header()
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            table = _read_parquet(path)
        elif path.suffix.lower() in EXCEL_SUFFIXES:
            table = _read_workbook(path, sheet, header)
        else:
            table, separator = read_delimited(path, header)
    except (*_UNREADABLE, *_BADLY_PACKED) as error:
        raise FairexpError(
            f"{path} cannot be read as a table: {error}. Save or download it again."
        ) from error
    return tidied(table, str(path), separator=separator, **tidying)


def tidied(
    table: pd.DataFrame,
    source: str,
    *,
    decimal: str | None = None,
    missing: Missing = MISSING,
    as_written: Iterable[str] = (),
    categories: Iterable[str] = (),
    keep_empty_rows: bool = False,
    keep_words: bool = False,
    usual_decimal: str | None = None,
    separator: str = "",
) -> pd.DataFrame:
    """A table whose columns are numbers (float), text or categories, with empty cells as NaN.

    Columns named in `as_written`, such as paths and prose, keep their text untouched. Those named in
    `categories` are tidied, but never become numbers.
    `keep_empty_rows` keeps rows that have cells but no values, for output that must line up with the file.
    `keep_words` leaves a column of numbers with words among them as text, where the words would be blanked.
    `usual_decimal` is the decimal mark to assume if the file itself does not show which it uses.
    """
    if table.shape[1] > MAX_COLUMNS:
        raise FairexpError(f"{source} has {table.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}.")
    table.columns = distinct_names(table.columns)
    untouched, levels = (_columns_among(table, names) for names in (as_written, categories))
    levels |= set(table.select_dtypes("category"))
    last_cells = pd.Series(table.tail(1).to_numpy(dtype=object).ravel()).map(as_text).astype("str")
    markers = {name: _markers(missing, name) for name in table}
    tidy_columns(table, untouched, levels, markers, keep_words, decimal, separator, usual_decimal)

    filled = table.notna()
    nameless = table.columns.str.fullmatch(r"column \d+")
    table = table.loc[:, filled.any().to_numpy() | ~nameless]
    if not keep_empty_rows and not filled.any(axis=1).all():
        table = table[filled.any(axis=1)].reset_index(drop=True)
    if table.empty:
        raise FairexpError(f"{source} has no rows under its header.")
    return without_totals(table, last_cells)


def _markers(missing: Missing, column: str) -> set[str]:
    """A list takes the place of the usual markers. Those of one column are added to them."""
    if isinstance(missing, Mapping):
        own: Any = next((each for name, each in missing.items() if name_key(name) == name_key(column)), [])
        missing = [*MISSING, *(own if isinstance(own, list | tuple) else [own])]
    return {"", *(as_text(marker).lower() for marker in missing)}


def check_file(path: Path) -> Path:
    if not path.is_file():
        raise FairexpError(f"There is no file {path}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise FairexpError(
            f"{path} is over the limit of {MAX_FILE_BYTES // 2**30} GiB. Use a sample of its rows."
        )
    return path


def find_column(table: pd.DataFrame, name: str) -> str:
    """The table's own spelling of a column's name. Letter case, and space against underscore, may differ."""
    if name in table.columns:
        return name
    matches = [column for column in table.columns if name_key(column) == name_key(name)]
    if len(matches) != 1:
        raise unknown_choice("column", name, table.columns)
    return str(matches[0])


def find_columns(table: pd.DataFrame, names: str | Sequence[str]) -> list[str]:
    listed = [names] if isinstance(names, str) else names
    return list(dict.fromkeys(find_column(table, name) for name in listed))


def _read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet  # a tenth of a second, which a CSV file can spare

    table = pd.read_parquet(path)
    table = table.reset_index(drop=not any(table.index.names))
    # Arrow gives categories of numbers back as plain numbers, and only pandas' own note tells them apart.
    noted = (pyarrow.parquet.read_schema(path).pandas_metadata or {}).get("columns", [])
    return table.astype(
        {
            each["name"]: "category"
            for each in noted
            if each["pandas_type"] == "categorical" and each["name"] in table
        }
    )


def _read_workbook(path: Path, sheet: str | None, header: Header) -> pd.DataFrame:
    workbook = CalamineWorkbook.from_path(path)
    if sheet is None:
        filled = [name for name in workbook.sheet_names if workbook.get_sheet_by_name(name).height]
        if len(filled) != 1:
            raise FairexpError(
                f"{path} has {len(filled)} sheets with data: {listing(filled)}. Name one as the sheet."
            )
        sheet = filled[0]
    if sheet not in workbook.sheet_names:
        raise unknown_choice("sheet", sheet, workbook.sheet_names)
    rows = workbook.get_sheet_by_name(sheet).to_python(skip_empty_area=header.row is None)
    position = header.position([list(map(as_text, row)) for row in rows[:SAMPLE_LINES]], path)
    return pd.DataFrame(rows[position + 1 :], columns=list(map(as_text, rows[position])), dtype=object)


def _columns_among(table: pd.DataFrame, names: Iterable[str]) -> set[str]:
    keys = set(map(name_key, names))
    return {column for column in table if name_key(column) in keys}
