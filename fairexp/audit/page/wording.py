"""Numbers and names as the page writes them. static/numbers.js does the same for what the sliders change."""

import math
import re
from dataclasses import dataclass

import numpy as np

from fairexp.audit.sources.context import context_of
from fairexp.audit.study import Audit
from fairexp.metrics.ratios import FOUR_FIFTHS

UNDEFINED = "undefined"
_BARE_LABEL = re.compile(r"[-+.\d]+|true|false|yes|no|y|n", re.IGNORECASE)


@dataclass(frozen=True)
class LabelWords:
    """The two labels in quotation marks, and which of them people want."""

    negative: str
    positive: str
    wanted: str
    unwanted: str

    @classmethod
    def of(cls, audit: Audit) -> "LabelWords":
        audited, options = audit.audited, audit.options
        column = audited.target or audited.origin.column
        given, known = (options.negative_name, options.positive_name), context_of(audited.data).label_names
        # "1" or "yes" says nothing without its column.
        own = [
            f"{column}: {label}" if column and _BARE_LABEL.fullmatch(label) else label
            for label in (audited.labels.negative, audited.labels.positive)
        ]
        both = [quoted(next(filter(None, names))) for names in zip(given, known, own, strict=True)]
        return cls(both[0], both[1], both[audited.wanted], both[1 - audited.wanted])


def quoted(name: str) -> str:
    return f"“{name}”"


def in_a_row(parts: list[str], most: int = 6) -> str:
    parts = parts if len(parts) <= most else [*parts[: most - 1], f"{len(parts) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def thousands(number: float) -> str:
    return f"{number:,.0f}"


def decimal(value: float, digits: int = 2, sign: str = "") -> str:
    return UNDEFINED if math.isnan(value) else f"{value:{sign}z,.{digits}f}".replace("-", "−")


def percent(share: float) -> str:
    return UNDEFINED if math.isnan(share) else f"{decimal(100 * share, 1)}%"


def points(difference: float, sign: str = "") -> str:
    return decimal(100 * difference, 1, sign)


def ratio(value: float) -> str:
    """A ratio just under four-fifths is never rounded up to it."""
    if math.isinf(value):
        return "no limit"
    return f"{math.floor(value * 1000) / 1000:.3f}" if 0.795 <= value < FOUR_FIFTHS else decimal(value)


def p_value(p: float) -> str:
    return "under 0.001" if p < 0.001 else decimal(p, 3)


def plain(number: float) -> str:
    """A few digits, and never an exponent."""
    return np.format_float_positional(number, 6, fractional=False, trim="-").replace("-", "−")
