"""Impact by group: each group's share of the wanted decision, against a reference group's."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairexp.arrays import Floats
from fairexp.audit.findings.effects import RISK
from fairexp.audit.findings.fragility import labels_to_overturn
from fairexp.audit.options import Reference
from fairexp.audit.sources.attributes import Attribute, answered
from fairexp.audit.sources.audited import AuditedDecisions
from fairexp.errors import FairexpError, listing, setting, unknown_choice
from fairexp.metrics.counts import UNKNOWN_NAME, Fraction, GroupCounts, share
from fairexp.metrics.decisions import decide
from fairexp.metrics.groups import SELECTION, UNKNOWN, as_text
from fairexp.metrics.intervals import difference_upper_limits
from fairexp.metrics.probable import ProbableCounts
from fairexp.metrics.ratios import fisher_p, holm, pooled_z, ratio_limits, ratio_of
from fairexp.metrics.sample import Sample
from fairexp.tables.names import name_key

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Impact:
    """One attribute's rows. Those `selected` get the wanted decision, and `merit` rises towards it.

    `offered` marks the groups that the user's choice leaves as possible references. `widened` has the limits
    of any pair that a finding picked out, so that its ratio has the same range wherever it is shown.
    """

    attribute: Attribute
    sample: Sample
    selected: Mask
    merit: Floats | None
    offered: Mask
    min_group_rows: int
    widened: dict[tuple[int, int], tuple[float, float]] = field(default_factory=dict)

    def take(self, rows: NDArray[Any]) -> "Impact":
        merit = None if self.merit is None else self.merit[rows]
        return replace(
            self, sample=self.sample.take(rows), selected=self.selected[rows], merit=merit, widened={}
        )

    @cached_property
    def answered(self) -> Mask:
        """With the groups that the user named, whatever they are called."""
        return answered(self.sample.groups) | (self.offered & (self.offered.sum() == 1))

    @property
    def names(self) -> tuple[str, ...]:
        return self.sample.groups.names

    @cached_property
    def counts(self) -> GroupCounts:
        return self.sample.counts(self.selected)

    @cached_property
    def rates(self) -> Floats:
        return self.counts.rates("selection_rate")

    @cached_property
    def evidence(self) -> Fraction:
        return self.counts.evidence("selection_rate")

    @cached_property
    def sizes(self) -> NDArray[Any]:
        return self.counts.rows_by_group[:-1]

    @cached_property
    def references(self) -> Mask:
        """The groups that could be the reference. A small one's rate is too much a matter of luck."""
        present = np.isfinite(self.rates) & self.answered
        large = present & (self.sizes >= self.min_group_rows)
        masks = (self.offered & large, self.offered & present, large, present)
        return next((mask for mask in masks if mask.any()), self.answered)

    @cached_property
    def reference(self) -> int:
        return int(np.where(self.references, np.nan_to_num(self.rates), -np.inf).argmax())

    def limits(self, comparisons: int) -> tuple[Floats, Floats]:
        """For the ratio of every group to every other, sharing the risk among so many comparisons."""
        return ratio_limits(*self.evidence, RISK / 2 / comparisons, exact=comparisons > 3)

    def limits_to_reference(self) -> tuple[Floats, Floats]:
        """The highest of several alike groups is high partly by luck, so the risk is shared among them."""
        hits, rows = self.evidence
        behind = difference_upper_limits(hits, np.where(rows > 0, rows, np.nan), RISK / 2)[:, self.reference]
        rivals = self.references & (behind >= 0)
        comparisons = 1 + rivals.sum() - rivals
        low, high = np.empty((2, len(hits)))
        for number in np.unique(comparisons):
            own = comparisons == number
            low[own], high[own] = (limit[own, self.reference] for limit in self.limits(number))
        for (group, other), limits in self.widened.items():
            if other == self.reference:
                low[group], high[group] = limits
        return low, high

    def labels_to_overturn(self, group: int, reference: int) -> float:
        if self.attribute.is_probable or group == reference:
            return np.nan
        weights = np.ones(len(self.sample)) if self.sample.weights is None else self.sample.weights
        members = (self.sample.groups.codes == code for code in (group, reference))
        return labels_to_overturn(
            *((weights[own & self.selected], weights[own & ~self.selected]) for own in members)
        )

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each group that has people, by its code, and one for the people of unknown group."""
        reference, codes = self.reference, np.arange(len(self.names))
        selected = self.sample.by_cell(self.selected).sum(axis=1).round().astype(int)
        others = np.where(codes == reference, np.nan, 1.0)
        low, high = self.limits_to_reference()
        rate_low, rate_high = self.counts.limits("selection_rate", RISK / 2)
        p = fisher_p(*self.evidence, reference) * others
        # The highest scoring rate need not be that of the group that is selected most often.
        smd, scoring = self._by_score()
        table = pd.DataFrame(
            {
                "attribute": self.attribute.name,
                "group": self.names,
                "n": self.sizes,
                "selected": selected[:-1],
                "rate": self.rates,
                "ratio": ratio_of(self.rates, self.rates[reference]),
                "ratio_low": low * others,
                "ratio_high": high * others,
                "z": pooled_z(*self.evidence, reference) * others,
                "p": p,
                "smd": smd,
                "shortfall": (self.rates[reference] - self.rates) * self.sizes,
                "p_adjusted": holm(p),
                "rate_low": rate_low,
                "rate_high": rate_high,
                "scoring_rate": scoring,
                "scoring_ratio": ratio_of(
                    scoring, np.fmax.reduce(scoring[replace(self, offered=self.offered | True).references])
                ),
                "labels_to_overturn": [self.labels_to_overturn(int(code), reference) for code in codes],
                "reference": self.names[reference],
            }
        )[self.sizes > 0]
        if isinstance(self.counts, ProbableCounts):
            weighted = pd.Series(self.counts.weighted_estimate.rates("selection_rate"))
            table = table.assign(rate_weighted=weighted, ratio_weighted=weighted / weighted[reference])
        if unknown := self.counts.rows_by_group[-1]:
            by_decision = self.counts.table[-1].sum(axis=0)
            row = {"attribute": self.attribute.name, "group": UNKNOWN_NAME, "n": unknown}
            row |= {"selected": selected[-1], "rate": float(share(by_decision[1], by_decision.sum()))}
            table = pd.concat([table, pd.DataFrame(row, index=[UNKNOWN])])
        return table

    def _by_score(self) -> tuple[Floats, Floats]:
        """The standardised mean difference, and the share of each group on the wanted side of the median."""
        if self.merit is None:
            return np.full(len(self.names), np.nan), np.full(len(self.names), np.nan)
        weights = self.sample.relative_weights
        means = self.sample.rates(self.merit, [SELECTION])[0]
        spread = np.sqrt(np.cov(self.merit, aweights=weights))
        median = np.quantile(self.merit, 0.5, weights=weights, method="inverted_cdf")
        above = self.sample.counts(decide(self.merit, median)).rates("selection_rate")
        return share(means - means[self.reference], np.full(len(means), spread)), above


def impacts_of(audited: AuditedDecisions, reference: Reference, min_group_rows: int) -> list[Impact]:
    """For every sensitive column and intersection, over every row that has a decision."""
    attributes, rows = audited.attributes + audited.crossings, audited.scored
    merit = audited.scores[rows] * (1 if audited.wanted else -1)
    chosen = _chosen_references(reference, attributes)
    return [
        Impact(
            attribute,
            attribute.sample.take(rows),
            audited.decisions == audited.wanted,
            None if audited.origin.kind == "decisions" else merit,
            np.array([_agree(chosen, attribute.values_of(name)) for name in attribute.groups.names]),
            min_group_rows,
        )
        for attribute in attributes
    ]


def _agree(chosen: dict[str, str], values: dict[str, str]) -> bool:
    return all(chosen.get(column, value) == value for column, value in values.items())


def _chosen_references(reference: Reference, attributes: list[Attribute]) -> dict[str, str]:
    """By column, the value that the user named: alone, in a list, by column, or as part of an intersection."""
    meanings = [(name, each.values_of(name)) for each in attributes for name in each.groups.names]
    listed = [] if reference is None else reference if isinstance(reference, list) else [reference]
    asked = list(reference.items()) if isinstance(reference, dict) else [(None, each) for each in listed]
    chosen: dict[str, str] = {}
    for column, group in asked:
        within = [
            each for each in meanings if column is None or [name_key(column)] == list(map(name_key, each[1]))
        ]
        if not within:
            raise unknown_choice(
                "sensitive column", column, dict.fromkeys(key for _, own in meanings for key in own)
            )
        found = [own for name, own in within if name == as_text(group)]
        found = found or [own for name, own in within if name_key(name) == name_key(as_text(group))]
        if not found:
            raise unknown_choice("reference group", group, (name for name, _ in within))
        if len(found) > 1:
            columns = [key for own in found for key in own]
            raise FairexpError(
                f"The reference {as_text(group)!r} is a group of each of {listing(columns)}. Say which, "
                f"as in {setting('reference', {columns[0]: as_text(group)})}."
            )
        if not _agree(chosen, found[0]):
            raise FairexpError(
                f"A column can have only one reference group, and {listing(found[0])} has two."
            )
        chosen |= found[0]
    return chosen
