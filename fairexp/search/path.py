"""The models along one line from the unconstrained one, by lam."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from fairexp.fairness.multipliers import Multipliers
from fairexp.learners.base import Blending, Differentiable
from fairexp.metrics.status import DEGENERATE
from fairexp.search.problem import Candidate, Problem
from fairexp.search.sensitivity import density_at_threshold

STEPS_TO_PARITY = 5
MAX_SCAN_STEPS, MAX_TRAININGS = 50, 10
SCAN_GROWTH = 1.25


class LambdaPath:
    """A model is trained from those nearest to it or, where the learner can, blended from the two around it."""

    def __init__(self, problem: Problem, direction: Multipliers, trained: Sequence[Candidate] = ()) -> None:
        self.problem, self.direction = problem, direction
        self.trained = {each.lam: each for each in (problem.baseline, *trained)}
        self.found = dict(self.trained)

    @classmethod
    def through(cls, problem: Problem, end: Candidate) -> "LambdaPath":
        return cls(problem, end.multipliers / end.lam, [end]) if end.lam else cls(problem, problem.direction)

    def train(self, lam: float) -> Candidate:
        if lam not in self.trained:
            sound = [each for each in self.trained.values() if each.status != DEGENERATE or not each.lam]
            near = sorted(sound, key=lambda each: abs(each.lam - lam))
            self.trained[lam] = self.found[lam] = replace(
                self.problem.solve(lam * self.direction, near),
                lam=lam,
                is_trained_at_lam=self.problem.comparison.is_one_pair
                and self.direction is self.problem.direction,
            )
        return self.trained[lam]

    def at(self, lam: float) -> Candidate:
        if lam in self.found:
            return self.found[lam]
        if not isinstance(self.problem.learner, Blending) or lam > max(self.trained):
            return self.train(lam)
        low, high = (
            max(each for each in self.trained if each < lam),
            min(each for each in self.trained if each > lam),
        )
        blend = self.problem.blend(self.trained[low], self.trained[high], (lam - low) / (high - low))
        self.found[lam] = replace(blend, lam=lam)
        return self.found[lam]

    def lead(self, candidate: Candidate) -> float:
        """How far the groups that are pushed down still lie above the others. It is 0 at parity."""
        return float(np.nansum(self.direction * self.problem.comparison.rates(candidate.counts)))

    def scan(self) -> Iterator[Candidate]:
        """Walk up from lam = 0 in steps sized to the data, until a model fails or the caller stops."""
        is_cheap = isinstance(self.problem.learner, Differentiable)
        for lam in self._small_steps() if is_cheap else self._few_steps():
            yield (candidate := self.train(float(f"{lam:.4g}")))
            if candidate.has_failed:
                return

    def parity(self, beyond: float = 0.0) -> float:
        """The first lam of a scan at which the gap has reached 0, or this far past it, or the model has failed."""
        for candidate in self.scan():
            if self.lead(candidate) <= -beyond:
                break
        return candidate.lam

    @property
    def _smallest_share(self) -> float:
        return float(self.problem.shares[self.problem.comparison.judged].min())

    def _small_steps(self) -> Iterator[float]:
        problem, learner, smallest = self.problem, self.problem.learner, self._smallest_share
        assert isinstance(learner, Differentiable)
        train, probe = learner.task.train, 1e-3 * smallest
        shift = learner.logit_shift(problem.baseline.fit, probe * self.direction)
        density = density_at_threshold(problem.logits(problem.baseline, train) - problem.centre)
        fall = -np.sum(self.direction * train.sample.rates(density * shift, problem.comparison.conditions))
        # Where the gap first rises, or hardly moves, the groups' shares give the scale of lam.
        reach = self.lead(problem.baseline) * probe / fall if fall > 0 else smallest
        lam, step = 0.0, float(np.clip(reach, 0.01 * smallest, 2 * smallest)) / STEPS_TO_PARITY
        for taken in range(MAX_SCAN_STEPS):
            yield (lam := lam + step)
            step *= SCAN_GROWTH if taken >= STEPS_TO_PARITY else 1

    def _few_steps(self) -> Iterator[float]:
        """Each aims to close a third of the first gap, going by what the last step did."""
        threshold, first = expit(self.problem.centre), self.lead(self.problem.baseline)
        lam, lead, step = 0.0, first, self._smallest_share * threshold * (1 - threshold)
        for _ in range(MAX_TRAININGS):
            yield (lam := float(f"{lam + step:.4g}"))
            fall, lead = lead - self.lead(self.trained[lam]), self.lead(self.trained[lam])
            step *= float(np.clip(0.36 * max(first, 0.03) / max(fall, 1e-9), 0.5, 2.5))
