"""In words: what a model was trained for, and whether that still holds."""

import pandas as pd

from fairexp.audit.findings.holding import Alarm, Verdict
from fairexp.audit.findings.watch import EVERYONE, Watch
from fairexp.audit.page.wording import Finding, in_a_row, quoted, ratio, sentences
from fairexp.audit.sources.audited import AuditedDecisions

_TRAINED = {
    "met": "It met that target on rows that were held out. That is evidence, and no promise.",
    "cannot_tell": "The rows that were held out were too few to tell whether it meets that target.",
    "not_met": "It did not meet that target.",
}


def promise_finding(audited: AuditedDecisions) -> Finding | None:
    if (target := audited.aim).verdict is None:
        return None
    left_out = (
        f"It leaves out {in_a_row(list(map(quoted, target.unjudged)), 4)}, with too few people to train on."
        if target.unjudged
        else ""
    )
    within = f" within each {audited.levels.title if audited.levels else 'level'}" if target.is_within else ""
    aim = f"{target}, by {in_a_row([each.name for each in audited.held_attributes])}{within}"
    if target.is_void:
        return Finding(
            f"The run was trained for {aim}.",
            "This audit is of another model or cut-off, so nothing that training showed or promised applies to it.",
        )
    if target.verdict != "promised":
        return Finding(f"The model was trained for {aim}.", sentences(_TRAINED[target.verdict], left_out))
    return Finding(
        f"Training promised {aim}, with {100 * (target.constraint.confidence or 0):g}% confidence.",
        sentences(
            "The promise is for new people from the same source, decided by this model at this cut-off, and lapses "
            "if any of those changes. It was proved on other rows than this page’s, and one batch can "
            "miss it by chance.",
            left_out,
        ),
    )


def watch_finding(audited: AuditedDecisions, watch: Watch) -> Finding:
    periods, holding = audited.everyone.periods, watch.holding
    target = f"{'The run’s target' if audited.aim.is_own else 'The four-fifths mark'} ({audited.aim})"
    where = "the new batch" if periods is None else f"the latest {periods.title}, {watch.latest}"
    lead = {
        Verdict.HOLDS: f"{target} holds in {where}, beyond what chance could explain.",
        Verdict.SEEMS_TO_HOLD: f"{target} holds in {where}, but that could be chance.",
        Verdict.SEEMS_BROKEN: f"{target} is missed in {where}, but that could be chance.",
        Verdict.BROKEN: f"{target} does not hold in {where}, and chance is unlikely to explain it.",
        Verdict.UNKNOWN: f"{target} cannot be checked on {where}.",
    }[holding.verdict]
    if periods and holding.verdict == Verdict.BROKEN:
        lead = f"Alarm in {where}: surely short of {target[0].lower()}{target[1:]}."
    elif periods and holding.verdict == Verdict.SEEMS_BROKEN:
        lead = f"{target} is missed in {where}, but not surely enough for an alarm."
    reason = holding.reason and f"{holding.reason[0].upper()}{holding.reason[1:]}."
    return Finding(
        lead,
        sentences(
            reason,
            _who(holding.alarms[-1]),
            _history(periods.names, holding.alarms) if periods else "",
            _beside(watch.rates, audited),
            *audited.faults,
            _drifted(watch.latest_drift),
        ),
    )


def _who(alarm: Alarm | None) -> str:
    if alarm is None:
        return ""
    level = f" in {quoted(alarm.level)}" if alarm.level else ""
    window = f", over the last {alarm.periods} together" if alarm.periods > 1 else ""
    behind = f"too far behind {quoted(alarm.high)}" if alarm.high else "on the wrong side of the floor"
    return f"{quoted(alarm.low)} is surely {behind}{level}{window}."


def _history(names: tuple[str, ...], alarms: list[Alarm | None]) -> str:
    if not (sounded := [name for name, alarm in zip(names, alarms, strict=True) if alarm]):
        return f"No alarm has sounded in any of the {len(names)}."
    return f"The alarm first sounded in {sounded[0]}, and has in {len(sounded)} of the {len(names)}."


def _beside(rates: pd.DataFrame | None, audited: AuditedDecisions) -> str:
    if (
        rates is None
        or audited.aim.criterion != "dp"
        or audited.aim.is_within
        or audited.aim.constrain != "joint"
    ):
        return ""
    own = rates[(rates["attribute"] == audited.attributes[0].name) & rates["group"].isin(audited.aim.covered)]
    if own["rate"].count() < 2 or not own["rate"].max() * own["rate_before"].max():
        return ""
    now, before = (own[name].min() / own[name].max() for name in ("rate", "rate_before"))
    among = "The" if own["rate"].notna().all() else "Among the groups that are present, the"
    return f"{among} ratio is {ratio(now)}. On the run’s held-out rows it was {ratio(before)}."


def _drifted(drift: pd.DataFrame | None) -> str:
    if drift is None:
        return "There are no earlier rows to look for drift against."
    drifted = drift[drift["drifted"]].groupby("column", sort=False)["group"].agg(list)
    named = [
        quoted(str(column))
        if EVERYONE in groups
        else f"{quoted(str(column))} (for {in_a_row(list(map(quoted, groups)), 3)})"
        for column, groups in drifted.items()
    ]
    return (
        f"These have drifted: {in_a_row(named)}."
        if named
        else "No column that was compared has clearly drifted."
    )
