"""A table from the `data` section of a config, for training and for the audit alike."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from fairexp.errors import FairexpError, unknown_choice
from fairexp.storage import file_digest
from fairexp.tables import bundled
from fairexp.tables.cells import MISSING
from fairexp.tables.german import german
from fairexp.tables.labelled import LabelledTable, assign_roles
from fairexp.tables.reading import check_file, read_table
from fairexp.tables.row_roles import RowColumns, as_names

_BUNDLED: dict[str, tuple[Callable[..., LabelledTable], Path]] = {
    "adult": (bundled.adult, bundled.ADULT_FILE),
    "compas": (bundled.compas, bundled.COMPAS_FILE),
    "german": (german, bundled.FILES / "german.data.gz"),
}


def table_file(options: Mapping[str, Any]) -> Path:
    """The file that the options name, checked but not read."""
    if options["name"] not in (*_BUNDLED, "table"):
        raise unknown_choice("table", options["name"], (*_BUNDLED, "table"))
    if options.get("path") is None and options["name"] == "table":
        raise FairexpError("data=table needs data.path, a CSV, TSV, Parquet or Excel file.")
    return check_file(Path(options.get("path") or _BUNDLED[options["name"]][1]).expanduser())


def table_fingerprint(options: Mapping[str, Any]) -> str:
    return file_digest(table_file(options))


def load_table(options: Mapping[str, Any]) -> LabelledTable:
    path = table_file(options)
    if options["name"] in _BUNDLED:
        prepare, own_file = _BUNDLED[options["name"]]
        given = {key: options[key] for key in ("cut", "weight") if options.get(key) is not None}
        return prepare(sensitive=options["sensitive"], path=None if path == own_file else path, **given)
    row_columns = RowColumns.of(options)
    return assign_roles(
        read_table(path, categories=as_names(row_columns.person), **reading_options(options)),
        target=options.get("target"),
        sensitive=options.get("sensitive"),
        positive=options.get("positive"),
        drop=options.get("drop") or (),
        cut=options.get("cut"),
        negative=options.get("negative"),
        row_columns=row_columns,
        dates=options.get("dates"),
        suspects_repeats=True,
    )


def reading_options(options: Mapping[str, Any]) -> dict[str, Any]:
    missing = MISSING if options.get("missing") is None else options["missing"]
    return {
        "sheet": options.get("sheet"),
        "decimal": options.get("decimal"),
        "missing": [missing] if isinstance(missing, str) else missing,
    }
