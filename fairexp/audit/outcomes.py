"""What a set of decisions does to each group: who gains, who loses, the gaps and the cost."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairexp.groups import Groups, conditions_of
from fairexp.metrics.counts import GroupCounts, cell_sizes, cells_of
from fairexp.metrics.gaps import Comparison, Gap
from fairexp.metrics.intervals import wilson
from fairexp.metrics.status import status_of

CONFIDENCE = 0.95
FOUR_FIFTHS = 0.8
RATES = {"selection_rate": "dp", "fpr": "eo_fpr", "tpr": "eo_tpr"}


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. NaN is undefined."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan


@dataclass(frozen=True)
class Yardstick:
    """The scored rows of one attribute, and the groups that take part in each gap.

    `wanted` is the decision that people hope for: 1 for a loan, 0 for a forecast of reoffending.
    """

    labels: NDArray[np.int64]
    groups: Groups
    wanted: int
    min_group_rows: int

    @cached_property
    def cells(self) -> NDArray[np.int64]:
        return cells_of(self.labels, self.groups)

    @cached_property
    def sizes(self) -> NDArray[np.int64]:
        """Rows by known group and label."""
        return cell_sizes(self.labels, self.groups)[:-1]

    @cached_property
    def comparisons(self) -> dict[str, Comparison]:
        """Groups with enough rows are compared. Where fewer than two have, every group with any rows is."""
        comparisons = {}
        for rate, criterion in RATES.items():
            rows = self.sizes[:, list(conditions_of(criterion)[0].labels)].sum(axis=1)
            # With the last resort the gap is undefined, and says why.
            choices = rows >= self.min_group_rows, rows > 0, rows >= 0
            judged = next(choice for choice in choices if choice.sum() >= 2)
            comparisons[rate] = Comparison(criterion, self.groups.names, judged[None])
        return comparisons

    @property
    def judged(self) -> NDArray[np.bool_]:
        return self.comparisons["selection_rate"].judged[0]

    def largest(self, most: int) -> list[int]:
        """The codes of the largest judged groups, for what cannot be drawn or trained for all of them."""
        by_size = np.argsort(-self.sizes.sum(axis=1), kind="stable")
        return sorted(by_size[self.judged[by_size]][:most].tolist())

    @cached_property
    def label_gap(self) -> Gap:
        """The gap that a model with no errors would show."""
        counts = GroupCounts.of(self.labels, self.labels, self.groups)
        return self.comparisons["selection_rate"].gap(counts, CONFIDENCE)

    def outcome(self, before: NDArray[np.bool_], after: NDArray[Any]) -> "Outcome":
        """`after` holds decisions, or the chance of a positive one; the counts are then what is expected."""
        places, size = self.cells * 2 + before, 4 * len(self.groups.names) + 4
        positive = np.bincount(places, weights=after, minlength=size)
        changes = np.stack([np.bincount(places, minlength=size) - positive, positive], axis=-1)
        return Outcome(self, changes.reshape(-1, 2, 2, 2).clip(min=0))


@dataclass(frozen=True)
class Outcome:
    """`changes` counts people by group (the unknown one last), label, decision before and decision after."""

    yardstick: Yardstick
    changes: NDArray[Any]

    @cached_property
    def counts(self) -> GroupCounts:
        return GroupCounts(self.yardstick.groups.names, self.changes.sum(axis=2))

    @cached_property
    def gaps(self) -> dict[str, Gap]:
        return {rate: each.gap(self.counts, CONFIDENCE) for rate, each in self.yardstick.comparisons.items()}

    @property
    def wanted_fraction(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """For each known group: those who get the decision that people want, and everyone."""
        by_decision = self.counts.table[:-1].sum(axis=1)
        return by_decision[:, self.yardstick.wanted], by_decision.sum(axis=1)

    @cached_property
    def ratio(self) -> Estimate:
        """The four-fifths ratio. It is about the wanted decision, which need not be the positive one."""
        hits, rows = self.wanted_fraction
        return lowest_over_highest(hits[self.yardstick.judged], rows[self.yardstick.judged])

    @property
    def accuracy(self) -> Estimate:
        right = np.trace(self.counts.table.sum(axis=0))
        rows = np.array(len(self.yardstick.labels))
        return Estimate(float(right / rows), *map(float, wilson(right, rows, (1 - CONFIDENCE) / 2)))

    @property
    def amplification(self) -> float:
        """The gap in the decisions less the gap in the labels."""
        return self.gaps["selection_rate"].value - self.yardstick.label_gap.value

    @property
    def gains(self) -> NDArray[Any]:
        """By group, the people who get the wanted decision and did not before."""
        return self.changes[:, :, 1 - self.yardstick.wanted, self.yardstick.wanted].sum(axis=1)

    @property
    def losses(self) -> NDArray[Any]:
        return self.changes[:, :, self.yardstick.wanted, 1 - self.yardstick.wanted].sum(axis=1)

    @property
    def status(self) -> str:
        """`constant` by the rule that training uses: a gap is easily closed by telling everyone the same."""
        before = GroupCounts(self.counts.names, self.changes.sum(axis=3))
        return status_of(nll=0.0, counts=self.counts, unconstrained=before, converged=True)[0]

    def ends(self, rates: NDArray[np.float64], rate: str = "selection_rate") -> tuple[int, int]:
        """The groups judged on `rate` with the lowest and highest of `rates`: two, even if all are equal."""
        judged = np.flatnonzero(self.yardstick.comparisons[rate].judged[0])
        rising = judged[np.argsort(rates[judged], kind="stable")]
        return int(rising[0]), int(rising[-1])

    def spread(self, rate: str) -> float:
        """Highest less lowest over the judged groups, for a rate that no criterion compares."""
        return float(np.ptp(self.counts.columns_by_group()[rate][np.flatnonzero(self.yardstick.judged)]))

    def cost(self, costs: NDArray[np.float64]) -> float:
        return float((self.counts.table.sum(axis=0) * costs).sum())


def lowest_over_highest(hits: NDArray[Any], rows: NDArray[Any]) -> Estimate:
    """The lowest rate over the highest, with limits recovered from Wilson's (Donner and Zou's method).

    The lower limit of a / b is the t at which the lower limit of a - t b is zero. As for a gap, the pair is
    picked after looking, so the risk is shared out over all ordered pairs.
    """
    if not hits.any():
        return Estimate()
    rates = hits / rows
    low, high = wilson(hits, rows, (1 - CONFIDENCE) / (len(rates) * (len(rates) - 1)))
    product = rates[:, None] * rates
    top, bottom = (low * (2 * rates - low)).clip(min=0)[:, None], high * (2 * rates - high)
    divisor = product + np.sqrt((product**2 - top * bottom).clip(min=0))
    lower = np.divide(top, divisor, out=np.zeros_like(product), where=divisor > 0)
    others = lower[~np.eye(len(rates), dtype=bool)]
    # An upper limit of a / b is one over the lower limit of b / a.
    # Rounded, so that 0.6 / 0.75 is four-fifths and not a hair under it.
    return Estimate(
        round(float(rates.min() / rates.max()), 12), float(others.min()), float(1 / max(others.max(), 1))
    )
