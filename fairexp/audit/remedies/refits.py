"""Many logistic regressions on nearly the same inputs, to see what a column or a repair changes. None is kept."""

from dataclasses import replace

import numpy as np

from fairexp.arrays import Floats
from fairexp.errors import warn
from fairexp.fairness.multipliers import Penalty
from fairexp.fairness.row_loss import RowLoss
from fairexp.learners.linear import newton
from fairexp.learners.linear.design import DesignMatrix
from fairexp.learners.linear.model import LinearModel
from fairexp.learners.linear.objective import Objective
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.groups import EVERYONE, Groups
from fairexp.metrics.sample import Sample
from fairexp.tables.encoding import Matrix

TOLERANCE = 1e-7


class LinearRefits:
    """Logistic regressions that can be warm-started from a similar model. The L2 penalty defaults to 1 / rows."""

    def __init__(self, sample: Sample, l2: float | None = None) -> None:
        everyone = replace(sample, groups=Groups((EVERYONE,), np.zeros_like(sample.labels)), membership=None)
        comparison = Comparison("dp", everyone.groups.names, np.ones((1, 1), dtype=bool))
        self._loss = RowLoss.of(Penalty(np.zeros((1, 1))), everyone, comparison)
        self._l2 = 1 / len(sample) if l2 is None else l2

    def fit(self, matrix: Matrix, start: Floats | None = None) -> LinearModel:
        design = DesignMatrix(matrix)
        start = np.zeros(design.width) if start is None else start
        solution = newton.solve(Objective(design, self._l2, self._loss), start, None, TOLERANCE)
        if not solution.converged:
            warn("One of the audit's standard models ran out of steps, so it may be a little weak.")
        return LinearModel(solution.anchor)
