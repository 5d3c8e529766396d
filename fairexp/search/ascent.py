"""Search the multipliers of several constraints at once, by sequential quadratic programming on the true rates.

Each round asks the solved model how every rate and the error would answer each multiplier, picks the
most accurate multipliers that this local model says would meet the target, solves for them, and measures the
true rates again. A trust region keeps the steps where the local model holds.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from fairexp.fairness.multipliers import Multipliers
from fairexp.learners.base import Differentiable
from fairexp.metrics.constraint import Constraint
from fairexp.metrics.status import OK
from fairexp.search.problem import Candidate, Problem
from fairexp.search.sensitivity import density_at_threshold

MAX_ROUNDS = 40
ROUNDS_AFTER_SUCCESS = 20
FIRST_RADIUS, MAX_RADIUS, MIN_RADIUS = 0.4, 1.0, 0.003  # in c, a multiplier over its group's share
SAFE_C = 0.95  # within this no row's weight turns negative, so logsig_diff cannot degenerate
PROBE = 1e-3
PRICE_OF_A_MISS = 30.0  # in error per unit of gap: far above what closing a gap ever costs


def ascend(problem: Problem, target: Constraint) -> list[Candidate]:
    """Every model that was solved on the way to `target`.

    The multipliers of a condition first sum to 0, as the constraint's own do. A small group can then hold
    the others back, because its c turns degenerate long before their rates have moved. So if that search
    falls short, a second one lets the sum go and keeps every c safe. That one could close any gap by
    deciding the same for nearly everyone, so it must make each decision at least half as often as before.
    """
    tried = [problem.baseline]
    for is_balanced in (True, False):
        if not any(
            each.status == OK and target.excess(problem.comparison, each.counts) <= 0 for each in tried
        ):
            tried += _rounds(problem, target, is_balanced)
    return tried


def _rounds(problem: Problem, target: Constraint, is_balanced: bool) -> Iterator[Candidate]:
    comparison, current = problem.comparison, problem.baseline
    excess = target.excess(comparison, current.counts)
    radius, margin, rounds_left = FIRST_RADIUS, 0.0, MAX_ROUNDS
    local, has_met = None, False
    while rounds_left and radius > MIN_RADIUS:
        rounds_left -= 1
        local = local or LocalModel(problem, current)
        multipliers, predicted = local.best_step(target, margin, radius, is_balanced)
        new = problem.solve(multipliers, [current])
        if not is_balanced and (2 * new.counts.decisions < problem.baseline.counts.decisions).any():
            radius /= 2
            continue
        yield new
        new_excess = target.excess(comparison, new.counts)
        # True rates move in jumps, so a step that is only a little worse still counts as progress.
        if new.status != OK or new_excess > 1.25 * max(excess, 0) + 0.005:
            radius /= 2
            continue
        if new_excess <= 0:
            margin, rounds_left, has_met = margin / 2, min(rounds_left, ROUNDS_AFTER_SUCCESS), True
        elif predicted <= 0:
            margin += min(new_excess / 2, 0.0005)
        came_true = not has_met and excess - new_excess > (excess - predicted) / 2 > 0.0005
        radius = min(MAX_RADIUS, 1.5 * radius) if came_true else 0.85 * radius
        current, excess, local = new, new_excess, None


class LocalModel:
    """The wanted decision's rates as linear, and the error as quadratic, in the judged cells' c."""

    def __init__(self, problem: Problem, around: Candidate) -> None:
        learner, comparison = problem.learner, problem.comparison
        assert isinstance(learner, Differentiable)
        self.comparison = comparison
        self.judged = judged = comparison.judged
        self.shares, self.condition = problem.shares[judged], np.nonzero(judged)[0]
        self.rates, self.c = (
            comparison.wanted_rates(around.counts)[judged],
            around.multipliers[judged] / self.shares,
        )
        # A sum surrogate has a corner at c = 0, so each probe goes the way that its c leans.
        rates = comparison.rates(around.counts)
        lean = np.where(self.c == 0, (rates - np.nanmean(rates, axis=1, keepdims=True))[judged], self.c)
        probes = np.diag(np.where(lean < 0, -PROBE, PROBE))
        shifts = np.array(
            learner.logit_shifts(around.fit, list(map(self._multipliers, probes))), dtype=np.float32
        )
        shifts /= probes.diagonal()[:, None]
        sample = learner.task.train.sample
        density = density_at_threshold(problem.logits(around, learner.task.train) - around.cutoff)
        if problem.rule.select is not None:  # the cutoff moves with the rows that lie at it
            shifts -= np.average(shifts, axis=1, weights=sample.weighted(density))[:, None]
        changes = [sample.rates(density * shift, comparison.conditions)[judged] for shift in shifts]
        self.slopes = (2 * comparison.wanted - 1) * np.column_stack(changes)
        density = sample.weighted(density) / len(sample)
        self.error_slopes = shifts @ (density * 2 * (expit(around.cutoff) - sample.labels))
        # A logit off the threshold makes a flipped row wrong by half as much in probability. The small
        # diagonal keeps multipliers from drifting where the features give them no grip.
        shifts *= np.sqrt(density / 2)
        self.error_curvature = (shifts @ shifts.T).astype(float) + 1e-3 * np.diag(self.shares)

    def best_step(
        self, target: Constraint, margin: float, radius: float, is_balanced: bool
    ) -> tuple[Multipliers, float]:
        """The best multipliers within `radius` that meet the target by `margin`, and their predicted excess.

        The unknowns are c, then a floor and a ceiling on each condition's rates, then the miss.
        """
        from scipy.optimize import minimize  # a tenth of a second, which most jobs can spare

        size, conditions = len(self.c), len(self.judged)
        member = np.eye(conditions)[self.condition]
        blank, unit, ones = np.zeros((conditions, size)), np.eye(conditions), np.ones((conditions, 1))
        offset = self.rates - self.slopes @ self.c
        matrix = np.block(
            [
                [self.slopes, -member, 0 * member, np.zeros((size, 1))],
                [-self.slopes, 0 * member, member, np.zeros((size, 1))],
                *([blank, unit, -scale * unit, ones] for scale, _ in target.rules),
            ]
        )
        allowances = np.array([band.rules for band in target.bands(self.comparison)])[..., 1].T
        slack = np.concatenate([offset, -offset, *(allowances - margin)])
        balance = np.hstack([member.T * self.shares, np.zeros((conditions, 2 * conditions + 1))])

        def cost(unknowns: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            step, miss = unknowns[:size] - self.c, unknowns[-1]
            bend = self.error_curvature @ step
            gradient = np.concatenate([self.error_slopes + bend, np.zeros(2 * conditions), [PRICE_OF_A_MISS]])
            return (self.error_slopes + bend / 2) @ step + PRICE_OF_A_MISS * miss, gradient

        reach = np.inf if is_balanced else SAFE_C
        within = np.clip(self.c[:, None] + [-radius, radius], -reach, reach)
        constraints = [{"type": "ineq", "fun": lambda at: matrix @ at + slack, "jac": lambda _: matrix}]
        constraints += (
            [{"type": "eq", "fun": lambda at: balance @ at, "jac": lambda _: balance}] if is_balanced else []
        )
        answer = minimize(
            cost,
            np.concatenate([self.c, np.zeros(conditions), np.ones(conditions + 1)]),
            jac=True,
            method="SLSQP",
            bounds=[*within, *[(None, None)] * 2 * conditions, (0, None)],
            constraints=constraints,
            options={"ftol": 1e-10, "maxiter": 200},
        )
        return self._multipliers(answer.x[:size]), answer.x[-1] - margin - 1e-7

    def _multipliers(self, c: NDArray[np.float64]) -> Multipliers:
        multipliers = np.zeros(self.judged.shape)
        multipliers[self.judged] = c * self.shares
        return multipliers
