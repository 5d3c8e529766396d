"""The verdict: whether the decisions meet a target. docs/gate.md defines its four values."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

import numpy as np
import pandas as pd

from fairexp.audit.cells.cells import Cells
from fairexp.audit.cells.estimates import RISK
from fairexp.audit.cells.measures import SELECTION_RATE
from fairexp.audit.cells.rows import LABEL, OUTCOME, PERIOD, PERSON
from fairexp.audit.findings.alarm import History, Shortfall, alarms
from fairexp.audit.findings.checks import STANDARDISED, Check, checks_of
from fairexp.audit.findings.comparisons import ALL
from fairexp.audit.findings.lost_groups import Losses, losses_of, slack_range
from fairexp.audit.findings.reference import Mask
from fairexp.audit.sources.target import Target
from fairexp.errors import listing


class Verdict(StrEnum):
    HOLDS = "holds"
    CANNOT_TELL = "cannot_tell"
    MISSED = "missed"
    CANNOT_CHECK = "cannot_check"

    @property
    def stops_a_release(self) -> bool:
        return self in (Verdict.MISSED, Verdict.CANNOT_CHECK)


# What became of one inequality, from the worst to the best. SHORT is past its limit, but within chance of it.
FAILS, SHORT, UNPROVED, PASSES = RESULTS = ("fails", "short", "unproved", "passes")
RESULT_COLUMNS = ["attribute", "measure", "level", "group", "other", "result", "slack"]


@dataclass(frozen=True)
class Alarm:
    """`group` is surely too far below `other` over the last `periods`. With no `other`, it is past the floor."""

    attribute: str
    measure: str
    level: str
    group: str
    other: str | None
    periods: int


@dataclass(frozen=True, eq=False)
class Judgement:
    """`reason` says why a target cannot be checked, or why too few people can be judged.

    `results` has a row for each inequality that counts in the latest period, the worst first. `alarms` has an entry
    for each period, if there are several.
    """

    target: Target
    verdict: Verdict
    reason: str = ""
    checks: list[Check] = field(default_factory=list)
    results: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=RESULT_COLUMNS))
    alarms: list[Alarm | None] = field(default_factory=list)


def judge(
    cells: Cells, target: Target, min_group_rows: int, before: Cells | None, has_faults: bool
) -> Judgement:
    """`before` has a run's held-out rows. A batch `has_faults` if a column is not as it was in training."""
    periods = cells.rows.periods
    latest = len(periods.names) - 1 if periods else 0
    if target.criterion != "dp" and not (cells.has_outcomes and _has_outcomes(cells, latest)):
        reason = "This target needs true outcomes, and there are none for people who got each decision."
        return Judgement(target, Verdict.CANNOT_CHECK, reason)
    attributes = [each for each in cells.rows.all_attributes if each.name in target.attributes]
    checks = [check for each in attributes for check in checks_of(cells, target, each, min_group_rows)]
    tail = RISK / max(sum(int(each.is_tested.sum()) for each in checks), 1)
    failures = [each.history.sure_excess(slice(latest, None), tail) > 0 for each in checks]
    watched = [_watched(each) for each in checks]
    shortfalls = alarms(watched, _are_independent(cells)) if periods else []
    judgement = Judgement(
        target,
        Verdict.CANNOT_TELL,
        checks=checks,
        results=_results(checks, failures),
        alarms=[
            _named(each, checks[each.history], watched[each.history]) if each else None for each in shortfalls
        ],
    )

    def cannot_check(reason: str) -> Judgement:
        return replace(judgement, verdict=Verdict.CANNOT_CHECK, reason=reason)

    faulty = "A column is not as it was in training, so the rates may mislead."
    if _is_constant(cells, latest):
        return cannot_check(
            faulty if has_faults else "Everyone gets the same decision, so equal rates say nothing."
        )
    if (
        cells.rows.is_of_amounts
        and target.constraint.ratio
        and any((each.latest.values[:-2] <= 0).any() for each in checks)
    ):
        return cannot_check("A group’s mean is 0 or less, so a ratio of means says nothing.")
    # An intersection has lost people only where one of its columns has.
    crossings = {each.name for each in cells.rows.crossings}
    losses = {each.name: losses_of(cells, each, before) for each in attributes}
    if _is_missed(cells, judgement, failures, losses):
        return replace(judgement, verdict=Verdict.MISSED)
    if has_faults:
        return cannot_check(faulty)
    required = [
        each for each in checks if each.level in (ALL, STANDARDISED) and each.attribute.name not in crossings
    ]
    for check in required:
        if reason := _why_not_comparable(cells, check, losses[check.attribute.name]):
            return cannot_check(reason)
    if (judgement.results["result"] == FAILS).any():
        return cannot_check("More people than usual are of unknown group, and enough to change the answer.")
    if small := [each.attribute.name for each in required if not each.must_pass.any()]:
        reason = f"Fewer than two groups by {small[0]} have the {min_group_rows} people that it takes to judge them."
        return replace(judgement, reason=reason)
    is_proved = all(each.passes[each.must_pass].all() for each in checks)
    return replace(judgement, verdict=Verdict.HOLDS) if is_proved else judgement


def _is_constant(cells: Cells, period: int) -> bool:
    decided = cells.decided[cells.decided[PERIOD] == period]
    if not cells.rows.is_of_amounts:
        return decided[OUTCOME].nunique() < 2
    weight, total, squares = decided[["w", "wv", "wvv"]].sum()
    return bool(np.isclose(weight * squares, total**2, rtol=1e-12, atol=0))


def _has_outcomes(cells: Cells, period: int) -> bool:
    is_labelled = (cells.decided[PERIOD] == period) & (cells.decided[LABEL] >= 0)
    return bool(is_labelled.any()) and cells.side_with_outcomes(period) is None


def _is_missed(cells: Cells, judgement: Judgement, failures: list[Mask], losses: dict[str, Losses]) -> bool:
    """A failure does not count if the people who have newly lost their group could explain it."""
    for check, fails in zip(judgement.checks, failures, strict=True):
        excess = losses[check.attribute.name].excess
        if fails.any() and (not excess or (slack_range(cells, check, excess)[1][fails] < 0).any()):
            return True
    has_alarm = bool(judgement.alarms and judgement.alarms[-1])
    return has_alarm and not any(each.any() for each in failures)


def _why_not_comparable(cells: Cells, check: Check, losses: Losses) -> str:
    name = check.attribute.name
    if losses.gone:
        return (
            f"No one is of {listing(losses.gone, 5)}, and {losses.nameless:,} people are of unknown {name}."
        )
    if (check.latest.sizes[:-2] > 0).sum() < 2:
        if check.level == STANDARDISED:
            return f"No level holds people of every large group by {name}."
        return f"There are not two groups by {name} with people to compare."
    if losses.excess and (slack_range(cells, check, losses.excess)[0][check.must_pass] < 0).any():
        return f"{losses.nameless:,} people are of unknown {name}: more than usual, and enough to change the answer."
    return ""


def _are_independent(cells: Cells) -> bool:
    """Whether no person is in two periods."""
    if not cells.rows.has(PERSON):
        return True
    attribute = cells.rows.attributes[0]
    by_period, pooled = (cells.tally(attribute, SELECTION_RATE, by).people.sum() for by in ((PERIOD,), ()))
    return bool(by_period == pooled)


def _watched(check: Check) -> History:
    """The alarm shares its risk among the inequalities, so it leaves out those that a small group would lead."""
    history = check.history
    is_large = history.people.sum(axis=0) >= check.min_group_rows
    return replace(history, limits=check.limits.only(is_large[check.limits.high] | check.limits.is_floor))


def _sides(check: Check, high: np.ndarray, low: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For some inequalities, the group that each protects and the one that it is compared with, or None."""
    names = np.array([*check.attribute.groups.names, None], dtype=object)[check.groups]
    is_ceiling = (low < 0) | check.is_better_low
    return names[np.where(is_ceiling, high, low)], names[np.where(is_ceiling, low, high)]


def _named(shortfall: Shortfall, check: Check, history: History) -> Alarm:
    limits = history.limits.only(np.array([shortfall.inequality]))
    (group,), (other,) = _sides(check, limits.high, limits.low)
    return Alarm(check.attribute.name, check.measure, check.level, group, other, shortfall.periods)


def _results(checks: list[Check], failures: list[Mask]) -> pd.DataFrame:
    parts = []
    for check, fails in zip(checks, failures, strict=True):
        counts = fails | check.must_pass
        if not counts.any():
            continue
        ranks = np.select([fails, check.slack < 0, ~check.passes], [0, 1, 2], 3)[counts]
        group, other = _sides(check, check.limits.high[counts], check.limits.low[counts])
        columns = [check.attribute.name, check.measure, check.level, group, other, ranks, check.slack[counts]]
        parts.append(pd.DataFrame(dict(zip(RESULT_COLUMNS, columns, strict=True))))
    if not parts:
        return pd.DataFrame(columns=RESULT_COLUMNS)
    results = pd.concat(parts).sort_values(["result", "slack"], kind="stable", ignore_index=True)
    return results.assign(result=np.array(RESULTS)[results["result"]])
