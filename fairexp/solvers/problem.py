"""One fair logistic regression problem, ready to be solved for any multipliers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from math import isfinite
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from fairexp.errors import FairexpError
from fairexp.fairness.evaluation import Evaluation, Evaluator
from fairexp.fairness.multipliers import Multipliers, direction_from, lam_of, penalty_table, reweighing_table
from fairexp.fairness.surrogates import REWEIGH, RowTerms, surrogate_named
from fairexp.groups import Groups
from fairexp.learners.linear import newton
from fairexp.learners.linear.design import DesignMatrix, Vector
from fairexp.learners.linear.objective import Objective
from fairexp.metrics.counts import GroupCounts
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.status import status_of

MIN_ENTRIES_FOR_THREADS = 2_000_000


@dataclass(frozen=True)
class Fit:
    """A solved model. `counts` and `status` are those of the training rows."""

    lam: float
    multipliers: Multipliers
    theta: Vector
    objective: float
    nll: float
    penalty: float
    converged: bool
    counts: GroupCounts
    status: str


class LinearProblem:
    """Solves the unconstrained model at once: it shows which groups are favoured, and starts every path.

    `l2=None` is 1 / rows, the ridge that scikit-learn uses by default.
    """

    def __init__(
        self,
        features: Any,
        labels: NDArray[Any],
        groups: Groups,
        comparison: Comparison,
        surrogate: str,
        l2: float | None,
    ) -> None:
        self.design = DesignMatrix(features)
        self.surrogate = None if surrogate == REWEIGH else surrogate_named(surrogate)
        self.evaluator = Evaluator(labels, groups, comparison, self.surrogate)
        self._plain = _plain_objective(self.design, labels, l2, comparison.by_label)
        with self.threads():
            self.unconstrained = newton.solve(self._plain, np.zeros(self.design.width))
        logits = self.unconstrained.point.logits
        self.direction = direction_from(comparison, logits, labels, groups)
        self.comparison = self.evaluator.comparison = comparison.oriented_by(self.direction)
        self._unconstrained_counts = self.evaluator.counts(logits)
        self.baseline = self.fit_of(0 * self.direction, self.unconstrained)

    def objective(self, multipliers: Multipliers) -> Objective:
        c = self._by_row(penalty_table(multipliers, self.comparison, self.evaluator.sizes))
        return replace(self._plain, terms=replace(self._plain.terms, c=c), surrogate=self.surrogate)

    def fit_of(self, multipliers: Multipliers, solution: newton.Solution) -> Fit:
        point = solution.point
        counts = self.evaluator.counts(point.logits)
        status, _ = status_of(point.nll, counts, self._unconstrained_counts, solution.converged)
        totals = point.value, point.nll, point.penalty
        return Fit(lam_of(multipliers), multipliers, point.theta, *totals, solution.converged, counts, status)

    def evaluate(self, fit: Fit, direction: Multipliers) -> Evaluation:
        """On the training rows. The solver has summed all that is needed, unless it had no penalty."""
        if fit.lam == 0:
            return self.evaluator(self.design.logits(fit.theta), direction)
        return self.evaluator.from_totals(fit.counts, fit.nll, fit.penalty / fit.lam, direction)

    def reweighed(self) -> Fit:
        objective = replace(self._plain, weights=self._by_row(reweighing_table(self.evaluator.sizes)))
        return self.fit_of(0 * self.direction, newton.solve(objective, self.unconstrained.point.theta))

    def response(self, multipliers: Multipliers, solution: newton.Solution, nudge: Multipliers) -> Vector:
        """About how every row's logit would move if `nudge` were added to a solution's multipliers."""
        point = solution.point
        before, after = (
            self.objective(each).at(point.theta, point.logits).slopes
            for each in (multipliers, multipliers + nudge)
        )
        return -self.design.logits(solution.curvature.solve(self.design.pull_back(after - before)))

    @contextmanager
    def threads(self) -> Iterator[None]:
        """Keep a small problem on one thread: waking others costs more than they save."""
        if self.design.entries >= MIN_ENTRIES_FOR_THREADS:
            yield
            return
        before = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            with _thread_pools().limit(limits=1, user_api="blas"):
                yield
        finally:
            torch.set_num_threads(before)

    def _by_row(self, table: NDArray[np.float64]) -> torch.Tensor:
        return torch.from_numpy(table.ravel().take(self.evaluator.cells))


def unconstrained_weights(features: Any, labels: NDArray[Any], l2: float | None) -> Vector:
    """Plain logistic regression, for rows that come with no groups."""
    design = DesignMatrix(features)
    return newton.solve(_plain_objective(design, labels, l2), np.zeros(design.width)).point.theta


def _plain_objective(
    design: DesignMatrix, labels: NDArray[Any], l2: float | None, by_label: bool = False
) -> Objective:
    if l2 is not None and not (isfinite(l2) and l2 >= 0):
        raise FairexpError(f"l2 must be a finite number, 0 or above, not {l2}.")
    terms = RowTerms(torch.zeros(()), torch.from_numpy(1.0 - 2.0 * labels), by_label)
    return Objective(design, 1 / len(labels) if l2 is None else l2, terms)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
