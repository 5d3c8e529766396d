"""Warnings kept for the page.

A sentence that names a key is for whoever runs the audit, and the page leaves it out.
"""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from fairexp.errors import FairexpWarning

_KEY = re.compile(r"\bdata\.[a-z]+\b|\b[a-z_]+=")


@contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """Collect fairexp's warnings, once each, as cautions: the page's readers have not seen the terminal."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FairexpWarning)
        yield messages
    messages += dict.fromkeys(str(each.message) for each in caught if each.category is FairexpWarning)
    for each in caught:
        if each.category is not FairexpWarning:
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)


def for_readers(caution: str) -> str:
    """Without the advice on keys. The first sentence says what was found, and always stays."""
    first, *rest = re.split(r"(?<=\.) (?=[A-Z]|data\.)", caution)
    return " ".join([first, *(sentence for sentence in rest if not _KEY.search(sentence))])
