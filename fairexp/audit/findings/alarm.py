"""Whether groups are surely short of a target, in any of as many periods as are watched.

At period t the last 1, 2, 3, 6, 12 and 24 periods are tested, and all those tests share RISK / (t (t + 1)).
Those shares add up to RISK however long the watch (alpha spending), and no period's alarm looks at a later one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairexp.arrays import Floats
from fairexp.audit.cells.estimates import RISK, Estimates, lowest_excess
from fairexp.audit.findings.reference import FEWEST_PEOPLE
from fairexp.metrics.counts import share
from fairexp.metrics.inequalities import Inequalities

WINDOWS = (1, 2, 3, 6, 12, 24)


@dataclass(frozen=True)
class History:
    """`estimates` and `people` are by period, and by the cells that `limits` speak of."""

    estimates: Estimates
    people: Floats
    limits: Inequalities

    def sure_excess(self, window: slice, tail: float, least: float = 0.0) -> Floats:
        """For each inequality, the least by which it is broken in these periods.

        It is -inf where the rates themselves do not break it by more than `least`.
        Both groups weigh the periods alike (direct standardisation), so a change in who applies makes no gap.
        """
        limits, people = self.limits, self.people[window].sum(axis=0)
        high, low = self.estimates[window, limits.high], self.estimates[window, limits.low]
        weights = np.nan_to_num(share(high.sizes * low.sizes, high.sizes + low.sizes))
        high, low = high.averaged(weights), low.averaged(weights)
        is_over = limits.scale * high.values - low.values > limits.allowance + least
        is_over &= np.minimum(people[limits.high], people[limits.low]) >= FEWEST_PEOPLE
        excess = np.full(len(limits), -np.inf)
        if is_over.any():
            lowest = lowest_excess(high[is_over], low[is_over], limits.scale[is_over], tail)
            excess[is_over] = np.nan_to_num(lowest - limits.allowance[is_over], nan=-np.inf)
        return excess


@dataclass(frozen=True)
class Shortfall:
    """An inequality of one of the histories that is surely broken, over the last `periods`."""

    excess: float
    history: int
    inequality: int
    periods: int


def alarms(histories: Sequence[History], are_independent: bool = True) -> list[Shortfall | None]:
    """The surest shortfall at each period. Periods that hold the same people are not added up."""
    inequalities = sum(len(each.limits) for each in histories)
    found: list[Shortfall | None] = []
    for count in range(1, len(histories[0].people) + 1):
        windows = [each for each in WINDOWS if each <= count] if are_independent else [1]
        tail = RISK / count / (count + 1) / max(len(windows) * inequalities, 1)
        surest = None
        for place, history in enumerate(histories):
            for periods in windows:
                to_beat = surest.excess if surest else 0.0
                excess = history.sure_excess(slice(count - periods, count), tail, to_beat)
                if excess.max(initial=0) > to_beat:
                    surest = Shortfall(float(excess.max()), place, int(excess.argmax()), periods)
        found.append(surest)
    return found
