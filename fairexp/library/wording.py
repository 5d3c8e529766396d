"""Code that the library shares with the command line names keys in its messages. A caller has arguments."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from fairexp.errors import FairexpError, FairexpWarning, warn


def in_arguments(message: str) -> str:
    """`data.person=customer` becomes `person="customer"`, and `data.cut` becomes `cut`."""

    def literal(value: str) -> str:
        return re.sub(r"[^\[\]{}:,]+", lambda part: _quoted(part[0]), value)

    message = re.sub(r"'data\.([a-z]+)=([^']*)'", lambda found: f"{found[1]}={literal(found[2])}", message)
    message = re.sub(
        r"\b(?:data\.([a-z]+)|(favourable))=([\w-]+)",
        lambda found: f"{found[1] or found[2]}={literal(found[3])}",
        message,
    )
    return re.sub(r"\bdata\.(?=[a-z]+\b)", "", message)


def _quoted(text: str) -> str:
    return text if re.fullmatch(r"-?[\d.]+", text) else f'"{text}"'


@contextmanager
def speaking_of_arguments() -> Iterator[None]:
    try:
        with warnings.catch_warnings(record=True) as caught:
            yield
    except FairexpError as error:
        error.args = (in_arguments(str(error)),)
        raise
    for each in caught:
        if each.category is FairexpWarning:
            warn(in_arguments(str(each.message)))
        else:
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
