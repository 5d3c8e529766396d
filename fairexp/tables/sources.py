"""A table from the `data` section of a config, for training and for the audit alike."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from fairexp.errors import FairexpError, setting, unknown_choice
from fairexp.tables import bundled
from fairexp.tables.cells import MISSING
from fairexp.tables.german import german
from fairexp.tables.headers import Header
from fairexp.tables.labelled import LabelledTable, assign_roles
from fairexp.tables.reading import check_file, find_columns, read_table, table_digest
from fairexp.tables.row_roles import RowColumns, as_names, columns_named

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
        raise FairexpError(f"Give {setting('data.path')}: a CSV, TSV, Parquet or Excel file.")
    return check_file(Path(options.get("path") or _BUNDLED[options["name"]][1]).expanduser())


def table_fingerprint(options: Mapping[str, Any]) -> str:
    return table_digest(table_file(options))


def load_table(options: Mapping[str, Any]) -> LabelledTable:
    path = table_file(options)
    if options["name"] in _BUNDLED:
        prepare, own_file = _BUNDLED[options["name"]]
        given = {key: options[key] for key in ("cut", "weight") if options.get(key) is not None}
        table = prepare(sensitive=options["sensitive"], path=None if path == own_file else path, **given)
        strata = columns_named(table.features, "data.within", options.get("within"))
        table = replace(table, within=table.features[strata] if strata else None)
        dropped = [name for name in as_names(options.get("drop")) if name not in table.left_out]
        return replace(table, features=table.features.drop(columns=find_columns(table.features, dropped)))
    return with_roles(read_own_table(options), options)


def read_own_table(options: Mapping[str, Any], **more: Any) -> pd.DataFrame:
    named = [name for key in ("target", "sensitive", "membership") for name in as_names(options.get(key))]
    header = Header(options.get("header"), named)
    return read_table(
        table_file(options), sheet=options.get("sheet"), header=header, **tidying_options(options) | more
    )


def tidying_options(options: Mapping[str, Any]) -> dict[str, Any]:
    def named(*keys: str) -> list[str]:
        return [name for key in keys for name in as_names(options.get(key))]

    return {
        "decimal": options.get("decimal"),
        "missing": missing_markers(options),
        # Read as a number, the date 01.2020 would turn into 1.202.
        "categories": named("categorical", "person", "dates"),
        "groups": named("sensitive", "within"),
        "unused": named("drop"),
        "keep_words": True,
    }


def with_roles(table: pd.DataFrame, options: Mapping[str, Any], needs_label: bool = True) -> LabelledTable:
    by_column = options["missing"] if isinstance(options.get("missing"), Mapping) else None
    for key, names in (("categorical", options.get("categorical")), ("missing", by_column)):
        columns_named(table, f"data.{key}", names)
    return assign_roles(
        table,
        target=options.get("target"),
        sensitive=options.get("sensitive"),
        positive=options.get("positive"),
        drop=options.get("drop") or (),
        cut=options.get("cut"),
        negative=options.get("negative"),
        row_columns=RowColumns.of(options),
        dates=options.get("dates"),
        allow=options.get("allow"),
        within=options.get("within"),
        suspects_repeats=True,
        needs_label=needs_label,
    )


def missing_markers(options: Mapping[str, Any]) -> Any:
    missing = options.get("missing")
    return MISSING if missing is None else missing if isinstance(missing, Mapping) else as_names(missing)
