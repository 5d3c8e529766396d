"""The table that a `data` section names, whether ours or another package's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairexp.configuration.targets import build
from fairexp.configuration.trust import trusted_section
from fairexp.tables.dataset import Dataset
from fairexp.tables.prepared import BENEATH
from fairexp.tables.rows import DataContext


def prepared_table(
    data: Mapping[str, Any], seed: int, max_rows: int | None = None, data_dir: str = "data"
) -> Dataset:
    """Nothing is read until it is asked for. One of ours is built without its DataModule, and so without torch."""
    beneath = BENEATH.get(data["_target_"])
    if beneath:
        data = {**data, "_target_": f"{beneath.__module__}.{beneath.__name__}"}
    context = DataContext(Path(data_dir), Path(), seed, max_rows=max_rows)
    return build(Dataset, "data", trusted_section("data", data), context)  # type: ignore[type-abstract]
