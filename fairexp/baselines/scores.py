"""A method that is known by its scores on one data set's rows, in the shape of a search's result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from fairexp.arrays import Floats
from fairexp.errors import FairexpError
from fairexp.fairness.multipliers import Penalty
from fairexp.learners.base import Fit, Learner, Model, Part, Task
from fairexp.search.problem import Candidate, Problem
from fairexp.search.request import Found

if TYPE_CHECKING:
    from fairexp.runs.folder import RunFolder


@dataclass(frozen=True)
class Scores(Model):
    """Logits by row id. If they stand for `decisions` alone, they have no NLL or AUC to report.

    A method that decides by lot is scored by each row's `chances` of the positive decision, and `by_row` is one draw.
    """

    kind = "scores"

    by_row: Floats
    decisions: bool = False
    chances: Floats | None = None

    @classmethod
    def of_decisions(cls, positive: NDArray[Any], train: Part) -> "Scores":
        """Each is as sure as the decisions are right on the training rows."""
        sureness = np.clip(train.sample.mean(positive[train.ids] == train.sample.labels), 0.51, 0.99)
        return cls(np.where(positive, 1.0, -1.0) * logit(sureness), decisions=True)

    @classmethod
    def of_chances(cls, chances: Floats, task: Task) -> "Scores":
        drawn = np.random.default_rng(task.seed).random(len(chances)) < chances
        return replace(cls.of_decisions(drawn, task.train), chances=chances)

    def logits(self, inputs: Any) -> Floats:
        return self.by_row[inputs]

    @classmethod
    def save(cls, models: Sequence[Self], folder: "RunFolder") -> None:
        """The run's held-out rows hold all there is to keep."""

    @classmethod
    def load(cls, folder: "RunFolder", position: int) -> Self:
        raise FairexpError(
            f"A run of surrogate={folder.info.config['surrogate']} holds results to compare with, and no model "
            "that could score new rows."
        )


class _LookUp(Learner):
    can_diverge = False

    def __init__(self, task: Task, unconstrained: Scores) -> None:
        super().__init__(task)
        self.unconstrained = unconstrained

    def fit(self, penalty: Penalty, near: Sequence[Fit] = ()) -> Fit:
        return Fit(self.unconstrained, penalty)

    def inputs(self, part: Part) -> Any:
        return part.ids


def found_from(task: Task, unconstrained: Scores, by_lam: Mapping[float, Scores]) -> Found:
    problem = Problem(_LookUp(task, unconstrained), None)
    none = problem.baseline.fit.penalty
    return Found(
        problem, [replace(problem.judged(Fit(scores, none)), lam=lam) for lam, scores in by_lam.items()]
    )


def chances_of(candidate: Candidate, part: Part) -> Floats | None:
    """For a model that decides by lot."""
    model = candidate.fit.model
    return model.chances[part.ids] if isinstance(model, Scores) and model.chances is not None else None


def stacked_chances(models: Sequence[Candidate], part: Part) -> Floats | None:
    chances = [chances_of(each, part) for each in models]
    return None if chances[0] is None else np.array(chances)
