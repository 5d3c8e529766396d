"""Tell a finished run from one whose files have since been lost or cut short, as by a copy that failed."""

from itertools import count
from pathlib import Path

from safetensors import SafetensorError, safe_open

from fairexp.storage import read_json

RESULTS_FILE = "results.csv"
# These come and go after a run has finished.
_PASSING = ("checkpoints", "mirror.json", "run.json", "config.yaml")


def file_sizes(folder: Path) -> dict[str, int]:
    names = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    kept = (name for name in names if name.parts[0] not in _PASSING and not name.parts[0].startswith("."))
    return {name.as_posix(): (folder / name).stat().st_size for name in kept}


def damage_in(folder: Path) -> str:
    """A sentence that names the first damaged file, or nothing. A run that never finished is not damaged."""
    if not (folder / RESULTS_FILE).is_file() and (
        not (folder / "run.json").is_file() or (folder / "checkpoints").exists()
    ):
        return ""
    file = folder / "run.json"
    try:
        stored = read_json(file)
        for name, size in stored.get("files", {}).items():
            # A text file grows when a copy to Windows changes its line ends.
            if (file := folder / name).stat().st_size < size:
                raise ValueError
        if stored["format_version"] == 1:  # it listed no files
            for file in folder / "model.safetensors", folder / "held_out.safetensors":
                safe_open(file, framework="numpy")
            if stored["data"]["kind"] == "table":
                read_json(file := folder / "inputs" / "encoding.json")
            lines = (file := folder / RESULTS_FILE).read_bytes().count(b"\n")
            if lines <= len(stored["lams"]) * len(stored["data"]["rows"]):
                raise ValueError
            (file := folder / "group_rates.csv").stat()
    except (FileNotFoundError, ValueError, KeyError, AttributeError, SafetensorError):
        return f"{file} is {'cut short or damaged' if file.exists() else 'missing'}."
    return ""


def move_aside(folder: Path, home: Path) -> Path:
    """All but the folder's lock, which its caller holds."""
    aside = next(path for number in count(1) if not (path := home / f"{folder.name}-{number}").exists())
    aside.mkdir(parents=True)
    for entry in list(folder.iterdir()):
        if not entry.name.startswith(".lock"):
            entry.rename(aside / entry.name)
    return aside
