"""Which pair of groups to speak of first: the surest serious finding."""

from dataclasses import astuple, dataclass, replace
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from fairexp.audit.findings.effects import RISK, Estimate
from fairexp.audit.findings.impact import Impact
from fairexp.audit.sources.attributes import Attribute
from fairexp.metrics.intervals import wilson
from fairexp.metrics.ratios import FOUR_FIFTHS, ratio_of

FEW_RIVALS = 3
Pairs = NDArray[np.bool_]


class Standing(IntEnum):
    """From the most pressing down."""

    SURELY_UNDER = 0
    UNDER = 1  # and the groups surely differ
    UNDER_BY_CHANCE = 2
    NOT_UNDER = 3

    @classmethod
    def of(cls, ratio: Estimate) -> "Standing":
        if not ratio.value < FOUR_FIFTHS:
            return cls.NOT_UNDER
        return (
            cls.SURELY_UNDER
            if ratio.high < FOUR_FIFTHS
            else cls.UNDER
            if ratio.high < 1
            else cls.UNDER_BY_CHANCE
        )


@dataclass(frozen=True)
class Headline:
    """`group` against `other`. The interval is that pair's, widened for the `rivals` that could have been picked."""

    impact: Impact
    group: int
    other: int
    ratio: Estimate
    rivals: int

    @property
    def attribute(self) -> Attribute:
        return self.impact.attribute

    @property
    def standing(self) -> Standing:
        return Standing.of(self.ratio)

    @property
    def could_be_chance(self) -> bool:
        """By the interval or by the table's own test, which can disagree in a close case."""
        is_in_table = self.other == self.impact.reference
        return self.ratio.high >= 1 or (is_in_table and self.impact.table["p_adjusted"][self.group] >= RISK)

    @property
    def nameless(self) -> tuple[float, float]:
        """How many people of unknown group, or who gave none, are selected, and how many there are."""
        made = self.impact.counts.table[np.append(~self.impact.answered, True)].sum(axis=(0, 1))
        return float(made[1]), float(made.sum())

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the most that the ratio would be, whichever groups the nameless are of (Manski)."""
        hits, rows = (
            each[[self.group, self.other]] for each in self.impact.counts.fraction("selection_rate")
        )
        selected, nameless = self.nameless
        lowest, highest = hits / (rows + nameless - selected), (hits + selected) / (rows + selected)
        return float(lowest[0] / highest[1]), float(highest[0] / lowest[1])

    @property
    def rank(self) -> tuple[Standing, float]:
        return self.standing, self.ratio.high

    @property
    def highest_rate(self) -> float:
        """An upper limit on the group's own rate, shared among the groups that could have been named."""
        hits, rows = self.impact.evidence
        low, high = wilson(hits, rows, RISK / 2)
        alike = int((low <= high[self.group]).sum())
        return float(wilson(hits, rows, RISK / 2 / alike)[1][self.group])


def headlines_of(impacts: list[Impact]) -> list[Headline]:
    """One for each attribute that has a ratio, the most pressing first."""
    found = [headline for impact in impacts if (headline := _headline(impact))]
    found.sort(key=lambda headline: headline.rank)
    if len(found) > 1:
        # The first was picked from among every attribute's pairs.
        found[0] = _estimated(found[0].impact, found[0].group, found[0].other, impacts)
    return list(map(_with_one_range, found))


def _with_one_range(headline: Headline) -> Headline:
    """The table and the finding each allow for their own picking. Both show the wider of the two ranges."""
    impact, (value, low, high) = headline.impact, astuple(headline.ratio)
    if headline.other == impact.reference:
        lows, highs = impact.limits_to_reference()
        low, high = float(min(low, lows[headline.group])), float(max(high, highs[headline.group]))
    widened = replace(impact, widened={(headline.group, headline.other): (low, high)})
    return replace(headline, impact=widened, ratio=Estimate(value, low, high))


def _candidates(impact: Impact) -> Pairs:
    """Each pair of groups once, the lower first. A reference that the user chose is in every pair."""
    rates, places = impact.rates, np.arange(len(impact.rates))
    lower = (rates[:, None] < rates) | ((rates[:, None] == rates) & (places[:, None] != places))
    if not impact.offered.all():
        lower = lower & (impact.references | impact.references[:, None])
    return lower & (rates > 0) & impact.answered & impact.answered[:, None]


def _headline(impact: Impact) -> Headline | None:
    candidates, high = _candidates(impact), impact.limits(1)[1]
    large = impact.sizes >= impact.min_group_rows
    to_reference = candidates & (np.arange(len(large)) == impact.reference)
    under = ratio_of(impact.rates[:, None], impact.rates) < FOUR_FIFTHS
    both_large = large & large[:, None]

    def best(pairs: Pairs) -> list[Headline]:
        group, other = np.unravel_index(np.where(pairs, np.nan_to_num(high), np.inf).argmin(), pairs.shape)
        return [_estimated(impact, int(group), int(other), [impact])] if pairs.any() else []

    # A small group leads only where its interval settles the matter, or there is no other.
    found = [each for pairs in (to_reference, candidates) for each in best(pairs) if each.standing == 0]
    for pairs in (to_reference, candidates):
        found += best(pairs & both_large & under) + best(pairs & both_large)
    # Of equally pressing findings the first is kept, which compares with the table's own reference.
    return min(found or best(candidates), key=lambda headline: headline.standing, default=None)


def _estimated(impact: Impact, group: int, other: int, among: list[Impact]) -> Headline:
    """A rival is a pair that would have been picked had this pair's luck been worse."""
    low, high = (limit[group, other] for limit in impact.limits(1))
    reach = high + (high - low) / 2
    rivals = 0
    for each in among:
        near = _candidates(each) & (each.limits(1)[1] <= reach)
        rivals += int(np.triu(near | near.T).sum())
    # Once there is more than a rival or two, luck has also decided which pairs look like rivals.
    pairs = sum(int(np.triu(_candidates(each) | _candidates(each).T).sum()) for each in among)
    low, high = (
        float(limit[group, other])
        for limit in impact.limits(pairs if rivals > FEW_RIVALS else max(rivals, 1))
    )
    value = float(ratio_of(impact.rates[group], impact.rates[other]))
    return Headline(impact, group, other, Estimate(value, low, high), max(rivals - 1, 0))
