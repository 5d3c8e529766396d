"""Write a table of any size as CSV or Parquet, a part at a time. The file appears only once it is whole."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from fairexp.storage import FORMULA_START, SIGNED_NUMBER, atomic
from fairexp.tables.parquet import PARQUET_SUFFIXES


@contextmanager
def writing_table(path: Path) -> Iterator[Callable[[pa.Table], None]]:
    """Yield a function that adds rows. Every part has the columns and types of the first."""
    with atomic(path) as scratch, ExitStack() as files:
        writer: Any = None

        def write(rows: pa.Table) -> None:
            nonlocal writer
            if writer is None:
                writer = _writer(files.enter_context(scratch.open("wb")), path, rows.schema, files)
            writer.write_table(rows)

        yield write


def _writer(file: IO[bytes], path: Path, schema: pa.Schema, files: ExitStack) -> Any:
    if path.suffix.lower() not in PARQUET_SUFFIXES:
        return _CsvWriter(file, schema.names)
    import pyarrow.parquet

    # A dictionary of scores would be built for each part, only to overflow.
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    return files.enter_context(pyarrow.parquet.ParquetWriter(file, schema, use_dictionary=repeating))


class _CsvWriter:
    """Writes CSV with minimal quoting. Arrow's writer quotes all text, which tools such as cut and awk do not
    expect.
    """

    def __init__(self, file: IO[bytes], names: list[str]) -> None:
        self.file = file
        self.write_table(pa.table({name: [name] for name in names}))

    def write_table(self, rows: pa.Table) -> None:
        cells = [_as_cells(column.combine_chunks()) for column in rows.columns]
        lines = pc.binary_join_element_wise(*cells, ",", null_handling="replace")
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
        self.file.write(text[0].as_buffer())
        self.file.write(b"\n")


def _as_cells(column: pa.Array) -> pa.Array:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.cast(pa.string())
    encoded = column.cast(pa.string()).dictionary_encode()
    text = encoded.dictionary
    # A spreadsheet would run this as a formula, unless it has an apostrophe in front.
    is_formula = pc.and_not(
        pc.match_substring_regex(text, f"^[{FORMULA_START}]"),
        pc.match_substring_regex(text, f"^{SIGNED_NUMBER}$"),
    )
    text = pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, '[",\r\n]'), quoted, text).take(encoded.indices)
