"""Read a Parquet file, a partitioned folder of them, or the current version of a Delta table."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from fairexp.errors import FairexpError

PARQUET_SUFFIXES = (".parquet", ".pq")
DELTA_LOG = "_delta_log"


def files_of(path: Path) -> list[Path]:
    """Return the file itself, or a folder's Parquet files, without the marker files that Spark and others leave."""
    if not path.is_dir():
        return [path] if path.is_file() else []
    if is_delta(path):
        names = pa.table(_open_delta(path).get_add_actions())["path"].to_pylist()
        return sorted(path / unquote(name) for name in names)
    files = (file for file in path.rglob("*") if file.is_file())
    parts = sorted(
        file for file in files if not any(name[0] in "._" for name in file.relative_to(path).parts)
    )
    return parts if all(part.suffix.lower() in PARQUET_SUFFIXES for part in parts) else []


def is_parquet(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in PARQUET_SUFFIXES


def is_delta(path: Path) -> bool:
    return (path / DELTA_LOG).is_dir()


@dataclass(frozen=True)
class ParquetTable:
    """A Parquet table. `dataset` is a lazy `pyarrow.dataset.Dataset`."""

    dataset: Any
    separator = ""

    @classmethod
    def open(cls, path: Path) -> Self:
        return cls(_delta_dataset(path) if is_delta(path) else _dataset_of_parts(path))

    @property
    def header(self) -> list[str]:
        return self.schema.names

    @cached_property
    def schema(self) -> pa.Schema:
        """The Arrow schema. An index that pandas saved comes first if it has a name, and is otherwise dropped."""
        stored = self.dataset.schema
        index = [name for name in self._pandas_notes.get("index_columns", []) if name in stored.names]
        named = [stored.field(name) for name in index if not name.startswith("__index_level_")]
        counter = [pa.field(self._counter["name"], pa.int64())] if self._counter else []
        return pa.schema([*counter, *named, *(field for field in stored if field.name not in index)])

    @property
    def categories(self) -> list[str]:
        """The categorical columns. Arrow returns numeric categories as plain numbers, so pandas' metadata is used."""
        columns = self._pandas_notes.get("columns", [])
        return [column["name"] for column in columns if column["pandas_type"] == "categorical"]

    @cached_property
    def rows(self) -> int:
        return self.dataset.count_rows()

    def batches(self) -> Iterator[pa.RecordBatch]:
        import pyarrow.dataset

        # Reading ahead, or buffering a file's columns, would take memory that grows with the file.
        unbuffered = pyarrow.dataset.ParquetFragmentScanOptions(pre_buffer=False, use_buffered_stream=True)
        options = {"batch_readahead": 0, "fragment_scan_options": unbuffered}
        start = 0
        for file in self.dataset.get_fragments():
            for row_group in file.split_by_row_group():
                for batch in row_group.to_batches(self.dataset.schema, **options):
                    if self._counter:
                        positions = np.arange(start, start + len(batch))
                        counted = self._counter["start"] + self._counter["step"] * positions
                        batch = batch.append_column(self._counter["name"], pa.array(counted))
                    start += len(batch)
                    yield batch.select(self.header).replace_schema_metadata()

    @cached_property
    def _pandas_notes(self) -> dict[str, Any]:
        return self.dataset.schema.pandas_metadata or {}

    @cached_property
    def _counter(self) -> dict[str, Any] | None:
        """The description of a named RangeIndex, of which pandas saves only the `start`, `stop` and `step`."""
        for index in self._pandas_notes.get("index_columns", []):
            is_named_range = isinstance(index, dict) and index["name"] not in (
                None,
                *self.dataset.schema.names,
            )
            if is_named_range and len(range(index["start"], index["stop"], index["step"])) == self.rows:
                return index | {"name": str(index["name"])}
        return None


def _read_options() -> Any:
    import pyarrow.dataset  # a tenth of a second, which a CSV file can spare

    # Spark's INT96 times would be read as nanoseconds, which overflow: 9999-12-31 would become 1816.
    return pyarrow.dataset.ParquetReadOptions(coerce_int96_timestamp_unit="us")


def _dataset_of_parts(path: Path) -> Any:
    import pyarrow.dataset

    files = list(map(str, files_of(path)))
    options: dict[str, Any] = {"format": pyarrow.dataset.ParquetFileFormat(_read_options())}
    # Arrow would go by the first part alone, and lose a column that only later ones have.
    parts = pyarrow.dataset.dataset(files, **options).get_fragments()
    schema = pa.unify_schemas([part.physical_schema for part in parts], promote_options="permissive")
    if path.is_dir():
        keys = dict.fromkeys(
            unquote(folder.partition("=")[0])
            for file in files
            for folder in Path(file).relative_to(path).parts[:-1]
            if "=" in folder
        )
        # polars keeps the partitioning columns in the files too. The others are text, as a CSV file's cells are.
        in_names_only = [pa.field(key, pa.string()) for key in keys if key not in schema.names]
        if in_names_only:
            partitioning = pyarrow.dataset.partitioning(pa.schema(in_names_only), flavor="hive")
            options |= {"partitioning": partitioning, "partition_base_dir": str(path)}
            schema = pa.schema([*schema, *in_names_only], schema.metadata)
    return pyarrow.dataset.dataset(files, schema, **options)


def _open_delta(path: Path) -> Any:
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    try:
        return DeltaTable(path.absolute())
    except DeltaError as error:
        raise FairexpError(f"{path} cannot be read as a Delta table: {error}") from error


def _delta_dataset(path: Path) -> Any:
    from deltalake.exceptions import DeltaError

    try:
        return _open_delta(path).to_pyarrow_dataset(parquet_read_options=_read_options())
    except DeltaError as error:
        raise FairexpError(
            f"{path} cannot be read as a Delta table: {error} Export it as Parquet."
        ) from error
