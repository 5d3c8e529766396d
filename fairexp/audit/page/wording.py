"""Numbers and names as the page writes them. static/numbers.js does the same for what the sliders change."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairexp.audit.findings.effects import Estimate
from fairexp.audit.sources.context import context_of
from fairexp.audit.sources.direction import BARE_LABEL
from fairexp.audit.study import Audit
from fairexp.metrics.gaps import Gap
from fairexp.metrics.ratios import FOUR_FIFTHS

UNDEFINED = "undefined"


@dataclass(frozen=True)
class Finding:
    """`more` are further paragraphs."""

    lead: str
    detail: str
    more: tuple[str, ...] = ()

    def __str__(self) -> str:
        return sentences(self.lead, self.detail, *self.more)


@dataclass(frozen=True)
class LabelWords:
    """The two labels in quotation marks, and the decision that people want, with the outcome that it stands for."""

    negative: str
    positive: str
    wanted: str
    unwanted: str
    good: str
    bad: str

    @classmethod
    def of(cls, audit: Audit) -> "LabelWords":
        audited, options = audit.audited, audit.options
        column = (audited.before or audited).target or audited.origin.column
        given, known = (options.negative_name, options.positive_name), context_of(audited.data).label_names
        # "1" or "yes" says nothing without its column.
        own = [
            f"{column}: {label}" if column and BARE_LABEL.fullmatch(label) else label
            for label in (audited.labels.negative, audited.labels.positive)
        ]
        both = [quoted(next(filter(None, names))) for names in zip(given, known, own, strict=True)]
        outcomes = decisions = both[audited.wanted], both[1 - audited.wanted]
        if audited.is_reversed and audited.origin.kind == "decisions" and not any(given):
            # An approval is better called by its own name than as the lack of a default.
            high, low = (quoted(f"{audited.origin.column}: {each}") for each in audited.origin.words[::-1])
            decisions = (low, high) if audited.wanted else (high, low)
        return cls(both[0], both[1], *decisions, *outcomes)


def quoted(name: str) -> str:
    return f"“{name}”"


def in_a_row(parts: list[str], most: int = 6) -> str:
    parts = parts if len(parts) <= most else [*parts[: most - 1], f"{len(parts) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))


def likely(estimate: Estimate | Gap, write: Callable[[float], str]) -> str:
    return f"(likely {write(estimate.low)} to {write(estimate.high)})"


def as_often(value: float) -> str:
    return f"{100 * float(ratio(value)):g}% as often"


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
