"""Read CSV, TSV, Parquet and Excel files as people save them."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile

import charset_normalizer
import clevercsv
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from python_calamine import CalamineError, CalamineWorkbook

from fairexp.errors import FairexpError, listing, unknown_choice, warn
from fairexp.groups import as_text
from fairexp.tables.cells import MISSING, tidy_columns

MAX_FILE_BYTES = 4 * 2**30
MAX_COLUMNS = 20_000
SAMPLE_LINES = 60
SAMPLE_CHARACTERS = 100_000
EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_table(
    path: Path,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    missing: Sequence[str] = MISSING,
    as_written: Iterable[str] = (),
    categories: Iterable[str] = (),
    keep_empty_rows: bool = False,
    usual_decimal: str | None = None,
) -> pd.DataFrame:
    """A table whose columns are numbers (float) or text, with empty cells as NaN.

    Columns named in `as_written`, such as paths and prose, keep their text untouched. Those named in
    `categories` are tidied, but stay text even if they look like numbers.
    `keep_empty_rows` keeps rows that have cells but no values, for output that must line up with the file.
    `usual_decimal` is the decimal mark to assume if the file itself does not show which it uses.
    """
    check_file(path)
    separator = ""
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            table = pd.read_parquet(path)
            table = table.reset_index(drop=not any(table.index.names))
        elif path.suffix.lower() in EXCEL_SUFFIXES:
            table = _read_workbook(path, sheet)
        else:
            table, separator = _read_delimited(path)
    except (pa.ArrowException, CalamineError, BadZipFile, csv.Error, clevercsv.Error, UnicodeError) as error:
        raise FairexpError(
            f"{path} cannot be read as a table: {error}. Save or download it again."
        ) from error
    if table.shape[1] > MAX_COLUMNS:
        raise FairexpError(f"{path} has {table.shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}.")
    table.columns = _distinct_names(table.columns)
    untouched, levels = (_columns_among(table, names) for names in (as_written, categories))
    tidy_columns(
        table,
        untouched,
        levels,
        decimal=decimal,
        missing=missing,
        separator=separator,
        usual_decimal=usual_decimal,
    )
    filled = table.notna()
    nameless = table.columns.str.fullmatch(r"column \d+")
    table = table.loc[:, filled.any().to_numpy() | ~nameless]
    if not keep_empty_rows and not filled.any(axis=1).all():
        table = table[filled.any(axis=1)].reset_index(drop=True)
    if table.empty:
        raise FairexpError(f"{path} has no rows under its header.")
    return table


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


def name_key(name: str) -> str:
    return " ".join(str(name).replace("_", " ").casefold().split())


def _columns_among(table: pd.DataFrame, names: Iterable[str]) -> set[str]:
    keys = set(map(name_key, names))
    return {column for column in table if name_key(column) in keys}


def _read_delimited(path: Path) -> tuple[pd.DataFrame, str]:
    decoded = charset_normalizer.from_path(
        path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1
    ).best()
    if decoded is None:
        raise FairexpError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Unpack it, or save it as CSV."
        )
    content = decoded.output()
    del decoded
    opening = content[: 20 * SAMPLE_CHARACTERS].decode(errors="ignore")
    if opening.lstrip().lower().startswith(("<!doctype", "<html", "<?xml")):
        raise FairexpError(f"{path} is a web page, not a table. Download the file itself again.")
    lines = list(islice(io.StringIO(opening, newline=""), SAMPLE_LINES))
    dialect = clevercsv.Sniffer().sniff("".join(lines)[:SAMPLE_CHARACTERS], delimiters=list(",;\t|"))
    separator = (dialect and dialect.delimiter) or ","
    reader = csv.reader(io.StringIO(opening, newline=""), delimiter=separator, skipinitialspace=True)
    sample = [(row, reader.line_num) for row in islice(reader, SAMPLE_LINES)]
    rows = [row for row, _ in sample]
    position = _header_position(rows, path)
    header, lines_above = sample[position]
    if position and len(header) - 1 == sum(map(bool, rows[position - 1])) == len(rows[position - 1]) > 1:
        # One name too few: every row ends in a separator, or starts with R's row name.
        names, lines_above = sample[position - 1]
        header = ["", *names] if any(row[-1] for row in rows[position:] if row) else [*names, ""]

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        return "error" if row.text.strip(separator + " \t\x1a") else "skip"

    names = [str(place) for place in range(len(header))]
    start = sum(len(line.encode()) for line in islice(io.StringIO(opening, newline=""), lines_above))
    if not content[start : start + SAMPLE_CHARACTERS].strip():
        raise FairexpError(f"{path} has no rows under its header.")
    # Every cell is read as text: what counts as a number depends on the whole file.
    cells = pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(content)[start:]),
        pyarrow.csv.ReadOptions(column_names=names, block_size=2**24),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=len(names) > 1,
            invalid_row_handler=skip_if_blank,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    if b'"' in content and any(pc.any(pc.match_substring_regex(each, "[\r\n]")).as_py() for each in cells):
        _check_quotes(content, separator, path)
    return cells.to_pandas().set_axis(header, axis=1), separator


def _check_quotes(content: bytes, separator: str, path: Path) -> None:
    """Arrow lets a stray quote swallow the rows after it, without a word. Python's strict reader does not."""
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(
        io.TextIOWrapper(io.BytesIO(content), "utf-8", newline=""), delimiter=separator, strict=True
    )
    line = 0
    try:
        for _ in reader:
            line = reader.line_num
    except csv.Error as error:
        raise FairexpError(f"{path} has a stray or unclosed quote in the row on line {line + 1}.") from error


def _read_workbook(path: Path, sheet: str | None) -> pd.DataFrame:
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
    rows = workbook.get_sheet_by_name(sheet).to_python()
    position = _header_position([list(map(as_text, row)) for row in rows[:SAMPLE_LINES]], path)
    return pd.DataFrame(rows[position + 1 :], columns=list(map(as_text, rows[position])), dtype=object)


def _header_position(rows: list[list[str]], path: Path) -> int:
    """The first row that is about as full as the table is wide. Titles and notes above it are not."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise FairexpError(f"{path} is empty.")
    widths = Counter(
        len(row) for row, count in zip(rows, filled, strict=True) if count >= min(2, max(filled))
    )
    width = max(widths, key=lambda each: (widths[each], each))
    # One name may be absent, as over an index column.
    enough = max(min(2, max(filled)), min(max(filled) - 1, 0.8 * max(filled)))
    position = next((at for at, row in enumerate(rows) if len(row) >= width and filled[at] >= enough), None)
    if position is None:
        raise FairexpError(f"{path} has no header that names its {width} columns.")
    return position


def _distinct_names(header: Iterable[object]) -> list[str]:
    names: dict[str, None] = {}
    for position, cell in enumerate(header, start=1):
        name = str(cell).strip() or f"column {position}"
        if name in names:
            warn(f"Two columns are named {name!r}. The later one is read as '{name} ({position})'.")
            name = f"{name} ({position})"
        names[name] = None
    return list(names)
