"""Why there is a gap, in words and as the steps of a waterfall chart."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairexp.audit.findings.comparisons import PART
from fairexp.audit.findings.findings import Findings
from fairexp.audit.page.wording import (
    Finding,
    Row,
    Unit,
    decimal,
    in_a_row,
    interval,
    percent,
    quoted,
    records,
    sentences,
)
from fairexp.audit.study import Audit
from fairexp.audit.why.contributions import CONTRIBUTION
from fairexp.audit.why.decomposition import AMOUNT, LOG, LOGIT, RATE, RAW, UNEXPLAINED, measure_of

STRONG_PROXY = 0.2  # of the variance of being in the group
LITTLE_OVERLAP, FEWEST_TO_COMPARE = 0.15, 15
MOST_STEPS = 10


@dataclass(frozen=True)
class Step:
    """A bar from `left` to `right`, each from 0 to 1 along the chart. A total stands on the zero line."""

    title: str
    value: str
    interval: str
    left: float
    right: float
    is_total: bool


@dataclass(frozen=True)
class Waterfall:
    """`zero` is where 0 lies along the chart. `others` has the raw and the unexplained gap of every group."""

    attribute: str
    caption: str
    finding: Finding
    steps: list[Step]
    zero: float
    others: list[tuple[Row, Row]]


def explained(audit: Audit) -> list[Waterfall]:
    """For each attribute's first finding, what the controls account for."""
    findings, unit = audit.findings, Unit.of(audit.findings)
    scale = AMOUNT if audit.audited.is_of_amounts else RATE
    subject = f"mean {audit.audited.origin.column}" if scale == AMOUNT else "selection rate"
    charts = []
    for attribute, rows, of_everyone in _by_attribute(findings, measure_of(scale)):
        terms = {row["term"]: row for row in records(rows)}
        raw, rest = terms.pop(RAW), terms.pop(UNEXPLAINED)
        steps = (
            _steps(raw, list(terms.values()), rest, unit.difference)
            if np.isfinite(rest["gap"])
            else ([], 0.0)
        )
        others = zip(
            *(records(of_everyone[of_everyone["term"] == term]) for term in (RAW, UNEXPLAINED)), strict=True
        )
        caption = (
            f"The {subject} of {quoted(raw['group'])} less that of {quoted(raw['reference'])}{unit.in_words}"
        )
        finding = _finding(findings, raw, list(terms.values()), rest, subject)
        charts.append(Waterfall(attribute, caption, finding, *steps, list(others)))
    return charts


def contributions(audit: Audit) -> list[Waterfall]:
    """For each sensitive column's first finding, what each of the model's columns adds."""

    def write(logits: float) -> str:
        return decimal(logits, 2, "+")

    charts = []
    for attribute, rows, _ in _by_attribute(audit.findings, CONTRIBUTION):
        (raw,) = records(rows[rows["term"] == RAW])
        parts = records(rows[rows["term"] != RAW].sort_values("gap", key=lambda gaps: -gaps.abs()))
        named = [
            f"{quoted(each['term'])} ({write(each['gap'])})" for each in parts if each["gap"] * raw["gap"] > 0
        ]
        finding = Finding(
            f"The model’s mean logit for {quoted(raw['group'])} is {decimal(abs(raw['gap']))} "
            f"{'below' if raw['gap'] < 0 else 'above'} that for {quoted(raw['reference'])}.",
            f"The columns that add most to that gap are {in_a_row(named[:3])}." if named else "",
        )
        caption = (
            f"The mean logit of {raw['n']:,.0f} people in {quoted(raw['group'])}, less that of "
            f"{raw['reference_n']:,.0f} in {quoted(raw['reference'])}"
        )
        charts.append(Waterfall(attribute, caption, finding, *_steps(raw, parts, None, write), []))
    return charts


def _by_attribute(findings: Findings, measure: str) -> list[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Each attribute's rows for the group of its first finding, and for every group."""
    leading = dict(zip(findings.headlines["attribute"], findings.headlines["group"], strict=True))
    found = []
    for attribute in dict.fromkeys([*leading, *findings.references]):
        rows = findings.rows(attribute=attribute, measure=measure, kind=PART)
        if len(rows):
            widest = (
                rows[rows["term"] == RAW].sort_values("gap", key=lambda gaps: -gaps.abs())["group"].tolist()
            )
            group = leading[attribute] if leading.get(attribute) in widest else widest[0]
            found.append((attribute, rows[rows["group"] == group], rows))
    return found


def _finding(findings: Findings, raw: Row, parts: list[Row], rest: Row, subject: str) -> Finding:
    unit, group, reference = Unit.of(findings), quoted(raw["group"]), quoted(raw["reference"])
    controls = in_a_row([quoted(each["term"]) for each in parts], 6) or "the controls"
    if np.isnan(rest["gap"]):
        return Finding(
            f"The gap between {group} and {reference} cannot be split.",
            sentences(
                f"Hardly anyone in one group is like someone in the other in {controls}.", _proxies(parts)
            ),
        )

    def size(gap: float) -> str:
        return unit.size(abs(gap))

    def side(gap: float) -> str:
        return "lower" if gap < 0 else "higher"

    lead = (
        f"The {subject} of {group} is {size(raw['gap'])} {side(raw['gap'])} than that of {reference}. "
        f"Among people who are alike in {controls}, it is {size(rest['gap'])} {side(rest['gap'])}."
    )
    said = [f"That unexplained gap, {unit.difference(rest['gap'])} {interval(rest, 'gap', unit.difference)},"]
    said.append(
        "could be chance." if not rest["gap_low"] * rest["gap_high"] > 0 else "is unlikely to be chance."
    )
    for each in sorted(parts, key=lambda row: -abs(row["gap"]))[:3]:
        verb = "accounts for" if each["gap"] * raw["gap"] > 0 else "works the other way, by"
        said.append(f"The control {quoted(each['term'])} {verb} {size(each['gap'])}.")
    more = [_on_another_scale(findings, raw), sentences(_proxies(parts), _overlap(rest))]
    return Finding(lead, sentences(*said), tuple(filter(None, more)))


def _on_another_scale(findings: Findings, raw: Row) -> str:
    def as_share(log: float) -> str:
        return f"{decimal(100 * np.expm1(log), 1, '+')}%"

    def as_odds_ratio(logit: float) -> str:
        return decimal(np.exp(logit))

    pair = {key: raw[key] for key in ("attribute", "group")}
    rows = findings.rows(**pair, measure=[measure_of(LOG), measure_of(LOGIT)], kind=PART, term=UNEXPLAINED)
    for row in records(rows.dropna(subset="gap")):
        if row["measure"] == measure_of(LOG):
            return (
                "On a logarithmic scale, where a few large amounts weigh less, the unexplained gap is "
                f"{as_share(row['gap'])} {interval(row, 'gap', as_share)}."
            )
        return (
            f"By logistic regression, the group’s odds of being selected are {as_odds_ratio(row['gap'])} times "
            f"those of alike people in the reference {interval(row, 'gap', as_odds_ratio)}."
        )
    return ""


def _proxies(parts: list[Row]) -> str:
    strong = [quoted(each["term"]) for each in parts if each["tells_of_group"] >= STRONG_PROXY]
    if not strong:
        return ""
    verb = "is a strong proxy" if len(strong) == 1 else "are strong proxies"
    return f"{in_a_row(strong)} {verb} for the group, so controlling for that may hide discrimination."


def _overlap(rest: Row) -> str:
    if (
        rest["share_compared"] >= LITTLE_OVERLAP
        and rest["share_compared"] * rest["people"] >= FEWEST_TO_COMPARE
    ):
        return ""
    return (
        "The two groups overlap too little in the controls for a firm comparison: the unexplained gap rests on "
        f"about {percent(min(rest['share_compared'], 1.0))} of the evidence of {rest['people']:,.0f} people."
    )


def _steps(
    raw: Row, parts: list[Row], rest: Row | None, write: Callable[[float], str]
) -> tuple[list[Step], float]:
    """Each part is taken off what is left of the raw gap."""
    if len(parts) > MOST_STEPS:
        parts = sorted(parts, key=lambda row: -abs(row["gap"]))
        small = parts[MOST_STEPS - 1 :]
        lumped = {
            "term": f"{len(small)} other columns",
            "gap": sum(row["gap"] for row in small),
            "gap_low": np.nan,
        }
        parts = [*parts[: MOST_STEPS - 1], lumped]
    left_over = raw["gap"] - np.cumsum([0.0, *(row["gap"] for row in parts)])
    bars = [
        ("The raw gap", raw | {"gap_low": np.nan}, 0.0, raw["gap"], True)
    ]  # the findings give its interval
    bars += [
        (row["term"], row, start, end, False)
        for row, start, end in zip(parts, left_over, left_over[1:], strict=False)
    ]
    if rest is not None:
        bars.append(("Unexplained", rest, 0.0, rest["gap"], True))
    least, span = min(0.0, left_over.min()), float(np.ptp([0.0, *left_over])) or 1.0
    steps = [
        Step(
            title,
            write(row["gap"]),
            "" if np.isnan(row["gap_low"]) else f"{write(row['gap_low'])} to {write(row['gap_high'])}",
            (min(start, end) - least) / span,
            (max(start, end) - least) / span,
            is_total,
        )
        for title, row, start, end, is_total in bars
    ]
    return steps, -least / span
