"""A run's label is what people call its method. It decides nothing, so a finished run can be given another."""

from fairexp.runs.folder import RunFolder
from fairexp.storage import read_json, write_json


def relabel(folder: RunFolder, label: str | None) -> None:
    """A command that gives no label leaves the run's own."""
    if label is None or not folder.is_finished:
        return
    stored = read_json(file := folder.path / "run.json")
    if stored["config"].get("label") != label:
        stored["config"]["label"] = label
        folder.save_config(stored["config"])
        write_json(file, stored)
