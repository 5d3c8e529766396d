"""Atomic writes, and the digests that name what is written."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

PARTIAL = ".partial-"
FORMULA_START = "-=+@\t\r"
SIGNED_NUMBER = r"[-+][0-9]+(\.[0-9]+)?"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or a folder, which takes the place of `path` only on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield scratch
        if scratch.is_file():
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        elif path.is_dir():
            shutil.rmtree(path)
        scratch.replace(path)
    except OSError as error:
        # A full disk names no file, and other faults name the scratch path.
        if error.errno and (error.filename is None or PARTIAL in str(error.filename)):
            error.filename = str(path)
            error.filename2 = None
        raise
    finally:
        _remove(scratch)


@contextmanager
def replacing_files(folder: Path, ours: Collection[str]) -> Iterator[Path]:
    """Yield a scratch folder whose files then replace the files `ours` in `folder`. A user's files there are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    scratch = folder / f"{PARTIAL}{uuid.uuid4().hex[:8]}"
    present = files_in(folder)
    try:
        yield scratch
        written = files_in(scratch)
        taken = sorted((present & written) - set(ours))
        if taken:
            raise FileExistsError(
                f"{folder / taken[0]} is not one that fairexp wrote. Move it, or choose another folder."
            )
        for name in written:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).replace(folder / name)
        for name in present.intersection(ours) - written:
            (folder / name).unlink()
    finally:
        _remove(scratch)


def files_in(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()}


def remove_partial_writes(folder: Path) -> None:
    """Clear what a killed writer left. Only the holder of the folder's lock may call this."""
    for leftover in folder.glob(f"{PARTIAL}*"):
        _remove(leftover)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.rename(columns=_as_spreadsheet_text)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].map(_as_spreadsheet_text)
    with atomic(path) as scratch:
        safe.to_csv(scratch, index=False)


def _as_spreadsheet_text(cell: Any) -> Any:
    is_formula = (
        isinstance(cell, str)
        and cell.startswith(tuple(FORMULA_START))
        and not re.fullmatch(SIGNED_NUMBER, cell)
    )
    return f"'{cell}" if is_formula else cell


def digest(content: Any) -> str:
    """Return a short, stable hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def hub_source(place: str | PurePath) -> str:
    """Return a folder or a Hugging Face Hub name as text, with forward slashes even on Windows."""
    return os.path.expanduser(place.as_posix() if isinstance(place, PurePath) else str(place))  # noqa: PTH111
