"""The last block of a command's output: what to do next."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from fairexp.terminal import console


def print_next_steps(steps: Sequence[str]) -> None:
    if steps:
        console.print("\n  ".join(["\nNext:", *steps]))


def short(path: Path) -> Path:
    """The path from the working folder, if it lies below that folder."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def for_shell(path: Path) -> str:
    """The path as it would be typed in a command."""
    return shlex.quote(short(path).as_posix())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
