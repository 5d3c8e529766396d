"""Which rates a criterion compares, and the gap between them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fairexp.errors import FairexpError, listing, warn
from fairexp.metrics.counts import GroupCounts, share
from fairexp.metrics.groups import EVERYONE, MIN_GROUP_ROWS, Condition, conditions_of
from fairexp.metrics.ratios import FOUR_FIFTHS, ratio_limits, wanted_evidence
from fairexp.metrics.sample import Sample

_BLANKS = ("none", "unknown", "<na>", "null")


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
    positive decision, and ratios in those of the `wanted` one.
    """

    criterion: str
    names: tuple[str, ...]
    judged: NDArray[np.bool_]
    favoured: int | None = None
    wanted: int = 1

    @classmethod
    def of(
        cls, criterion: str, sample: Sample, min_group_rows: int = MIN_GROUP_ROWS, wanted: int = 1
    ) -> "Comparison":
        """Judge the groups that have enough rows, and name the others. Two groups are always both judged."""
        groups, sizes = sample.groups, np.ceil(sample.rows_by_cell[:-1]).astype(np.int64)
        if groups.names == (EVERYONE,):
            return cls("dp", groups.names, np.ones((1, 1), dtype=bool), wanted=wanted)
        present = [name for name, size in zip(groups.names, sizes, strict=True) if size.any()]
        if len(present) < 2:
            raise FairexpError(
                f"A gap needs two groups, but the training rows hold only: {listing(present)}."
            )
        keys = [name.casefold() for name in present]
        if odd := [
            name for name, key in zip(present, keys, strict=True) if keys.count(key) > 1 or key in _BLANKS
        ]:
            warn(f"Each of these counts as a group of its own, which may not be meant: {listing(odd)}.")
        judged = []
        for condition in conditions_of(criterion):
            rows = sizes[:, list(condition.labels)].sum(axis=1)
            small = rows < max(min_group_rows, 1)
            judged.append(rows > 0 if len(groups.names) == 2 else ~small)
            if judged[-1].sum() < 2:
                advice = (
                    ""
                    if len(groups.names) == 2
                    else " Merge groups, cut a number into bands, or lower min_group_rows."
                )
                raise FairexpError(
                    f"The {condition.title} needs two groups with enough {condition.rows} to train on, but "
                    f"there are: {_sizes(groups.names, rows, rows >= 0)}.{advice}"
                )
            if small.any():
                effect = "so the gap is uncertain" if judged[-1].all() else "and left out of the gap"
                warn(
                    f"Too small to judge, with under {min_group_rows} {condition.rows} to train on, "
                    f"{effect}: {_sizes(groups.names, rows, small)}."
                )
        return cls(criterion, groups.names, np.array(judged), wanted=wanted)

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return conditions_of(self.criterion)

    @property
    def by_label(self) -> bool:
        """Whether the criterion looks at each label apart."""
        return len(self.conditions[0].labels) == 1

    @property
    def favoured_name(self) -> str | None:
        return None if self.favoured is None else self.names[self.favoured]

    @property
    def unjudged(self) -> list[str]:
        return [self.names[group] for group in np.flatnonzero(~self.judged.all(axis=0))]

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
        return np.where(self.judged, [counts.rates(condition) for condition in self.conditions], np.nan)

    def wanted_rates(self, counts: GroupCounts) -> NDArray[np.float64]:
        """The same for the decision that people want."""
        rates = np.full(self.judged.shape, np.nan)
        for own, condition in zip(rates, self.conditions, strict=True):
            hits, rows = counts.fraction(condition)
            own[:] = share(hits if self.wanted else rows - hits, rows)
        return np.where(self.judged, rates, np.nan)

    def warn_of_hidden_groups(self, counts: GroupCounts) -> None:
        """A group is left out for its size, but never in silence when even its few rows settle the matter."""
        for condition, judged in zip(self.conditions, self.judged, strict=True):
            if judged.all():
                continue
            hits, rows = wanted_evidence(counts, self.wanted, condition.rate)
            high = ratio_limits(hits, rows, 0.05 / (judged.sum() * (~judged).sum()))[1]
            for group in np.flatnonzero(~judged & (high[:, judged] < FOUR_FIFTHS).any(axis=1)):
                warn(
                    f"{self.names[group]!r} is too small to be in the gap, yet it surely gets the wanted decision "
                    f"under four-fifths as often as another group: {hits[group] / rows[group]:.1%} of its "
                    f"{condition.rows}. Lower min_group_rows to hold it to the target."
                )

    def why_undefined(self, counts: GroupCounts) -> str:
        if not self.has_groups:
            return "no groups were given"
        for condition, judged in zip(self.conditions, self.judged, strict=True):
            empty = np.array(self.names)[judged & (counts.fraction(condition)[1] == 0)]
            if len(empty):
                return f"the {condition.title} is undefined: no {condition.rows} of {listing(empty)}"
        return ""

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
            counts.difference_limits(*each, tail) for each in zip(self.conditions, self.judged, strict=True)
        ]
        if self.favoured is not None:
            a, b = self.favoured, 1 - self.favoured
            return Gap(
                float(rates[0][a] - rates[0][b]), float(-uppers[0][b, a]), float(uppers[0][a, b]), ratio
            )
        low = max(0.0, *(-upper[np.isfinite(upper)].min() for upper in uppers))
        high = max(upper.max() for upper in uppers)
        return Gap(float(max(map(np.ptp, rates))), float(low), float(high), ratio)


def _sizes(names: tuple[str, ...], rows: NDArray[np.int64], chosen: NDArray[np.bool_]) -> str:
    return ", ".join(f"{names[group]!r} ({rows[group]:,})" for group in np.flatnonzero(chosen))
