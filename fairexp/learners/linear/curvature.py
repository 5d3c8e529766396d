"""Solve with the Hessian at one point: by Cholesky when it fits in memory, else by conjugate gradients."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtrs
from scipy.sparse.linalg import LinearOperator, cg

from fairexp.arrays import Floats
from fairexp.learners.linear.design import BLOCK_ENTRIES, DesignMatrix
from fairexp.learners.linear.objective import Objective, Point

MAX_CHOLESKY_WIDTH = 2500


class Cholesky:
    """A Cholesky factorisation of the Hessian. If that fails, negative row curvatures are clipped to 0."""

    is_accurate = True

    def __init__(self, objective: Objective, point: Point) -> None:
        self.logits = point.logits
        curvatures = objective.curvatures(point)
        # The jitter, relative to each column's own scale, lets collinear columns through when l2 is 0.
        for jitter in (0.0, 1e-13, 1e-9, 1e-4):
            hessian = objective.design.gram(np.maximum(curvatures, 0) if jitter else curvatures)
            np.fill_diagonal(hessian, hessian.diagonal() * (1 + jitter) + max(objective.l2, 1e-30))
            self.factor, failed = dpotrf(hessian.T, lower=True, overwrite_a=True, clean=False)
            if not failed:
                break

    def solve(self, vector: Floats) -> Floats:
        return dpotrs(self.factor, vector, lower=True)[0]

    def whiten(self, vector: Floats, transposed: bool = False) -> Floats:
        """Return W v, or W' v if `transposed`, where W' W is the inverse Hessian."""
        return dtrtrs(self.factor, vector, lower=True, trans=transposed)[0]

    def leverages(self, design: DesignMatrix) -> Floats:
        """Return x' inverse(Hessian) x for each row x, of shape (rows,)."""
        whitening = self.whiten(np.eye(design.width)).T.copy()
        step = 1 + BLOCK_ENTRIES // design.width
        blocks = (design.matrix[start : start + step] for start in range(0, design.rows, step))
        return np.concatenate(
            [np.square(rows @ whitening[:-1] + whitening[-1]).sum(axis=1) for rows in blocks]
        )


class ConjugateGradients:
    """Matrix-free conjugate gradients with a Jacobi preconditioner. Negative row curvatures are clipped to 0."""

    def __init__(self, objective: Objective, point: Point) -> None:
        self.logits = point.logits
        self.is_accurate = True
        design = objective.design
        l2 = max(objective.l2, 1e-30)
        curvatures = np.maximum(objective.curvatures(point), 0)
        self.scale = scale = 1 / np.sqrt(design.gram_diagonal(curvatures) + l2)
        self.hessian = LinearOperator(
            (design.width, design.width),
            lambda v: scale * (design.pull_back(curvatures * design.logits(scale * v)) + l2 * scale * v),
            dtype=np.float64,
        )

    def solve(self, vector: Floats) -> Floats:
        solution, unfinished = cg(self.hessian, self.scale * vector, rtol=1e-3, maxiter=1000)
        self.is_accurate = not unfinished
        return self.scale * solution

    def whiten(self, vector: Floats, transposed: bool = False) -> Floats:
        """Approximate the whitening with the diagonal of the Hessian."""
        return self.scale * vector

    def leverages(self, design: DesignMatrix) -> Floats:
        """Approximate the leverages with the diagonal of the Hessian."""
        return design.matrix**2 @ self.scale[:-1] ** 2 + self.scale[-1] ** 2


Curvature = Cholesky | ConjugateGradients


def curvature_at(objective: Objective, point: Point) -> Curvature:
    kind = Cholesky if objective.design.width <= MAX_CHOLESKY_WIDTH else ConjugateGradients
    return kind(objective, point)
