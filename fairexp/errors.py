"""The errors and warnings that users are meant to read. The command line shows them without a traceback."""

import signal
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches


class FairexpError(ValueError):
    """Something that the user can put right. The message says what, and how."""


class ToleranceNotMetError(FairexpError):
    """No useful model meets the tolerance. The message describes the nearest one."""


class FairexpWarning(UserWarning):
    """The result stands, but needs care."""


_collections: ContextVar[tuple[list[str], ...]] = ContextVar("collections", default=())


def warn(message: str) -> None:
    for seen in _collections.get():
        if message not in seen:
            seen.append(message)
    warnings.warn(message, FairexpWarning, stacklevel=3)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Keep the text of fairexp's warnings, whatever Python's filters show of them."""
    seen: list[str] = []
    before = _collections.set((*_collections.get(), seen))
    try:
        yield seen
    finally:
        _collections.reset(before)


def listing(values: Iterable[object], most: int = 40) -> str:
    """Values for a message, cut short when there are too many to read."""
    texts = [repr(str(value)) for value in values]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return (", ".join(texts[:most]) + rest) or "none"


def unknown_choice(kind: str, given: object, choices: Iterable[object]) -> FairexpError:
    """The error for a misspelt name: it offers the closest one and lists them all."""
    names = [str(choice) for choice in choices]
    closest = get_close_matches(str(given), names, n=1)
    hint = f" Did you mean {closest[0]!r}?" if closest else ""
    return FairexpError(f"There is no {kind} {str(given)!r}.{hint} Choose from: {listing(names)}.")


def manner_of_exit(status: int) -> str:
    if status >= 0:
        return f"ended with status {status}"
    hint = ", perhaps for want of memory" if -status == signal.SIGKILL else ""
    return f"was killed by signal {-status} ({signal.strsignal(-status)}){hint}"
