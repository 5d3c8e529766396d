"""`force=true`: whatever a command needs is computed again, once, however many jobs share it or are requeued.

The command draws a mark. Whoever holds the lock of a folder without that mark clears the folder, and marks it.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from fairexp.storage import write_text

MARK_FILE = ".forced"
_mark: ContextVar[str | None] = ContextVar("mark", default=None)


@contextmanager
def forcing(mark: str | None) -> Iterator[None]:
    """Held around a job, so that every cache hears of it, those in a user's own classes too."""
    before = _mark.set(mark)
    try:
        yield
    finally:
        _mark.reset(before)


def mark_of(folder: Path) -> str:
    """That of the last command that forced this folder, if any did."""
    return file.read_text() if (file := folder / MARK_FILE).is_file() else ""


def is_due(folder: Path) -> bool:
    """Whether the folder has yet to be computed again."""
    return _mark.get() is not None and _mark.get() != mark_of(folder)


def renew(folder: Path) -> None:
    """For the holder of its lock."""
    if not is_due(folder):
        return
    for entry in folder.iterdir():
        if entry.is_dir():
            shutil.rmtree(entry)
        elif entry.name.lstrip(".") != "lock":
            entry.unlink()
    write_text(folder / MARK_FILE, str(_mark.get()))
