"""The cells of a CSV or TSV file, compressed or not, as text."""

import bz2
import csv
import gzip
import io
import lzma
from itertools import islice
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import charset_normalizer
import clevercsv
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fairexp.errors import FairexpError, listing
from fairexp.tables.headers import SAMPLE_LINES, Header

MAX_FILE_BYTES = 4 * 2**30
SAMPLE_CHARACTERS = 100_000
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def read_delimited(path: Path, wanted: Header) -> tuple[pd.DataFrame, str]:
    """The cells under the header, and the separator."""
    encodings = ["utf_8", "utf_16", "cp1252"]
    decoded = charset_normalizer.from_bytes(_unpacked(path), cp_isolation=encodings, threshold=1).best()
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
    position = wanted.position(rows, path)
    header, lines_above = sample[position]
    if (
        position
        and not wanted.row
        and len(header) - 1 == sum(map(bool, rows[position - 1])) == len(rows[position - 1]) > 1
    ):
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


def _unpacked(path: Path) -> bytes:
    suffix = path.suffix.lower()
    if suffix != ".zip" and suffix not in _OPENERS:
        return path.read_bytes()
    with _only_member(path) if suffix == ".zip" else _OPENERS[suffix](path) as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise FairexpError(f"{path} unpacks to over {MAX_FILE_BYTES // 2**30} GiB. Use a sample of its rows.")
    return content


def _only_member(path: Path) -> IO[bytes]:
    with ZipFile(path) as archive:
        # macOS adds hidden files of its own to an archive.
        names = [each.filename for each in archive.infolist() if not each.is_dir()]
        names = [name for name in names if not Path(name).name.startswith(".")]
        if len(names) != 1:
            raise FairexpError(f"{path} should hold one table, but holds {listing(names, 8)}. Unpack it.")
        return archive.open(names[0])
