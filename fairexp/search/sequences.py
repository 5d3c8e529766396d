"""Fixed sequences of tests, which prove a constraint for many models at the risk of a few tests.

Everything here that chooses looks only at the selection rows. docs/promise.md has the proof.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtri

from fairexp.arrays import Floats
from fairexp.metrics.counts import GroupCounts
from fairexp.metrics.inequalities import Inequalities, Places

TRIALS = 200
MAX_INEQUALITIES_TO_PLAN = 200
RISK_SHARES = (0.5, 0.7, 0.9, 0.99)
WORTH_OF_THE_BEST_MODEL = 0.1  # over the worst, where getting a promise at all is worth 1


@dataclass(frozen=True)
class FixedSequence:
    """Tests some inequalities on the models in `order`, and stops at the first model that fails one."""

    inequalities: Places
    order: Places
    risk: float


Plan = Sequence[FixedSequence]


def proved(plan: Plan, inequalities: Inequalities, counts_of: Callable[[int], GroupCounts]) -> list[int]:
    """The models that every sequence reached and passed."""
    counts_of, passed = cache(counts_of), []
    for sequence in plan:
        passed.append(set[int]())
        for model in map(int, sequence.order):
            if not inequalities.margins(counts_of(model), sequence.risk)[sequence.inequalities].min() >= 0:
                break
            passed[-1].add(model)
    return sorted(set.intersection(*passed))


class Forecast:
    """What the selection rows say of how tests would go on `times` as many other rows."""

    def __init__(
        self, inequalities: Inequalities, counts: Sequence[GroupCounts], costs: Floats, risk: float
    ) -> None:
        self.inequalities, self.risk = inequalities, risk
        hits, self.rows = np.array([inequalities.evidence(each) for each in counts]).transpose(1, 0, 2)
        self.rates, eased = hits / self.rows, (hits + 1) / (self.rows + 2)
        self.variances = eased * (1 - eased) / self.rows
        self.worth = 1 - WORTH_OF_THE_BEST_MODEL * (costs - costs.min()) / (np.ptp(costs) or 1)
        self.spreads = inequalities.errors(self.variances)
        self.safety = inequalities.slack(self.rates) / self.spreads
        self.safest = int(self.safety.min(axis=1).argmax())

    def best_plan(self, times: float, selection_times: float = 1.0) -> tuple[Plan, float]:
        """The plan that should give the best promise, and its chance of giving one."""
        inequalities, plans = self.inequalities, list(self._plans())
        trials = TRIALS if len(plans) > 1 else TRIALS // 10
        # Neighbouring models decide most rows alike, so one draw of the error serves them all.
        errors = np.random.default_rng(0).normal(size=(trials, 1, self.rates.shape[1]))
        rates = self.rates + errors * np.sqrt(self.variances * (1 / times + 1 / selection_times))
        steps = (1 / self.rows[:, inequalities.high] + 1 / self.rows[:, inequalities.low]) / (2 * times)
        scores = (inequalities.slack(rates) - steps) / self.spreads * np.sqrt(times)
        worths = []
        for plan in plans:
            passes = np.zeros(scores.shape[:2], dtype=int)
            for each in plan:
                in_turn = scores[:, each.order][..., each.inequalities].min(axis=2) >= -ndtri(each.risk)
                passes[:, each.order] += np.logical_and.accumulate(in_turn, axis=1)
            worths.append(((passes == len(plan)) * self.worth).max(axis=1))
        best = int(np.argmax([each.mean() for each in worths]))
        return plans[best], float(np.mean(worths[best] > 0))

    def _plans(self) -> Iterator[Plan]:
        every = np.arange(self.safety.shape[1])
        order = self._safest_first(every)
        # A model that is neither safer nor better than another could only stop this sequence.
        is_better = np.append(True, self.worth[order][1:] > np.maximum.accumulate(self.worth[order])[:-1])
        yield [FixedSequence(every, order[is_better], self.risk)]
        if len(every) > MAX_INEQUALITIES_TO_PLAN:
            return
        # Constraining mends some inequalities and strains the others. Each kind is safest at its own end.
        is_mended = self.safety[self.safest] > self.safety[self.worth.argmax()]
        if 0 < is_mended.sum() < len(every):
            for share in RISK_SHARES:
                kinds = (every[is_mended], share), (every[~is_mended], 1 - share)
                yield [FixedSequence(own, self._safest_first(own), part * self.risk) for own, part in kinds]

    def _safest_first(self, inequalities: Places) -> Places:
        return np.argsort(-self.safety[:, inequalities].min(axis=1), kind="stable")
