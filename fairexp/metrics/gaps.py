"""Which rates a criterion compares, and the gap between them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairexp.errors import FairexpError, listing, warn
from fairexp.metrics.counts import UNKNOWN_NAME, GroupCounts, share
from fairexp.metrics.groups import EVERYONE, MIN_GROUP_ROWS, Condition, View, conditions_of
from fairexp.metrics.ratios import FOUR_FIFTHS, ratio_limits, wanted_evidence
from fairexp.metrics.sample import Sample
from fairexp.metrics.views import views_of


@dataclass(frozen=True)
class Gap:
    """A gap with its interval, and the lowest rate over the highest. If NaN, `undefined` says why."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan
    ratio: float = np.nan
    undefined: str = ""


@dataclass(frozen=True)
class Comparison:
    """The rates that are compared. It is settled on the training rows and then holds for every split.

    `judged[k, g]` says whether group g takes part in the criterion's condition k. With two groups and
    one condition the gap has a sign: the rate of group `favoured` less the other's. Otherwise it is the
    highest rate less the lowest, in the condition where that is largest. Gaps are in the rates of the
    positive decision, and ratios in those of the `wanted` one. With `views`, the conditions come once for each.
    """

    criterion: str
    names: tuple[str, ...]
    judged: NDArray[np.bool_]
    favoured: int | None = None
    wanted: int = 1
    views: tuple[View, ...] = ()

    @classmethod
    def of(
        cls,
        criterion: str,
        sample: Sample,
        min_group_rows: int = MIN_GROUP_ROWS,
        wanted: int = 1,
        constrain: str = "joint",
    ) -> "Comparison":
        """Judge the groups that have enough rows, and name the others. Two groups are always both judged."""
        names, conditions = sample.groups.names, conditions_of(criterion)
        if names == (EVERYONE,):
            return cls("dp", names, np.ones((1, 1), dtype=bool), wanted=wanted)
        views = views_of(sample, constrain, conditions, min_group_rows)
        judged = [_judged(sample, conditions, min_group_rows, view) for view in views or [None]]
        return cls(criterion, names, np.vstack(judged), wanted=wanted, views=views)

    @cached_property
    def conditions(self) -> tuple[Condition, ...]:
        plain = conditions_of(self.criterion)
        viewed = (
            replace(each, view=view, title=f"{each.title} by {view.title}")
            for view in self.views
            for each in plain
        )
        return tuple(viewed) or plain

    def names_in(self, condition: Condition) -> tuple[str, ...]:
        return self.names if condition.view is None else condition.view.names

    def with_every_group(self) -> "Comparison":
        """Also those that are too small to judge, but in a single level."""
        is_whole = [each.view is None or each.view.level is None for each in self.conditions]
        return replace(self, judged=self.judged | np.array(is_whole)[:, None], favoured=None)

    def within(self, view: View) -> "Comparison":
        """The part that one view compares."""
        own = [each.view == view for each in self.conditions]
        return replace(self, judged=self.judged[own], favoured=None, views=(view,))

    @property
    def by_label(self) -> bool:
        """Whether the criterion looks at each label apart."""
        return len(self.conditions[0].labels) == 1

    @property
    def favoured_name(self) -> str | None:
        return None if self.favoured is None else self.names_in(self.conditions[0])[self.favoured]

    @property
    def unjudged(self) -> list[str]:
        left_out = (
            self.names_in(each)[group]
            for each, judged in zip(self.conditions, self.judged, strict=True)
            for group in np.flatnonzero(~judged)
            if each.view is None or each.view.level is None
        )
        return sorted(set(left_out) - {""})

    @property
    def has_groups(self) -> bool:
        """A plain model is fitted with everyone in one."""
        return self.judged.shape[1] > 1

    @property
    def is_one_pair(self) -> bool:
        """Whether a single multiplier is all there is to choose."""
        return int(self.judged.sum()) == 2

    def oriented_by(self, direction: NDArray[np.float64]) -> "Comparison":
        """Give the gap its sign, where it has one: the favoured group is the one that is pushed down."""
        return replace(self, favoured=int(direction.argmax())) if self.judged.shape == (1, 2) else self

    def rates(self, counts: GroupCounts) -> NDArray[np.float64]:
        """Rates by condition and group; NaN for a group that is not judged."""
        return np.where(self.judged, [counts.under(each).rates(each) for each in self.conditions], np.nan)

    def wanted_rates(self, counts: GroupCounts) -> NDArray[np.float64]:
        """The same for the decision that people want."""
        rates = np.full(self.judged.shape, np.nan)
        for own, condition in zip(rates, self.conditions, strict=True):
            hits, rows = counts.under(condition).fraction(condition)
            own[:] = share(hits if self.wanted else rows - hits, rows)
        return np.where(self.judged, rates, np.nan)

    def warn_of_hidden_groups(self, counts: GroupCounts) -> None:
        """A group is left out for its size, but never in silence when even its few rows settle the matter."""
        for condition, judged in zip(self.conditions, self.judged, strict=True):
            if judged.all() or (condition.view and condition.view.level is not None):
                continue
            hits, rows = wanted_evidence(counts.under(condition), self.wanted, condition.rate)
            high = ratio_limits(hits, rows, 0.05 / (judged.sum() * (~judged).sum()))[1]
            for group in np.flatnonzero(~judged & (high[:, judged] < FOUR_FIFTHS).any(axis=1)):
                warn(
                    f"{self.names_in(condition)[group]!r} is too small to be in the gap, yet it surely gets the "
                    f"wanted decision under four-fifths as often as another group: "
                    f"{hits[group] / rows[group]:.1%} of its {condition.rows}. "
                    "Lower min_group_rows to count it in the gap."
                )

    def why_undefined(self, counts: GroupCounts) -> str:
        if not self.has_groups:
            return "no groups were given"
        for condition, judged in zip(self.conditions, self.judged, strict=True):
            empty = np.array(self.names_in(condition))[
                judged & (counts.under(condition).fraction(condition)[1] == 0)
            ]
            if len(empty):
                return f"the {condition.title} is undefined: no {condition.rows} of {listing(empty)}"
        return ""

    def columns_by_group(self, counts: GroupCounts, before: GroupCounts) -> dict[str, NDArray[Any]]:
        """Every compared group's rates. With views, `attribute` says by which."""
        if not self.views:
            return counts.columns_by_group(before=before)
        tables = []
        for condition in self.conditions[:: len(self.conditions) // len(self.views)]:
            assert condition.view is not None
            table = counts.under(condition).by_group(before=before.under(condition))
            is_shown = (table["n"] > 0) & (table["group"] != UNKNOWN_NAME)
            tables.append(table[is_shown].assign(attribute=condition.view.title))
        return {str(name): column.to_numpy() for name, column in pd.concat(tables).items()}

    def gap(self, counts: GroupCounts, confidence: float = 0.95) -> Gap:
        if undefined := self.why_undefined(counts):
            return Gap(undefined=undefined)
        rates = [own[judged] for own, judged in zip(self.rates(counts), self.judged, strict=True)]
        wanted = self.wanted_rates(counts)
        # Rounded, so that 0.6 / 0.75 is four-fifths and not a hair under it.
        ratio = round(float(share(np.nanmin(wanted, axis=1), np.nanmax(wanted, axis=1)).min()), 12)
        # The widest pair is picked after looking, so the risk is shared out over all ordered pairs.
        tail = (1 - confidence) / sum(len(each) * (len(each) - 1) for each in rates)
        uppers = [
            counts.under(each).difference_limits(each, judged, tail)
            for each, judged in zip(self.conditions, self.judged, strict=True)
        ]
        if self.favoured is not None:
            a, b = self.favoured, 1 - self.favoured
            return Gap(
                float(rates[0][a] - rates[0][b]), float(-uppers[0][b, a]), float(uppers[0][a, b]), ratio
            )
        low = max(0.0, *(-upper[np.isfinite(upper)].min() for upper in uppers))
        high = max(upper.max() for upper in uppers)
        return Gap(float(max(map(np.ptp, rates))), float(low), float(high), ratio)


def _judged(
    sample: Sample, conditions: tuple[Condition, ...], min_rows: int, view: View | None
) -> NDArray[np.bool_]:
    seen = sample.seen_by(view)[0]
    names, sizes = seen.groups.names, np.ceil(seen.rows_by_cell[:-1]).astype(np.int64)
    by_condition = np.array([sizes[:, list(each.labels)].sum(axis=1) for each in conditions])
    if view is not None and view.level is not None:
        return by_condition >= max(min_rows, 1)
    present = [name for name, size in zip(names, sizes, strict=True) if size.any()]
    if len(present) < 2:
        raise FairexpError(f"A gap needs two groups, but the training rows hold only: {listing(present)}.")
    is_real = np.array(list(map(bool, names)))
    is_a_pair = is_real.sum() == 2 or (view is not None and bool(view.standardised))
    judged = by_condition >= (1 if is_a_pair else max(min_rows, 1))
    for condition, rows, own in zip(conditions, by_condition, judged, strict=True):
        if own.sum() < 2:
            advice = "" if is_a_pair else " Merge groups, cut a number into bands, or lower min_group_rows."
            raise FairexpError(
                f"The {condition.title} needs two groups with enough {condition.rows} to train on, but "
                f"there are: {_sizes(names, rows, is_real)}.{advice}"
            )
        if (small := is_real & (rows < max(min_rows, 1))).any():
            effect = "so the gap is uncertain" if own[is_real].all() else "and left out of the gap"
            warn(
                f"Too small to judge, with under {min_rows} {condition.rows} to train on, "
                f"{effect}: {_sizes(names, rows, small)}."
            )
    return judged


def _sizes(names: tuple[str, ...], rows: NDArray[np.int64], chosen: NDArray[np.bool_]) -> str:
    return ", ".join(f"{names[group]!r} ({rows[group]:,})" for group in np.flatnonzero(chosen))
