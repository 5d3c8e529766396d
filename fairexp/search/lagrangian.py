"""Reach gaps that no multipliers of a surrogate can, by an augmented Lagrangian on the rates themselves.

A decision is softened to sigmoid(margin / T), and T falls until that is all but the decision. At each step
every soft rate is offset to equal the true one, so that the true rates are what end up within the band.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fairexp.fairness.multipliers import Penalty
from fairexp.learners.base import Differentiable, Floats
from fairexp.metrics.constraint import Constraint
from fairexp.search.band import pushes
from fairexp.search.problem import Candidate, Problem

TEMPERATURES = (0.5, 0.35, 0.25, 0.18, 0.13, 0.1, 0.07, 0.05, 0.04, 0.03)
MAX_STEPS_AT_THE_LAST = 14
STEPS_AFTER_SUCCESS = 2
DESCENT_STEPS = 30
STIFFNESS = 40.0


class Lagrangian:
    """It keeps its model and multipliers, so a tighter constraint carries on from a looser one."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.latest = problem, problem.baseline
        self.pushes = np.zeros(problem.shares.shape)
        self.gains = STIFFNESS * np.sqrt(
            np.maximum(problem.shares, 1e-9) * problem.shares.sum(axis=1, keepdims=True)
        )

    def towards(
        self, constraint: Constraint, temperatures: tuple[float, ...] = TEMPERATURES
    ) -> Iterator[Candidate]:
        """A model for each step, until a few have met the constraint."""
        share, successes = 0.97, 0
        for step, temperature in enumerate([*temperatures, *temperatures[-1:] * MAX_STEPS_AT_THE_LAST]):
            yield self.step(constraint.tightened(share), temperature)
            if self.latest.has_failed:
                return
            if step + 1 >= len(temperatures):
                is_met = constraint.excess(self.problem.comparison, self.latest.counts) <= 0
                # True rates move in jumps, so the aim edges inwards until they land inside.
                share, successes = share * (1 if is_met else 0.97), successes + is_met
                if successes >= STEPS_AFTER_SUCCESS:
                    return

    def step(self, aim: Constraint, temperature: float) -> Candidate:
        problem, learner, comparison = self.problem, self.problem.learner, self.problem.comparison
        assert isinstance(learner, Differentiable)
        sample, sign = learner.task.train.sample, 2 * problem.rule.wanted - 1

        def softened(logits: Floats, cutoff: float) -> tuple[Floats, Floats]:
            centred = np.tanh((logits - cutoff) * (sign / 2 / temperature))
            return (1 + centred) / 2, (1 - centred**2) * (sign / 4 / temperature)

        start = softened(problem.logits(self.latest, learner.task.train), cutoff := self.latest.cutoff)[0]
        offset = comparison.wanted_rates(self.latest.counts) - sample.rates(start, comparison.conditions)
        selected = sample.mean(start)

        def term(logits: Floats) -> tuple[float, Floats]:
            nonlocal cutoff
            soft, slopes = softened(logits, cutoff)
            # With a share to select, the cutoff follows the logits, so lowering them all gains nothing.
            for _ in range(8 * (problem.rule.select is not None)):
                move = (sample.mean(soft) - selected) / (sample.mean(slopes) or np.inf)
                soft, slopes = softened(logits, cutoff := cutoff + float(np.clip(move, -1, 1)))
                if abs(move) < 1e-6:
                    break
            now = pushes(self.pushes, sample.rates(soft, comparison.conditions) + offset, self.gains, aim)
            c = sample.row_multipliers(now, comparison.conditions)
            if problem.rule.select is not None:
                c = c - sample.mean(c * slopes) / (sample.mean(slopes) or np.inf)
            return float((now**2 / self.gains).sum() / 2), sample.weighted(c * slopes) / len(sample)

        candidate = problem.judged(learner.minimise(term, self.latest.fit, DESCENT_STEPS))
        rates = sample.rates(
            softened(problem.logits(candidate, learner.task.train), cutoff)[0], comparison.conditions
        )
        self.pushes = pushes(self.pushes, rates + offset, self.gains, aim)
        penalty = Penalty(sign * self.pushes, problem.surrogate, problem.centre)
        self.latest = replace(
            candidate, fit=replace(candidate.fit, penalty=penalty), lam=float(f"{penalty.lam:.6g}")
        )
        return self.latest
