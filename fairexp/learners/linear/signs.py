"""Weights that must keep a sign. `signs` has 1, -1 or, for a free weight, 0."""

import numpy as np
from scipy.linalg import solve_triangular

from fairexp.arrays import Floats
from fairexp.learners.linear.curvature import Cholesky, Curvature


def step_within(signs: Floats, theta: Floats, free_step: Floats, curvature: Curvature) -> Floats:
    """The best Newton step that keeps every sign. Its dual is a non-negative least-squares problem."""
    from scipy.optimize import nnls  # a tenth of a second, which most jobs can spare

    held = np.flatnonzero(signs)
    room = (signs * (theta + free_step))[held]
    if room.min() >= 0:
        return free_step
    shifts = curvature.solve(np.diag(signs.astype(float))[:, held])
    factor = np.linalg.cholesky(signs[held, None] * shifts[held])
    multipliers, _ = nnls(factor.T, -solve_triangular(factor, room, lower=True), maxiter=30 * len(held))
    return free_step + shifts @ multipliers


def round_coordinates(signs: Floats, curvature: Curvature) -> Floats:
    """A matrix from coordinates to weights, which whitens the free weights and only scales the others.

    So a sign is still a bound on one coordinate, as L-BFGS-B needs.
    """
    assert isinstance(curvature, Cholesky)
    factor = np.tril(curvature.factor)
    hessian = factor @ factor.T
    is_held = signs != 0
    free = np.flatnonzero(~is_held)
    held = np.flatnonzero(is_held)
    whitening = np.linalg.inv(np.linalg.cholesky(hessian[np.ix_(free, free)])).T
    coupling = hessian[np.ix_(free, held)]
    following = -whitening @ (whitening.T @ coupling)  # how the free weights answer a held one
    scales = 1 / np.sqrt(hessian[held, held] + (coupling * following).sum(axis=0))
    matrix = np.zeros_like(hessian)
    matrix[np.ix_(free, free)] = whitening
    matrix[np.ix_(free, held)] = following * scales
    matrix[held, held] = scales
    return matrix
