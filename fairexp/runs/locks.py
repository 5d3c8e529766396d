"""One process at a time works on a folder. A lock dies with its process, so a killed job leaves none."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fairexp.errors import FairexpError
from fairexp.storage import remove_partial_writes
from fairexp.terminal import error_console


class BusyError(Exception):
    def __init__(self, lock: Path) -> None:
        super().__init__(f"Another job is working on {lock.parent}.")
        self.lock = lock


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[None]:
    # filelock's fallback is a marker file, which would outlive a killed job and keep the others waiting.
    lock = FileLock(path, fallback_to_soft=False)
    try:
        lock.acquire(blocking=wait, poll_interval=0.2)
    except Timeout:
        raise BusyError(path) from None
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK):
            raise
        raise FairexpError(
            f"The file system of {path.parent} has no file locks. Choose another output_dir, or have it "
            "mounted with flock."
        ) from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def claim(folder: Path, wait: bool) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder / ".lock", wait=False))
        except BusyError:
            if not wait:
                raise
            error_console.print(f"Waiting for another job, which is working on {folder}.")
            stack.enter_context(locked(folder / ".lock"))
        remove_partial_writes(folder)
        yield


def wait_for(lock: Path) -> None:
    with locked(lock):
        pass
