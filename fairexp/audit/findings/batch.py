"""Whether a run's target still holds in a new batch, beside the rows that the run held out."""

from dataclasses import dataclass
from enum import Enum

import numpy as np
import pandas as pd

from fairexp.audit.findings.drift import LARGE_DRIFT, drift_of
from fairexp.audit.findings.effects import CONFIDENCE, RISK
from fairexp.audit.sources.attributes import Attribute
from fairexp.audit.sources.audited import AuditedDecisions
from fairexp.audit.sources.from_batch import Batch
from fairexp.metrics.constraint import Constraint
from fairexp.metrics.counts import GroupCounts
from fairexp.metrics.gaps import Comparison, Gap
from fairexp.metrics.groups import conditions_of
from fairexp.metrics.intervals import difference_upper_limits
from fairexp.metrics.ratios import FOUR_FIFTHS, wanted_evidence
from fairexp.runs.folder import RunFolder
from fairexp.search.sequences import Inequalities


class Verdict(Enum):
    HOLDS = "holds"
    SEEMS_TO_HOLD = "seems to hold"
    SEEMS_BROKEN = "seems broken"
    BROKEN = "broken"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class BatchCheck:
    """A run with no target of its own is held to four-fifths. `rates` has a row for each attribute and group."""

    aim: str
    is_the_runs: bool
    verdict: Verdict
    before: Gap
    now: Gap
    rates: pd.DataFrame
    drift: pd.DataFrame
    large_drift: float = LARGE_DRIFT


def check_batch(before: AuditedDecisions, batch: Batch) -> BatchCheck:
    assert before.origin.model is not None
    info, now = RunFolder(before.origin.model.run).info, batch.decisions
    # Without the run's table there are no earlier rows to compare columns with, but there are scores.
    columns = batch.encoder.columns if before.scorers else []
    drift = drift_of(
        columns,
        [before.features.iloc[before.scored], batch.rows],
        [before.scores[before.scored], now.scores],
        [before.sample.take(before.scored), now.sample],
    )
    tolerance, ratio = info.config["tolerance"], info.config["ratio"]
    is_the_runs = (tolerance, ratio) != (None, None)
    constraint = Constraint(tolerance, ratio) if is_the_runs else Constraint(ratio=FOUR_FIFTHS)
    criterion = info.config["criterion"] if is_the_runs else "dp"
    titles = " and ".join(condition.title for condition in conditions_of(criterion))
    aim = f"{constraint} in {titles}" if criterion != "dp" else str(constraint)

    earlier = _compared(before, criterion, info.unjudged)
    latest = _compared(now.everyone if criterion == "dp" else now, criterion, info.unjudged)
    if criterion != "dp" and not now.has_labels:
        gap = Gap(
            undefined=f"the {titles} needs true outcomes, and the batch has no column {before.target!r}"
        )
    else:
        gap = _gap(*latest)
    verdict = Verdict.UNKNOWN if gap.undefined else _verdict(constraint, *latest)

    known = {each.name: each for each in before.attributes + before.crossings}
    attributes = [each for each in now.attributes + now.crossings if each.name in known]
    rates = pd.concat(
        [_rates(before, known[each.name], now.everyone, each) for each in attributes], ignore_index=True
    )
    return BatchCheck(aim, is_the_runs, verdict, _gap(*earlier), gap, rates, drift)


def _counts(audited: AuditedDecisions, attribute: Attribute) -> GroupCounts:
    return attribute.sample.take(audited.scored).counts(audited.decisions)


def _compared(
    audited: AuditedDecisions, criterion: str, unjudged: list[str]
) -> tuple[Comparison, GroupCounts]:
    """The target never covered the groups that were too small to train on."""
    counts = _counts(audited, audited.attributes[0])
    judged = np.array([counts.fraction(each)[1] > 0 for each in conditions_of(criterion)])
    return Comparison(
        criterion, counts.names, judged & ~np.isin(counts.names, unjudged), wanted=audited.wanted
    ), counts


def _gap(comparison: Comparison, counts: GroupCounts) -> Gap:
    if (comparison.judged.sum(axis=1) < 2).any():
        return Gap(undefined="there are not two groups with rows to compare")
    return comparison.gap(counts, CONFIDENCE)


def _verdict(constraint: Constraint, comparison: Comparison, counts: GroupCounts) -> Verdict:
    inequalities = Inequalities(comparison, constraint)
    if constraint.excess(comparison, counts) <= 0:
        return Verdict.HOLDS if inequalities.margins(counts, RISK).min() >= 0 else Verdict.SEEMS_TO_HOLD
    # Any one inequality may be the broken one, so they share the risk.
    (hits, rows), tail = inequalities.evidence(counts), RISK / len(inequalities.high)
    for scale, allowance in constraint.rules:
        lower = (
            -scale * difference_upper_limits(hits, rows, tail, 1 / scale)[inequalities.low, inequalities.high]
        )
        if lower.max() > allowance:
            return Verdict.BROKEN
    return Verdict.SEEMS_BROKEN


def _rates(before: AuditedDecisions, old: Attribute, now: AuditedDecisions, new: Attribute) -> pd.DataFrame:
    sides = []
    for audited, attribute in ((before, old), (now, new)):
        counts = _counts(audited, attribute)
        (hits, rows), rates = wanted_evidence(counts, audited.wanted), counts.rates("selection_rate")
        columns = {"n": counts.rows_by_group[:-1], "rate": rates if audited.wanted else 1 - rates}
        sides.append(
            pd.DataFrame(columns | {"hits": hits, "rows": rows}, pd.Index(counts.names, name="group"))
        )
    table = sides[0].join(sides[1], how="outer", suffixes=("_before", "")).fillna({"n": 0, "n_before": 0})
    table = table.astype({"n": int, "n_before": int}).query("n + n_before > 0")
    limits = np.full((len(table), 2), np.nan)
    for own, row in zip(
        limits, table[["hits", "hits_before", "rows", "rows_before"]].to_numpy(), strict=True
    ):
        if (row[2:] > 0).all():
            upper = difference_upper_limits(row[:2], row[2:], RISK / 2)
            own[:] = -upper[1, 0], upper[0, 1]
    changes = {
        "change": table["rate"] - table["rate_before"],
        "change_low": limits[:, 0],
        "change_high": limits[:, 1],
    }
    table = table[["n_before", "rate_before", "n", "rate"]].assign(**changes).reset_index()
    table.insert(0, "attribute", new.name)
    return table
