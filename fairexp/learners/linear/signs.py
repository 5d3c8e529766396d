"""Sign constraints on weights. `signs` holds 1 for non-negative, -1 for non-positive and 0 for free."""

import numpy as np
from scipy.linalg import solve_triangular

from fairexp.arrays import Floats
from fairexp.learners.linear.curvature import Cholesky, Curvature


def step_within(signs: Floats, theta: Floats, free_step: Floats, curvature: Curvature) -> Floats:
    """Return the Newton step under the sign constraints, by solving its dual with non-negative least squares."""
    # This import takes a tenth of a second, and most jobs do not need it.
    from scipy.optimize import nnls

    constrained = np.flatnonzero(signs)
    slack = (signs * (theta + free_step))[constrained]
    if slack.min() >= 0:
        return free_step
    shifts = curvature.solve(np.diag(signs.astype(float))[:, constrained])
    factor = np.linalg.cholesky(signs[constrained, None] * shifts[constrained])
    multipliers, _ = nnls(
        factor.T, -solve_triangular(factor, slack, lower=True), maxiter=30 * len(constrained)
    )
    return free_step + shifts @ multipliers


def bounded_preconditioner(signs: Floats, curvature: Curvature) -> Floats:
    """Return a matrix from coordinates to weights that whitens the free weights and only scales the others.

    Each sign constraint then remains a bound on a single coordinate, as L-BFGS-B requires.
    """
    assert isinstance(curvature, Cholesky)
    factor = np.tril(curvature.factor)
    hessian = factor @ factor.T
    is_constrained = signs != 0
    free = np.flatnonzero(~is_constrained)
    constrained = np.flatnonzero(is_constrained)
    whitening = np.linalg.inv(np.linalg.cholesky(hessian[np.ix_(free, free)])).T
    coupling = hessian[np.ix_(free, constrained)]
    # How the optimal free weights change with each constrained weight.
    free_response = -whitening @ (whitening.T @ coupling)
    scales = 1 / np.sqrt(hessian[constrained, constrained] + (coupling * free_response).sum(axis=0))
    matrix = np.zeros_like(hessian)
    matrix[np.ix_(free, free)] = whitening
    matrix[np.ix_(free, constrained)] = free_response * scales
    matrix[constrained, constrained] = scales
    return matrix
