"""Whether a target holds in the latest period, and the alarm over all periods."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from fairexp.arrays import Floats
from fairexp.audit.findings import alarm
from fairexp.audit.findings.effects import RISK
from fairexp.audit.findings.tallies import Tally, tallies_of
from fairexp.audit.sources.attributes import answered
from fairexp.audit.sources.audited import AuditedDecisions
from fairexp.errors import FairexpError, listing
from fairexp.metrics.counts import share
from fairexp.metrics.groups import conditions_of
from fairexp.metrics.intervals import clopper_pearson, difference_upper_limits
from fairexp.metrics.score_test import margin_of_proof


class Verdict(Enum):
    HOLDS = "holds"
    SEEMS_TO_HOLD = "seems to hold"
    SEEMS_BROKEN = "seems broken"
    BROKEN = "broken"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Alarm:
    """Group `low` is surely too far below `high`, over the last `periods`. `level` is the job or place, if any."""

    attribute: str
    level: str
    low: str
    high: str
    periods: int


@dataclass(frozen=True)
class Holding:
    """`verdict` is of the latest period, and `reason` says why it is unknown. `alarms` has one for each period."""

    verdict: Verdict
    alarms: list[Alarm | None]
    reason: str = ""


def holding_of(
    audited: AuditedDecisions, min_group_rows: int, before: AuditedDecisions | None = None
) -> Holding:
    """`before` has the rows that show how many people of each group, and of none, are usual."""
    target = audited.aim
    if target.criterion == "dp":
        audited = audited.everyone
    silent: list[Alarm | None] = [None] * (len(audited.periods.names) if audited.periods else 1)
    if target.criterion != "dp" and not audited.has_labels:
        return Holding(
            Verdict.UNKNOWN,
            silent,
            "that target needs true outcomes, and there are none for people who got each decision",
        )
    try:
        tallies = [
            each
            for attribute in audited.held_attributes
            for each in tallies_of(audited, attribute, min_group_rows)
        ]
    except FairexpError:
        return Holding(Verdict.UNKNOWN, silent, "no level holds people of every group")
    evidence = [each.evidence for each in tallies]
    found = (
        alarm.alarms(evidence, _are_independent(audited))
        if audited.periods
        else [alarm.shortfall(evidence, 0, [1], RISK)]
    )
    alarms = [_named(each, tallies[each.place]) if each else None for each in found]
    gone, new = _lost_groups(audited, before)
    if found[-1] and not (new and _could_explain(tallies[found[-1].place], found[-1], new)):
        return Holding(Verdict.BROKEN, alarms)
    compared = [each for each in tallies if len(each.latest[0]) > 1]
    nameless = f"{tallies[0].nameless[1]:,.0f} people are of unknown group"
    if gone:
        reason = f"it has no one of {listing(gone, 5)}, and {nameless}"
        return Holding(Verdict.UNKNOWN, [*alarms[:-1], None], reason)
    if new and (found[-1] or any(_could_hide(each, new) for each in compared)):
        reason = f"{nameless}, more than usual and enough to change the answer"
        return Holding(Verdict.UNKNOWN, [*alarms[:-1], None], reason)
    if {each.condition for each in compared} != set(conditions_of(target.criterion)):
        return Holding(Verdict.UNKNOWN, alarms, "there are not two groups with rows to compare")
    if any(_is_over(*each.latest, each.evidence.rules) for each in compared):
        return Holding(Verdict.SEEMS_BROKEN, alarms)
    is_whole = all(each.evidence.rows[-1, each.evidence.leading].all() for each in tallies)
    is_sure = is_whole and all(_is_proved(*each.latest, each.evidence.rules) for each in compared)
    return Holding(Verdict.HOLDS if is_sure else Verdict.SEEMS_TO_HOLD, alarms)


def _are_independent(audited: AuditedDecisions) -> bool:
    if (people := audited.sample.people) is None or audited.periods is None:
        return True
    return len(np.unique(people * len(audited.periods.names) + audited.periods.codes)) == len(
        np.unique(people)
    )


def _named(found: alarm.Shortfall, tally: Tally) -> Alarm:
    names = tally.attribute.groups.names
    return Alarm(
        tally.attribute.name,
        tally.level,
        names[found.low],
        names[found.high] if found.is_of_a_pair else "",
        found.periods,
    )


def _is_over(hits: Floats, rows: Floats, rules: alarm.Rules) -> bool:
    rates = hits / rows
    return any(round(scale * rates.max() - rates.min() - allowance, 12) > 0 for scale, allowance in rules)


def _is_proved(hits: Floats, rows: Floats, rules: alarm.Rules) -> bool:
    high, low = np.nonzero(~np.eye(len(rows), dtype=bool))
    sides = (hits[high], rows[high]), (hits[low], rows[low])
    least = clopper_pearson(hits, rows, RISK)[0].min()
    return all(
        (margin_of_proof(*sides, scale, allowance, RISK).min() if scale else least + allowance) >= 0
        for scale, allowance in rules
    )


def _lost_groups(audited: AuditedDecisions, before: AuditedDecisions | None) -> tuple[list[str], float]:
    """The groups that a batch should hold and does not, and what share of its nameless are surely more than usual."""
    if audited.origin.kind != "batch":
        return [], 0.0
    attribute, usual = audited.attributes[0], _usual_rows(audited, before)
    latest = (
        audited.scored
        if audited.periods is None
        else audited.scored[audited.periods.places(audited.scored)[-1]]
    )
    sizes = attribute.sample.take(latest).by_cell(None).sum(axis=1)
    is_group = np.append(answered(attribute.groups), False)
    present = {name for name, size in zip(attribute.groups.names, sizes, strict=False) if size}
    expected = {name: usual.get(name, 0) * len(latest) / sum(usual.values()) for name in audited.aim.covered}
    nameless = sizes[~is_group].sum()
    gone = [name for name, rows in expected.items() if name not in present and rows >= alarm.FEWEST_ROWS]
    hits, rows = np.array([[nameless, usual.get(None, 0)], [len(latest), sum(usual.values())]], dtype=float)
    if not nameless or difference_upper_limits(hits, rows, RISK / 2)[1, 0] >= 0:
        return gone, 0.0
    return gone, float(1 - (hits[1] / rows[1]) / (hits[0] / rows[0]))


def _usual_rows(audited: AuditedDecisions, before: AuditedDecisions | None) -> dict[str | None, float]:
    """By group, with None for unknown. With no rows to go by, every group is expected and no one without one."""
    if before is None:
        return dict.fromkeys(audited.aim.covered, float(len(audited.scored)))
    sample = before.sample.take(before.scored)
    sizes, is_group = sample.by_cell(None).sum(axis=1), np.append(answered(sample.groups), False)
    return dict(zip(sample.groups.names, sizes * is_group, strict=False)) | {None: sizes[~is_group].sum()}


def _could_hide(tally: Tally, new: float) -> bool:
    """Manski's bounds: the `new` share of the nameless, refused, join the lowest group or, selected, the highest."""
    (hits, rows), (selected, nameless) = tally.latest, tally.nameless
    selected, refused = np.minimum([selected, nameless - selected], new * nameless)
    return any(
        _is_over(hits + joining * own, rows + number * own, tally.evidence.rules)
        for own in np.eye(len(rows))
        for joining, number in ((selected, selected), (0, refused))
    )


def _could_explain(tally: Tally, found: alarm.Shortfall, new: float) -> bool:
    """The other bound: those who are selected join the lower group, and those who are refused the higher."""
    hits, rows = (each[-1, [found.high, found.low]] for each in (tally.evidence.hits, tally.evidence.rows))
    selected, refused = np.minimum([tally.nameless[0], np.diff(tally.nameless)[0]], new * tally.nameless[1])
    high, low = share(hits + np.array([0, selected]), rows + np.array([refused, selected]))
    return not any(scale * high - low > allowance for scale, allowance in tally.evidence.rules)
