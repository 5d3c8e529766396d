"""The decisions in a large file. DuckDB sums a Parquet table where it lies, and any other from a parsed copy."""

import atexit
import glob
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fairexp.audit.options import AuditOptions
from fairexp.audit.sources.audited import AuditedDecisions
from fairexp.audit.sources.engine_roles import Roles, can_be_summed
from fairexp.audit.sources.from_engine import audit_on_engine
from fairexp.errors import FairexpError, recorded_warnings
from fairexp.storage import digest
from fairexp.tables.cells import as_measured, as_text_column
from fairexp.tables.dates import as_datetimes
from fairexp.tables.declared import columns_by_role
from fairexp.tables.engines import DuckDBTable
from fairexp.tables.inference import parse_columns
from fairexp.tables.names import columns_named
from fairexp.tables.other_rows import are_totals, holds_a_number
from fairexp.tables.parquet import ParquetTable, files_of, is_delta
from fairexp.tables.reading import RawTable, without_empty_rows
from fairexp.tables.sampling import is_text, sample_of, sample_size
from fairexp.tables.sources import own_stream
from fairexp.tables.streams import TableStream
from fairexp.tables.writing import writing_table
from fairexp.terminal import progress

ENGINE_MEMORY = "1GB"  # past it, DuckDB works on the disk


def audit_large_file(options: AuditOptions) -> AuditedDecisions | None:
    """Audit a large file with DuckDB. Return None if the table is small, or the audit needs every row in memory."""
    stream = own_stream(options.data) if options.data["name"] == "table" and can_be_summed(options) else None
    if stream is None or not stream.is_large:
        return None
    keys, measures = _keys_and_measures(stream, options)
    size = sample_size(len(stream.names))
    # Only fairexp's own parser knows decimal commas, units and formats of dates.
    needs_parsing = any(is_text(stream.types[name]) for name in measures)
    if not needs_parsing:
        sample = sample_of(stream, size, options.seed)
        roles = Roles.of(sample, options)
        needs_parsing = roles.has_other_rows or any(is_text(stream.types[name]) for name in roles.cuts)
    if needs_parsing:
        sample = sample_of(stream, size, options.seed, by_value=keys + measures, by_form=keys + measures)
        roles = Roles.of(sample, options)
    scratch = Path(tempfile.mkdtemp(prefix="fairexp-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    connection = _connection(scratch)
    if needs_parsing:
        copy = _parsed_copy(stream, roles, sample.rows, scratch / "rows.parquet")
        table = DuckDBTable.of(
            connection.read_parquet(glob.escape(str(copy))), list(range(len(roles.all))), roles.all
        )
    else:
        table = _in_place(stream, connection)
    audited = audit_on_engine(table, sample, roles, options, has_every_value=needs_parsing)
    return replace(audited, fingerprint=_fingerprint(stream.path))


def _keys_and_measures(stream: TableStream, options: AuditOptions) -> tuple[list[str], list[str]]:
    """The columns that divide the rows, and those that hold a number or a time."""
    header = pd.DataFrame(columns=stream.names)
    named = columns_by_role(header, options.table_keys)
    levels = columns_named(header, "data.within", options.data.get("within"))
    keys = [*named.get("group", []), *levels, *named.get("label", [])]
    return keys, [name for role in (options.column_key, "weight", "time") for name in named.get(role, [])]


def _connection(scratch: Path) -> Any:
    import duckdb

    no_downloads = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    limits: dict[str, Any] = {
        "memory_limit": ENGINE_MEMORY,
        "temp_directory": str(scratch),
        "preserve_insertion_order": False,
    }
    connection = duckdb.connect(config={**no_downloads, **limits})
    connection.execute("SET enable_progress_bar = false")
    return connection


def _in_place(stream: TableStream, connection: Any) -> DuckDBTable:
    """Open a Parquet table in DuckDB without copying it.

    DuckDB's reader is three times as quick as Arrow's. Arrow's is used for a Delta table or a stored pandas
    index.
    """
    assert isinstance(stream.file, ParquetTable)
    dataset = stream.file.dataset
    header = stream.file.header
    relation = None
    if not is_delta(stream.path):
        files = [glob.escape(str(file.absolute())) for file in files_of(stream.path)]
        relation = connection.read_parquet(files, union_by_name=True, hive_partitioning=stream.path.is_dir())
    stored = [name for name in header if name in dataset.schema.names]
    columns = relation.columns if relation is not None else []
    if not set(stored) <= set(columns):
        relation = connection.from_arrow(dataset)
        columns = dataset.schema.names
    names = [stream.names[header.index(name)] for name in stored]
    return DuckDBTable.of(relation, [columns.index(name) for name in stored], names)


def _parsed_copy(stream: TableStream, roles: Roles, rows: int, path: Path) -> Path:
    """Write the columns that have a role to Parquet, with numbers and times parsed.

    Rows of units or of totals are left out.
    """
    start = 0
    with writing_table(path) as write, recorded_warnings(), progress("Reading", rows) as advance:
        for part in stream.parts():
            cells = without_empty_rows(stream.cells(part).set_axis(stream.names, axis=1))
            if not start and roles.schema.units_row and not holds_a_number(cells.iloc[0]):
                cells = cells.iloc[1:]
            cells = cells[~are_totals(cells, roles.schema)] if roles.has_other_rows else cells
            try:
                columns = {str(place): _parsed(cells[name], roles) for place, name in enumerate(roles.all)}
                write(pa.table(columns))
            except FairexpError as error:
                raise FairexpError(f"Among rows {start + 1:,} to {start + len(part):,}: {error}") from error
            start += len(part)
            advance(len(part))
    return path


def _parsed(cells: pd.Series, roles: Roles) -> pa.Array:
    name = str(cells.name)
    if name not in (*roles.numbers, roles.time):
        return pa.array(as_text_column(cells), pa.large_string())
    numbers = as_measured(parse_columns(RawTable(cells.to_frame(), ""), roles.schema, {})[0][name])
    if name == roles.time and roles.schema.entry(name).format:
        return pa.array(as_datetimes(np.floor(numbers.to_numpy()))).cast(pa.date32())
    return pa.array(numbers, pa.float64())


def _fingerprint(path: Path) -> str:
    """A digest of the files' names, sizes and times. Hashing every byte would cost as much as the audit."""
    return digest([[file.name, file.stat().st_size, file.stat().st_mtime_ns] for file in files_of(path)])
