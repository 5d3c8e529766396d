"""Read a Parquet file, a partitioned folder of them, or the current version of a Delta table."""

from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa

from fairexp.errors import FairexpError

PARQUET_SUFFIXES = (".parquet", ".pq")
DELTA_LOG = "_delta_log"


def files_of(path: Path) -> list[Path]:
    """The file, or the parts of a folder, without the notes that Spark and others leave beside them."""
    if not path.is_dir():
        return [path] if path.is_file() else []
    if (path / DELTA_LOG).is_dir():
        names = pa.table(_open_delta(path).get_add_actions())["path"].to_pylist()
        return sorted(path / unquote(name) for name in names)
    found = (each for each in path.rglob("*") if each.is_file())
    parts = sorted(
        each for each in found if not any(name[0] in "._" for name in each.relative_to(path).parts)
    )
    return parts if all(each.suffix.lower() in PARQUET_SUFFIXES for each in parts) else []


def read_parquet(path: Path) -> pd.DataFrame:
    cells = _read_delta(path) if (path / DELTA_LOG).is_dir() else _read_parts(path)
    # Whole numbers with a blank among them would become floats, which cannot hold a long id.
    table = cells.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}.get)
    table = table.reset_index(drop=not any(table.index.names))
    # Arrow gives categories of numbers back as plain numbers, and only pandas' own note tells them apart.
    noted = (cells.schema.pandas_metadata or {}).get("columns", [])
    categories = [each["name"] for each in noted if each["pandas_type"] == "categorical"]
    return table.astype({name: "category" for name in categories if name in table})


def _read_options() -> Any:
    import pyarrow.dataset  # a tenth of a second, which a CSV file can spare

    # Spark's INT96 times would be read as nanoseconds, which overflow: 9999-12-31 would become 1816.
    return pyarrow.dataset.ParquetReadOptions(coerce_int96_timestamp_unit="us")


def _read_parts(path: Path) -> pa.Table:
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
    return pyarrow.dataset.dataset(files, schema, **options).to_table()


def _open_delta(path: Path) -> Any:
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    try:
        return DeltaTable(path.absolute())
    except DeltaError as error:
        raise FairexpError(f"{path} cannot be read as a Delta table: {error}") from error


def _read_delta(path: Path) -> pa.Table:
    from deltalake.exceptions import DeltaError

    try:
        return _open_delta(path).to_pyarrow_dataset(parquet_read_options=_read_options()).to_table()
    except DeltaError as error:
        raise FairexpError(
            f"{path} cannot be read as a Delta table: {error} Export it as Parquet."
        ) from error
