"""Tell a finished run from one whose files have since been lost, cut short or changed, as by a copy that failed."""

import hashlib
from collections.abc import Mapping
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from fairexp.storage import digest, file_digest, files_in, read_json

RESULTS_FILE = "results.csv"
_TEXT = (".csv", ".json", ".txt", ".yaml")
# These come and go after a run has finished.
_PASSING = ("checkpoints", "mirror.json", "run.json", "config.yaml")


def file_sizes(folder: Path) -> dict[str, int]:
    names = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    kept = (name for name in names if name.parts[0] not in _PASSING and not name.parts[0].startswith("."))
    return {name.as_posix(): (folder / name).stat().st_size for name in kept}


def checksums(folder: Path, results: Path, info: Mapping[str, Any]) -> dict[str, str]:
    """Of each file that `info` lists, with `results` for results.csv, and of what decides in run.json itself."""
    files = {name: results if name == RESULTS_FILE else folder / name for name in info["files"]}
    sums = {
        name: _checksum(file, (stat := file.stat()).st_ctime_ns, stat.st_size) for name, file in files.items()
    }
    deciding = [
        info["lams"],
        info["cutoffs"],
        info["favourable"],
        info["data"]["negative"],
        info["data"]["positive"],
    ]
    return sums | {"run.json": digest(deciding)}


@lru_cache(maxsize=4096)
def _checksum(file: Path, _changed: int, _size: int) -> str:
    if file.suffix not in _TEXT:
        return file_digest(file)
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:12]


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
            file = folder / name
            if file.stat().st_size < size:
                raise ValueError
        recorded = stored.get("checksums")
        if recorded:
            for name, found in checksums(folder, folder / RESULTS_FILE, stored).items():
                if recorded.get((file := folder / name).relative_to(folder).as_posix()) != found:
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


def unchanged_files(folder: Path) -> set[str]:
    """The files of a run that are as fairexp wrote them."""
    stored = read_json(folder / "run.json")
    listed = files_in(folder).intersection(stored["files"])
    return {"run.json"} | {
        name
        for name in listed
        if stored["checksums"].get(name)
        == _checksum(file := folder / name, file.stat().st_ctime_ns, file.stat().st_size)
    }


def move_aside(folder: Path, home: Path) -> Path:
    """All but the folder's lock, which its caller holds."""
    aside = next(path for number in count(1) if not (path := home / f"{folder.name}-{number}").exists())
    aside.mkdir(parents=True)
    for entry in list(folder.iterdir()):
        if not entry.name.startswith(".lock"):
            entry.rename(aside / entry.name)
    return aside
