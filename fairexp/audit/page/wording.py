"""Numbers and names as the page writes them. static/numbers.js does the same for what the sliders change."""

import math
import re
from dataclasses import dataclass

from fairexp.audit.outcomes import FOUR_FIFTHS
from fairexp.audit.study import Audit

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
        subject = audit.subject
        # "1" or "yes" says nothing without its column.
        both = [
            quoted(name or (f"{subject.target}: {label}" if _BARE_LABEL.fullmatch(label) else label))
            for name, label in zip(
                audit.label_names, (subject.labels.negative, subject.labels.positive), strict=True
            )
        ]
        return cls(both[0], both[1], both[audit.wanted], both[1 - audit.wanted])


def quoted(name: str) -> str:
    return f"“{name}”"


def in_a_row(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def percent(share: float) -> str:
    return UNDEFINED if math.isnan(share) else f"{share:.1%}"


def points(difference: float) -> str:
    return UNDEFINED if math.isnan(difference) else f"{100 * difference:.1f}"


def ratio(value: float) -> str:
    """A ratio just under four-fifths is never rounded up to it."""
    if math.isnan(value):
        return UNDEFINED
    return f"{math.floor(value * 1000) / 1000:.3f}" if 0.795 <= value < FOUR_FIFTHS else f"{value:.2f}"


def p_value(p: float) -> str:
    return (
        UNDEFINED if math.isnan(p) else f"{p:.1e}" if 0 < p < 0.001 else f"{p:.3f}" if p else "under 1e-300"
    )
