"""Whether this release reads a user's table as the release that stored a run did."""

from typing import Any

from fairexp.errors import FairexpError
from fairexp.fitting.stored import read_encoder
from fairexp.runs.folder import RunFolder
from fairexp.tables.dataset import Dataset
from fairexp.tables.encoding import TableEncoder

# What a stored column says of how its cells were read.
_READING = ("levels", "median", "codes", "words")


def needs_rereading(folder: RunFolder) -> bool:
    """Whether a finished run read its table under format 3, which went partly by the columns' names."""
    return folder.info.format_version == 3 and folder.info.config["data"]["name"] == "table"


def reading_notice(folder: RunFolder, data: Any) -> str:
    if not needs_rereading(folder):
        return ""
    try:
        difference = _difference(folder, data)
    except FairexpError as error:
        return f"This release would stop on the table of this stored run. {error}"
    return difference and (
        f"This release finds {difference} in the table than the stored run did. Repeat the command with force=true "
        "to compute it again."
    )


def _difference(folder: RunFolder, data: Dataset) -> str:
    rows = data.rows
    stored = folder.info.data
    if list(rows.groups.names) != stored.groups:
        return "other groups"
    if {split: len(ids) for split, ids in rows.splits.items()} != stored.rows:
        return "other rows or people"
    for split, stored_rows in folder.held_out().items():
        if (
            set(stored_rows.rows) != set(rows.splits[split])
            or (rows.groups.codes[stored_rows.rows] != stored_rows.groups.codes).any()
        ):
            return "other people or groups"
    return "other columns or codes" if _as_read(data.encoder) != _as_read(read_encoder(folder)) else ""


def _as_read(encoder: TableEncoder | None) -> dict[str, list[Any]]:
    columns = encoder.to_json() if encoder else []
    return {column["name"]: [column.get(key) for key in _READING] for column in columns}
