"""Read CSV, TSV, Parquet and Excel files as people save them."""

import csv
import zlib
from collections.abc import Sequence
from gzip import BadGzipFile
from lzma import LZMAError
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from fairexp.errors import FairexpError, listing, setting, unknown_choice, warn
from fairexp.metrics.groups import as_text
from fairexp.storage import digest, file_digest
from fairexp.tables.cells import Tidying
from fairexp.tables.delimited import MAX_FILE_BYTES, read_delimited
from fairexp.tables.headers import (
    SAMPLE_LINES,
    Header,
    distinct_names,
    is_row_of_units,
    name_key,
    without_totals,
)

MAX_COLUMNS = 20_000
MIN_COLUMNS_OF_A_SPACER = 3
PARQUET_SUFFIXES = (".parquet", ".pq")
EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_UNREADABLE = (pa.ArrowException, CalamineError, csv.Error, clevercsv.Error, UnicodeError)
_BADLY_PACKED = (BadZipFile, BadGzipFile, LZMAError, zlib.error, EOFError)


def read_table(
    path: Path, *, sheet: str | None = None, header: Header | None = None, **tidying: Any
) -> pd.DataFrame:
    """A file's table, as `tidied` returns it."""
    check_file(path)
    separator, header = "", header or Header()
    try:
        if path.is_dir() or path.suffix.lower() in PARQUET_SUFFIXES:
            table = _read_parquet(path)
        elif path.suffix.lower() in EXCEL_SUFFIXES:
            table = _read_workbook(path, sheet, header)
        else:
            table, separator = read_delimited(path, header)
    except (*_UNREADABLE, *_BADLY_PACKED) as error:
        raise FairexpError(
            f"{path} cannot be read as a table: {error}. Save or download it again."
        ) from error
    header.check_names(table, path)
    tidying["decimal_key"] = header.key_for("decimal")
    is_sheet = path.suffix.lower() in EXCEL_SUFFIXES
    return tidied(table, str(path), separator=separator, has_spacers=is_sheet, **tidying)


def tidied(
    table: pd.DataFrame,
    source: str,
    *,
    keep_empty_rows: bool = False,
    has_spacers: bool = False,
    **tidying: Any,
) -> pd.DataFrame:
    """A table whose columns are numbers (float), text or categories, with empty cells as NaN.

    `tidying` has the fields of Tidying. With `keep_empty_rows`, for output that must line up with the file, the
    index is each row's place in it, and a row without values is kept. Those that trail a wide table are
    no one's, and nor are a sheet's, which `has_spacers` where a text file has blank lines.
    """
    if table.shape[1] > MAX_COLUMNS:
        raise FairexpError(f"{source} has {table.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}.")
    table.columns = distinct_names(table.columns)
    last_cells = pd.Series(table.tail(1).to_numpy(dtype=object).ravel()).map(as_text).astype("str")
    if len(table) and is_row_of_units(table):
        warn("The row under the header holds units or remarks, and is left out.")
        table = table.iloc[1:].infer_objects()
    Tidying(**tidying).apply(table)

    filled = table.notna()
    nameless = table.columns.str.fullmatch(r"column \d+")
    table, is_filled = table.loc[:, filled.any().to_numpy() | ~nameless], filled.any(axis=1).to_numpy()
    if not keep_empty_rows:
        table = (table if is_filled.all() else table[is_filled]).reset_index(drop=True)
    elif table.shape[1] >= MIN_COLUMNS_OF_A_SPACER and not is_filled.all():
        is_filled = np.trim_zeros(is_filled, "b")
        table = table.iloc[: len(is_filled)]
        if has_spacers and not is_filled.all():
            warn(
                f"{(~is_filled).sum():,} empty rows of the sheet are skipped. Match the output by an id, which "
                f"{setting('keep')} copies."
            )
            table = table[is_filled]
    if table.empty:
        raise FairexpError(f"{source} has no rows under its header.")
    return without_totals(table, last_cells)


def files_of(path: Path) -> list[Path]:
    """The file, or the parts of a Parquet folder, without the notes that Spark and others leave beside them."""
    if not path.is_dir():
        return [path] if path.is_file() else []
    found = (each for each in path.rglob("*") if each.is_file())
    parts = sorted(
        each for each in found if not any(name[0] in "._" for name in each.relative_to(path).parts)
    )
    return parts if all(each.suffix.lower() in PARQUET_SUFFIXES for each in parts) else []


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
    import pyarrow.dataset  # a tenth of a second, which a CSV file can spare

    files = list(map(str, files_of(path)))
    options = {"partitioning": "hive", "partition_base_dir": str(path)} if path.is_dir() else {}
    first = pyarrow.dataset.dataset(files, format="parquet", **options)
    # Arrow would go by the first part alone, and lose a column that only later ones have.
    schemas = [first.schema, *(part.physical_schema for part in first.get_fragments())]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    cells = pyarrow.dataset.dataset(files, schema, format="parquet", **options).to_table()
    # Whole numbers with a blank among them would become floats, which cannot hold a long id.
    table = cells.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}.get)
    table = table.reset_index(drop=not any(table.index.names))
    # Arrow gives categories of numbers back as plain numbers, and only pandas' own note tells them apart.
    noted = (first.schema.pandas_metadata or {}).get("columns", [])
    categories = [each["name"] for each in noted if each["pandas_type"] == "categorical"]
    return table.astype({name: "category" for name in categories if name in table})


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
