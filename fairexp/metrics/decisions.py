"""From scores to decisions. No other code compares a score with a number."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from fairexp.errors import FairexpError, unknown_choice
from fairexp.metrics.counts import GroupCounts

FAVOURABLE = ("negative", "positive")
Costs = tuple[tuple[float, float], tuple[float, float]]  # by label and decision
MISTAKES: Costs = ((0.0, 1.0), (1.0, 0.0))


def cost_table(named: Mapping[str, float | None]) -> Costs:
    """A mistake that is not named costs 1, and a right decision 0."""
    costs = {"true_negative": 0.0, "false_positive": 1.0, "false_negative": 1.0, "true_positive": 0.0}
    for name, cost in named.items():
        if name not in costs:
            raise unknown_choice("cost", name, costs)
        costs[name] = costs[name] if cost is None else float(cost)
    right_no, wrong_yes, wrong_no, right_yes = costs.values()
    if not (np.isfinite(list(costs.values())).all() and wrong_yes >= right_no and wrong_no >= right_yes):
        raise FairexpError("Costs must be finite, and a mistake cannot cost less than the right decision.")
    return (right_no, wrong_yes), (wrong_no, right_yes)


def decide(scores: NDArray[Any], cutoff: Any) -> NDArray[np.bool_]:
    """A decision is positive above the cutoff, so rows with the same score get the same one."""
    return scores > cutoff


def cutoff_for_share(scores: NDArray[Any], positive: float, weights: NDArray[Any] | None = None) -> float:
    """The cutoff, halfway between two scores, whose share of positive decisions is nearest to `positive`."""
    if weights is None:
        ordered = np.sort(scores)
        below = np.arange(1.0, len(scores) + 1)
    else:
        order = np.flatnonzero(weights)[np.argsort(scores[weights > 0])]
        ordered, below = scores[order], weights[order].cumsum()
    steps = np.flatnonzero(np.diff(ordered) > 0)
    if not len(steps):
        return float(ordered[0] - (positive > 0.5))
    # Of two equally near, the one that gives the rarer decision to fewer, whichever label is called positive.
    aim = (1 - positive) * below[-1] * (1 + 1e-12 * np.sign(0.5 - positive))
    nearest = steps[np.abs(below[steps] - aim).argmin()]
    low, high = float(ordered[nearest]), float(ordered[nearest + 1])
    return middle if (middle := low + (high - low) / 2) < high else low


@dataclass(frozen=True)
class DecisionRule:
    """Which decision people want, where decisions are made, and what they cost.

    `threshold` is a score: the sigmoid of the logit. `select` is the share that gets the wanted decision.
    With neither, the threshold is 0.5. With no `favourable`, the positive decision is taken to be wanted.
    """

    favourable: str | None = None
    threshold: float | None = None
    select: float | None = None
    costs: Costs = MISTAKES

    def __post_init__(self) -> None:
        if self.favourable not in (None, *FAVOURABLE):
            raise unknown_choice("favourable decision", self.favourable, FAVOURABLE)
        if self.threshold is not None and self.select is not None:
            raise FairexpError("Give threshold or select, not both: each settles the other.")
        for name, value in (("threshold", self.threshold), ("select", self.select)):
            if value is not None and not 0 < value < 1:
                raise FairexpError(f"{name} must lie between 0 and 1, such as 0.3, not {value}.")

    @property
    def wanted(self) -> int:
        return int(self.favourable != "negative")

    @property
    def is_at_even_odds(self) -> bool:
        return self.select is None and self.threshold in (None, 0.5)

    def cutoff(self, logits: NDArray[Any], weights: NDArray[Any] | None = None) -> float:
        """The logit above which a decision is positive. Only `select` looks at the rows."""
        if self.select is None:
            return float(logit(self.threshold or 0.5))
        return cutoff_for_share(logits, self.select if self.wanted else 1 - self.select, weights)

    def cost(self, counts: GroupCounts) -> float:
        """For each row, on average. Without costs it is the share of mistakes."""
        return float((counts.table.sum(axis=0) * self.costs).sum() / counts.table.sum())

    def beats_guessing(self, counts: GroupCounts) -> bool:
        """Whether these decisions cost less than any that are made by this rule without looking at the rows."""
        costs = np.array(self.costs)
        if self.costs == MISTAKES and self.threshold is not None:
            costs *= [[self.threshold], [1 - self.threshold]]  # the costs that such a threshold is right for
        blind = counts.labels @ costs
        least = blind.min() if self.select is None else blind @ counts.decisions / counts.table.sum()
        return bool((counts.table.sum(axis=0) * costs).sum() < least)
