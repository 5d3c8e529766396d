"""The counts that a target is judged on: each of its rates, by period and group, in each level."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fairexp.arrays import Floats
from fairexp.audit.findings import alarm
from fairexp.audit.sources.attributes import Attribute, answered
from fairexp.audit.sources.audited import AuditedDecisions
from fairexp.metrics.groups import Condition, Groups, View, conditions_of
from fairexp.metrics.ratios import wanted_evidence
from fairexp.metrics.views import views_of


@dataclass(frozen=True, eq=False)
class Tally:
    """One rate by one attribute, in one level. `nameless` has the latest hits and rows of people of unknown group."""

    attribute: Attribute
    condition: Condition
    level: str
    evidence: alarm.Evidence
    nameless: Floats

    @property
    def latest(self) -> tuple[Floats, Floats]:
        """Of the groups that are judged and have rows."""
        among = self.evidence.leading & (self.evidence.rows[-1] > 0)
        return self.evidence.hits[-1, among], self.evidence.rows[-1, among]


def tallies_of(audited: AuditedDecisions, attribute: Attribute, min_group_rows: int) -> Iterator[Tally]:
    target, scored, names = audited.aim, audited.scored, attribute.groups.names
    periods = audited.periods.places(scored) if audited.periods else [np.arange(len(scored))]
    sample, conditions, is_group = (
        attribute.sample.take(scored),
        conditions_of(target.criterion),
        answered(attribute.groups),
    )
    views: tuple[View | None, ...] = (None,)
    if target.is_within and (levels := audited.levels):
        sample = replace(sample, strata=Groups(levels.names, levels.codes[scored]))
        views = views_of(sample, "joint", conditions, min_group_rows)
    parts = [(sample.take(own), audited.decisions[own]) if len(own) else None for own in periods]
    for view in views:
        counts = [part and part[0].seen_by(view)[0].counts(part[1]) for part in parts]
        level = (
            "" if view is None or view.level is None or not sample.strata else sample.strata.names[view.level]
        )
        for condition in conditions:
            least, most = target.constraint.bounds(condition, audited.wanted)
            hits, rows = np.zeros((2, len(periods), len(names)))
            for period, own in enumerate(counts):
                if own:
                    hits[period], rows[period] = np.multiply(
                        wanted_evidence(own, audited.wanted, condition.rate), is_group
                    )
            # The target covers the groups that were large enough to train on, and any new one of some size.
            is_large = (rows.sum(axis=0) >= min_group_rows) & ~np.isin(names, target.unjudged)
            leading = is_large | (np.isin(names, target.covered) & is_group & (view is None))
            nameless = np.zeros(2)
            if parts[-1] and not level:
                made = parts[-1][0].counts(parts[-1][1]).table[np.append(~is_group, True)]
                made = made[:, list(condition.labels)].sum(axis=(0, 1))
                nameless[:] = made[audited.wanted], made.sum()
            rules = [*target.constraint.rules, *([(0.0, -least)] if np.isfinite(least) else [])]
            if rules:
                yield Tally(attribute, condition, level, alarm.Evidence(hits, rows, leading, rules), nameless)
            if np.isfinite(most):  # a ceiling on one decision is a floor on the other
                other = alarm.Evidence(rows - hits, rows, leading, [(0.0, most - 1)])
                yield Tally(attribute, condition, level, other, np.array([np.diff(nameless)[0], nameless[1]]))
