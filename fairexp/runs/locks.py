"""One process at a time works on a folder. A lock dies with its process, so a killed job leaves none."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fairexp.storage import remove_partial_writes
from fairexp.terminal import error_console


class BusyError(Exception):
    def __init__(self, lock: Path) -> None:
        super().__init__(f"Another job is working on {lock.parent}.")
        self.lock = lock


@contextmanager
def claim(folder: Path, wait: bool) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise BusyError(folder / ".lock") from None
        error_console.print(f"Waiting for another job, which is working on {folder}.")
        lock.acquire(poll_interval=0.5)
    try:
        remove_partial_writes(folder)
        yield
    finally:
        lock.release()


def wait_for(lock: Path) -> None:
    with FileLock(lock).acquire(poll_interval=0.5):
        pass
