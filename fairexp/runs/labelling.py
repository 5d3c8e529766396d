"""A run's label is a display name for its method. It affects no result, so a finished run can be relabelled."""

from fairexp.runs.folder import RunFolder
from fairexp.storage import read_json, write_json


def relabel(folder: RunFolder, label: str | None) -> None:
    """Change a finished run's label. With `label=None`, the run keeps the label that it has."""
    if label is None or not folder.is_finished:
        return
    file = folder.path / "run.json"
    stored = read_json(file)
    if stored["config"].get("label") != label:
        stored["config"]["label"] = label
        folder.save_config(stored["config"])
        write_json(file, stored)
