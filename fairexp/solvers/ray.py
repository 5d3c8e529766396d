"""The models along one direction of multipliers, each warm-started from those already solved."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fairexp.fairness.multipliers import Multipliers, shares
from fairexp.learners.linear import newton
from fairexp.learners.linear.design import Vector
from fairexp.metrics.counts import GroupCounts
from fairexp.metrics.status import CONSTANT, DEGENERATE
from fairexp.solvers.problem import Fit, LinearProblem
from fairexp.solvers.sensitivity import rate_changes

PREDICTOR_POINTS = 5
STEPS_TO_PARITY = 5
MAX_SCAN_STEPS = 50
SCAN_GROWTH = 1.25

Judge = Callable[[Fit], GroupCounts]


def on_training_rows(fit: Fit) -> GroupCounts:
    return fit.counts


def has_failed(fit: Fit) -> bool:
    return fit.status in (DEGENERATE, CONSTANT)


class Ray:
    def __init__(self, problem: LinearProblem, direction: Multipliers) -> None:
        self.problem, self.direction = problem, direction
        self.fits = {0.0: problem.baseline}
        self._anchors = {0.0: problem.unconstrained.anchor}
        self._latest = problem.unconstrained
        self._latest_lam = 0.0

    def at(self, lam: float) -> Fit:
        if lam not in self.fits:
            multipliers = lam * self.direction
            objective = self.problem.objective(multipliers)
            # A degenerate model lies in a basin of its own, which says nothing of smaller lam.
            if lam < self._latest_lam and self._latest_lam not in self._anchors:
                self._latest = self.problem.unconstrained
            self._latest, self._latest_lam = newton.solve(objective, self._predict(lam), self._latest), lam
            self.fits[lam] = replace(self.problem.fit_of(multipliers, self._latest), lam=lam)
            if self.fits[lam].status != DEGENERATE:
                self._anchors[lam] = self._latest.anchor
        return self.fits[lam]

    def lead(self, counts: GroupCounts) -> float:
        """How far the groups that are pushed down still lie above the others. It is 0 at parity."""
        return float(np.nansum(self.direction * self.problem.comparison.rates(counts)))

    def scan(self, judge: Judge = on_training_rows) -> Iterator[Fit]:
        """Walk up from lam = 0 in steps sized to the data, until a model fails or the caller stops."""
        problem = self.problem
        smallest_share = shares(problem.comparison, problem.evaluator.sizes)[problem.comparison.judged].min()
        probe = 1e-3 * smallest_share
        shift = problem.response(0 * self.direction, problem.unconstrained, probe * self.direction)
        fall = -np.sum(
            self.direction * rate_changes(problem, problem.unconstrained.point.logits, [shift])[..., 0]
        )
        # Where the gap first rises, or hardly moves, the groups' shares give the scale of lam.
        reach = self.lead(judge(problem.baseline)) * probe / fall if fall > 0 else smallest_share
        step = float(np.clip(reach, 0.01 * smallest_share, 2 * smallest_share)) / STEPS_TO_PARITY
        lam = 0.0
        for taken in range(MAX_SCAN_STEPS):
            lam += step
            step *= SCAN_GROWTH if taken >= STEPS_TO_PARITY else 1
            yield (fit := self.at(float(f"{lam:.4g}")))
            if has_failed(fit):
                return

    def parity(self, judge: Judge = on_training_rows) -> float:
        """The first lam of a scan at which the gap has reached 0, or the model has failed."""
        for fit in self.scan(judge):
            if self.lead(judge(fit)) <= 0:
                break
        return fit.lam

    def _predict(self, lam: float) -> Vector:
        """The polynomial through the nearest solutions."""
        near = np.array(sorted(self._anchors, key=lambda solved: abs(solved - lam))[:PREDICTOR_POINTS])
        others = ~np.eye(len(near), dtype=bool)
        weights = [
            np.prod((lam - near[rest]) / (own - near[rest])) for own, rest in zip(near, others, strict=True)
        ]
        if np.abs(weights).sum() > 100:
            return self._anchors[near[0]]
        return np.array(weights) @ [self._anchors[solved] for solved in near]
