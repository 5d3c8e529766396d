"""A direction and a grid of lam found from the data."""

from math import ceil, floor, log10

import numpy as np

from fairexp.metrics.constraint import Constraint
from fairexp.metrics.status import OK
from fairexp.solvers.ascent import ascend
from fairexp.solvers.problem import LinearProblem
from fairexp.solvers.ray import Ray, on_training_rows

NEAR_PARITY = Constraint(tolerance=0.01)
GRID_POINTS = 26


def ray_towards_parity(problem: LinearProblem) -> Ray:
    """With several constraints, lam scales the multipliers that come nearest to closing every gap."""
    if problem.comparison.is_one_pair:
        return Ray(problem, problem.direction)
    fits = [fit for fit in ascend(problem, NEAR_PARITY, on_training_rows) if fit.status == OK and fit.lam > 0]
    nearest = min(fits, key=lambda fit: NEAR_PARITY.excess(problem.comparison, fit.counts), default=None)
    return Ray(problem, problem.direction if nearest is None else nearest.multipliers / nearest.lam)


def grid_to_parity(ray: Ray, points: int = GRID_POINTS) -> list[float]:
    """Even steps from 0 to where the training gap reaches 0 or the model fails."""
    stop = ray.parity()
    unit = 10.0 ** (floor(log10(stop)) - 1)
    return [float(f"{lam:.6g}") for lam in np.linspace(0, ceil(stop / unit) * unit, points)]
