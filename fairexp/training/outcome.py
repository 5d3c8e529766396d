"""What a job reports to whoever launched it. No torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

TRAINED_FILE = "trained.safetensors"  # in a baseline's folder, once it is whole

Stage = Literal["data", "baseline", "run"]


@dataclass(frozen=True)
class Outcome:
    """`busy` means that another process holds `lock`, and this job gave up its place rather than wait."""

    state: Literal["finished", "skipped", "busy", "failed"]
    label: str
    folder: Path | None = None
    message: str = ""
    fingerprint: str = ""
    lock: Path | None = None
