"""With many columns and few rows in a group, even a linear model closes part of a gap on its own rows alone."""

from dataclasses import replace

import numpy as np

from fairexp.learners.base import Differentiable
from fairexp.metrics.constraint import Constraint
from fairexp.search.problem import Candidate, Problem
from fairexp.search.ranking import best, meets
from fairexp.search.strategies import strategy_for

NEGLIGIBLE = 0.1  # of the room that is held back for chance
SEARCHES = 3  # a stronger penalty is more optimistic, so the first correction can fall short


def past_optimism(problem: Problem, limit: Constraint, aim: Constraint, model: Candidate) -> Candidate | None:
    """A model that meets `aim` with each row scored as if left out of training; `model` itself if that does."""
    learner = problem.learner
    chose_on_own_rows = isinstance(learner, Differentiable) and problem.selection is learner.task.train
    if not (chose_on_own_rows and aim.reserves is not None and model.multipliers.any()):
        return model
    assert isinstance(learner, Differentiable)
    held_back = np.max(aim.reserves)
    for _ in range(SEARCHES):
        unseen = problem.shifted(
            learner.left_out_logits(model.fit) - problem.logits(model, problem.selection)
        )
        if (
            aim.excess(problem.comparison, unseen.judged(model.fit, model.cutoff).counts)
            <= NEGLIGIBLE * held_back
        ):
            break
        if (safer := best(unseen, aim, strategy_for(unseen).towards(aim))) is None:
            return None
        model = replace(safer, counts=problem.judged(safer.fit, safer.cutoff).counts)
    return model if meets(problem, limit, model) else None
