"""A learner and a surrogate, and how each of their models does on the selection rows."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fairexp.arrays import Floats
from fairexp.errors import FairexpError
from fairexp.fairness.multipliers import Multipliers, Penalty, direction_from
from fairexp.fairness.registry import Surrogate
from fairexp.learners.base import Blending, Fit, Learner, Part, Task
from fairexp.metrics.constraint import Constraint
from fairexp.metrics.counts import GroupCounts
from fairexp.metrics.decisions import DecisionRule, decide
from fairexp.metrics.status import CONSTANT, DEGENERATE, MIN_SHARE_OF_DECISIONS, OK, status_of


@dataclass(frozen=True, eq=False)
class Candidate:
    """A fit with the logit at which it decides. `counts` and `status` are those of the selection rows.

    Unless it `is_trained_at_lam`, lam is only a label: it was steered, blended, or has multipliers of its own.
    """

    fit: Fit
    lam: float
    cutoff: float
    counts: GroupCounts
    status: str
    is_trained_at_lam: bool = False

    @property
    def multipliers(self) -> Multipliers:
        return self.fit.penalty.multipliers

    @property
    def has_failed(self) -> bool:
        return self.status in (DEGENERATE, CONSTANT)


class Problem:
    """A learner with a surrogate. Making one fits the unconstrained model, `baseline`, which starts every search.

    `direction` holds the multipliers that narrow that model's gap, and `shares` each group's share of the training
    rows. Both have shape (conditions, groups). `centre` is the logit at which the unconstrained model decides.
    Where the cut-off is free, `place_cutoff` gives the decision rule from that model's logits.
    """

    def __init__(
        self,
        learner: Learner,
        surrogate: Surrogate | None,
        place_cutoff: Callable[[Task, Floats], DecisionRule] | None = None,
    ) -> None:
        task = learner.task
        self._shifts: Floats | float = 0.0
        self.learner = learner
        self.surrogate = surrogate
        self.rule = task.rule
        self.selection = task.selection
        fit = learner.fit(Penalty(np.zeros(task.comparison.judged.shape), surrogate))
        logits = learner.logits(fit, self.selection)
        if not np.isfinite(logits).all():
            raise FairexpError(
                "Even the unconstrained model diverged. Lower its learning rate, or clip its gradients."
            )
        self.has_free_cutoff = place_cutoff is not None
        self.rule = place_cutoff(task, logits) if place_cutoff else self.rule
        self.centre = self.rule.cutoff(logits, self.selection.sample.weights)
        self._unconstrained_counts = self.selection.sample.counts(decide(logits, self.centre))
        self.direction = fit.penalty.multipliers
        if task.comparison.has_groups:
            on_training_rows = learner.logits(fit, task.train), task.train.sample
            self.direction = direction_from(task.comparison, *on_training_rows, self.centre)
        self.comparison = task.comparison.oriented_by(self.direction)
        self.shares = task.train.sample.shares(self.comparison.conditions)
        self.baseline = self.judged(replace(fit, penalty=self.penalty(0 * self.direction)))

    def shifted(self, shifts: Floats) -> Self:
        """The same problem, with every model judged as if these were added to its logits."""
        other = copy(self)
        other._shifts = shifts
        other.baseline = replace(
            self.baseline, counts=other.judged(self.baseline.fit, self.baseline.cutoff).counts
        )
        return other

    def penalty(self, multipliers: Multipliers) -> Penalty:
        return Penalty(multipliers, self.surrogate, self.centre)

    def solve(self, multipliers: Multipliers, near: Sequence[Candidate] = ()) -> Candidate:
        return self.judged(self.learner.fit(self.penalty(multipliers), [model.fit for model in near]))

    def blend(self, first: Candidate, second: Candidate, share: float) -> Candidate:
        assert isinstance(self.learner, Blending)
        penalty = self.penalty((1 - share) * first.multipliers + share * second.multipliers)
        return self.judged(Fit(self.learner.blend(first.fit, second.fit, share), penalty))

    def judged(self, fit: Fit, cutoff: float | None = None) -> Candidate:
        """The fit as a Candidate, with its counts and status on the selection rows."""
        logits = self.learner.logits(fit, self.selection)
        sample = self.selection.sample
        is_finite = np.isfinite(logits).all()
        if cutoff is None:
            cutoff = self.rule.cutoff(logits, sample.weights) if is_finite else self.centre
        counts = sample.counts(decide(logits + self._shifts, cutoff))
        status, _ = status_of(
            self._nll(fit),
            counts if is_finite else None,
            self._unconstrained_counts,
            fit.converged,
            is_at_even_odds=self.rule.is_at_even_odds,
        )
        return Candidate(fit, float(f"{fit.penalty.lam:.6g}"), cutoff, counts, status)

    def logits(self, candidate: Candidate, part: Part) -> Floats:
        return self.learner.logits(candidate.fit, part) + (self._shifts if part is self.selection else 0.0)

    def counts(self, candidate: Candidate, part: Part) -> GroupCounts:
        if part is self.selection:
            return candidate.counts
        return part.sample.counts(decide(self.logits(candidate, part), candidate.cutoff))

    def widest_gap(self, candidate: Candidate) -> float:
        return Constraint(1.0).excess(self.comparison, candidate.counts) + 1

    def is_useful(self, candidate: Candidate) -> bool:
        """Whether the model is ok, far from constant, and better than guessing if the unconstrained model is."""
        counts = candidate.counts
        # A status is relative to the unconstrained model, which may itself be all but constant.
        hardly_decides = (
            self.rule.is_at_even_odds and (counts.decisions < MIN_SHARE_OF_DECISIONS * counts.labels).any()
        )
        unconstrained_beats_guessing = self.rule.beats_guessing(self._unconstrained_counts)
        is_better = self.rule.beats_guessing(counts) or not unconstrained_beats_guessing
        return candidate.status == OK and not hardly_decides and is_better

    def _nll(self, fit: Fit) -> float:
        """The negative log-likelihood on the training rows, or 0 if it is costly. A run's status always has it."""
        if not np.isnan(fit.nll):
            return fit.nll
        if not self.learner.can_diverge or self.learner.is_costly:
            return 0.0
        train = self.learner.task.train
        return train.sample.mean(np.logaddexp(0, train.sample.flip * self.learner.logits(fit, train)))
