"""The one evaluator: whatever the solver, a model is judged by its logits on a split."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fairexp.fairness.multipliers import Multipliers, penalty_table
from fairexp.fairness.surrogates import RowTerms, Surrogate, nll
from fairexp.groups import Groups
from fairexp.metrics.counts import GroupCounts, cell_sizes, cells_of
from fairexp.metrics.gaps import Comparison


@dataclass(frozen=True)
class Evaluation:
    """`counts` is None for a model that diverged: NaN is no decision, and would look like perfect parity."""

    n: int
    counts: GroupCounts | None = None
    accuracy: float = np.nan
    nll: float = np.nan
    gap: float = np.nan
    gap_low: float = np.nan
    gap_high: float = np.nan
    ratio: float = np.nan
    surrogate_gap: float = np.nan
    gap_bound: float = np.nan
    undefined: str = ""

    def columns(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("counts", "undefined")}


class Evaluator:
    """Scores one split. The surrogate gap uses the split's own shares, so that its bound holds there."""

    def __init__(
        self, labels: NDArray[Any], groups: Groups, comparison: Comparison, surrogate: Surrogate | None
    ) -> None:
        self.comparison, self.surrogate = comparison, surrogate
        self.cells, self.sizes = cells_of(labels, groups), cell_sizes(labels, groups)
        self.rows = labels, groups
        self.flip = torch.from_numpy(1.0 - 2.0 * labels)

    def counts(self, logits: NDArray[Any]) -> GroupCounts:
        return GroupCounts.of(logits > 0, *self.rows)

    def __call__(self, logits: NDArray[Any], direction: Multipliers) -> Evaluation:
        if not np.isfinite(logits).all():
            return Evaluation(len(logits))
        f, surrogate_gap = torch.as_tensor(logits, dtype=torch.float64), np.nan
        if self.surrogate is not None:
            c = penalty_table(direction, self.comparison, self.sizes).ravel()[self.cells]
            terms = RowTerms(torch.from_numpy(c), self.flip, self.comparison.by_label)
            surrogate_gap = float(self.surrogate.penalty(f, terms).mean())
        return self.from_totals(
            self.counts(logits), float(nll(f, self.flip).mean()), surrogate_gap, direction
        )

    def from_totals(
        self, counts: GroupCounts, loss: float, surrogate_gap: float, direction: Multipliers
    ) -> Evaluation:
        gap = self.comparison.gap(counts)
        if gap.undefined:
            return Evaluation(counts.n, counts, counts.accuracy, loss, undefined=gap.undefined)
        bound = np.nan
        if self.surrogate and self.surrogate.bound and self.comparison.favoured == direction.argmax():
            bound = self.surrogate.bound(surrogate_gap)
        return Evaluation(
            counts.n,
            counts,
            counts.accuracy,
            loss,
            gap.value,
            gap.low,
            gap.high,
            gap.ratio,
            surrogate_gap,
            bound,
        )
