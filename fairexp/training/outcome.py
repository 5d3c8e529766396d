"""What a job reports to whoever launched it. No torch."""

import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

TRAINED_FILE = "trained.safetensors"  # in a baseline's folder, once it is whole

Stage = Literal["data", "baseline", "run"]


@dataclass(frozen=True)
class Outcome:
    """`busy` means that another process holds `lock`, and this job gave up its place rather than wait.

    `message` says why a job failed or, from the data stage, what was understood of the data.
    """

    state: Literal["finished", "skipped", "busy", "failed"]
    label: str
    folder: Path | None = None
    message: str = ""
    fingerprint: str = ""
    lock: Path | None = None
    warnings: tuple[str, ...] = ()


def manner_of_exit(status: int) -> str:
    if status >= 0:
        return f"ended with status {status}"
    hint = ", perhaps for want of memory" if -status == signal.SIGKILL else ""
    return f"was killed by signal {-status} ({signal.strsignal(-status)}){hint}"
