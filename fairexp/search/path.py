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
MAX_SCAN_STEPS = 50
MAX_TRAININGS = 10
SCAN_GROWTH = 1.25


class LambdaPath:
    """The models whose multipliers are lam times `direction`, which has shape (conditions, groups).

    A model is trained from those nearest to it or, where the learner can, blended from the two around it.
    `trained` holds the trained models by lam, and `models` holds the blended ones too.
    """

    def __init__(self, problem: Problem, direction: Multipliers, trained: Sequence[Candidate] = ()) -> None:
        self.problem = problem
        self.direction = direction
        self.trained = {model.lam: model for model in (problem.baseline, *trained)}
        self.models = dict(self.trained)

    @classmethod
    def through(cls, problem: Problem, end: Candidate) -> "LambdaPath":
        return cls(problem, end.multipliers / end.lam, [end]) if end.lam else cls(problem, problem.direction)

    def train(self, lam: float) -> Candidate:
        if lam not in self.trained:
            sound = [model for model in self.trained.values() if model.status != DEGENERATE or not model.lam]
            near = sorted(sound, key=lambda model: abs(model.lam - lam))
            self.trained[lam] = self.models[lam] = replace(
                self.problem.solve(lam * self.direction, near),
                lam=lam,
                is_trained_at_lam=self.problem.comparison.is_one_pair
                and self.direction is self.problem.direction,
            )
        return self.trained[lam]

    def at(self, lam: float) -> Candidate:
        if lam in self.models:
            return self.models[lam]
        if not isinstance(self.problem.learner, Blending) or lam > max(self.trained):
            return self.train(lam)
        low = max(trained_lam for trained_lam in self.trained if trained_lam < lam)
        high = min(trained_lam for trained_lam in self.trained if trained_lam > lam)
        blend = self.problem.blend(self.trained[low], self.trained[high], (lam - low) / (high - low))
        self.models[lam] = replace(blend, lam=lam)
        return self.models[lam]

    def lead(self, candidate: Candidate) -> float:
        """How far the groups that are pushed down still lie above the others. It is 0 at parity."""
        return float(np.nansum(self.direction * self.problem.comparison.rates(candidate.counts)))

    def scan(self) -> Iterator[Candidate]:
        """Walk up from lam = 0 in steps sized to the data, until a model fails or the caller stops."""
        is_cheap = isinstance(self.problem.learner, Differentiable)
        for lam in self._small_steps() if is_cheap else self._few_steps():
            candidate = self.train(float(f"{lam:.4g}"))
            yield candidate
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
        """Lams for a learner that refits cheaply. The steps are sized by a linear estimate of parity's lam."""
        problem = self.problem
        learner = self.problem.learner
        smallest = self._smallest_share
        assert isinstance(learner, Differentiable)
        train = learner.task.train
        probe = 1e-3 * smallest
        shift = learner.logit_shift(problem.baseline.fit, probe * self.direction)
        density = density_at_threshold(problem.logits(problem.baseline, train) - problem.centre)
        fall = -np.sum(self.direction * train.sample.rates(density * shift, problem.comparison.conditions))
        # Where the gap first rises, or hardly moves, the groups' shares give the scale of lam.
        lam_at_parity = self.lead(problem.baseline) * probe / fall if fall > 0 else smallest
        lam = 0.0
        step = float(np.clip(lam_at_parity, 0.01 * smallest, 2 * smallest)) / STEPS_TO_PARITY
        for taken in range(MAX_SCAN_STEPS):
            lam = lam + step
            yield lam
            step *= SCAN_GROWTH if taken >= STEPS_TO_PARITY else 1

    def _few_steps(self) -> Iterator[float]:
        """Lams for a costly learner. Each step aims to close a third of the first gap, going by the last step."""
        threshold = expit(self.problem.centre)
        initial_lead = self.lead(self.problem.baseline)
        lam = 0.0
        lead = initial_lead
        step = self._smallest_share * threshold * (1 - threshold)
        for _ in range(MAX_TRAININGS):
            lam = float(f"{lam + step:.4g}")
            yield lam
            fall = lead - self.lead(self.trained[lam])
            lead = self.lead(self.trained[lam])
            step *= float(np.clip(0.36 * max(initial_lead, 0.03) / max(fall, 1e-9), 0.5, 2.5))
