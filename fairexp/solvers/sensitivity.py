"""How the groups' rates answer a small move of the logits."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from fairexp.fairness.multipliers import totals
from fairexp.learners.linear.design import Vector
from fairexp.metrics.counts import share
from fairexp.solvers.problem import LinearProblem

BANDWIDTH = 0.1


def density_at_threshold(logits: Vector) -> Vector:
    """Each row's part in the density of logits at 0, by a logistic kernel."""
    width = BANDWIDTH * max(float(np.median(np.abs(logits))), 1e-9)
    side = expit(logits / width)
    return side * (1 - side) / width


def rate_changes(problem: LinearProblem, logits: Vector, shifts: Sequence[Vector]) -> NDArray[np.float64]:
    """The change in each rate under each shift, of shape (conditions, groups, shifts).

    A rate is a step function of the logits, so its slope is taken from the rows near the threshold.
    """
    cells, sizes, comparison = problem.evaluator.cells, problem.evaluator.sizes, problem.comparison
    density = density_at_threshold(logits)
    crossing = [np.bincount(cells, density * shift, sizes.size).reshape(sizes.shape) for shift in shifts]
    changes = [share(totals(comparison, rows), totals(comparison, sizes)) for rows in crossing]
    return np.nan_to_num(np.stack(changes, axis=-1))
