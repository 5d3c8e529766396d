"""`fair_path`: the whole trade-off of a logistic regression, as one warm-started path."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from fairexp.errors import FairexpError
from fairexp.fairness.degeneracy import critical_lams, explain, first_to_fail
from fairexp.fairness.multipliers import checked_lam
from fairexp.groups import MIN_GROUP_ROWS, check_rows_are_paired, encode_groups
from fairexp.labels import encode_labels
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.sample import Sample
from fairexp.metrics.status import status_of
from fairexp.solvers.grid import grid_to_parity, ray_towards_parity
from fairexp.solvers.problem import LinearProblem

MAX_LAMS = 2000


@dataclass(frozen=True)
class FairPath:
    """One model per lam, in the order that the lams were given.

    Attributes:
        coef: The weights, of shape (lams, features).
        intercept: Of shape (lams,). A model decides 1 where X @ coef + intercept > 0.
        results: On the training rows: lam, objective, nll, surrogate_gap, accuracy, gap, status and more.
        favoured: The group whose rate comes first in the gap, or None where the gap has no sign.
        critical_lam: Each feature's lam*, smallest first.
    """

    coef: NDArray[np.float64]
    intercept: NDArray[np.float64]
    results: pd.DataFrame
    favoured: str | None
    critical_lam: pd.Series


@torch.inference_mode(False)
def fair_path(
    X: Any,
    y: Any,
    sensitive_features: Any,
    *,
    criterion: str = "dp",
    surrogate: str = "logsig_diff",
    lams: Iterable[float] | float | None = None,
    l2: float | None = None,
    pos_label: object = None,
    min_group_rows: int = MIN_GROUP_ROWS,
) -> FairPath:
    """Minimise mean NLL + lam * mean R + l2 / 2 * |theta|^2 for each lam. theta includes the intercept.

    Args:
        X: Numbers, as an array, a DataFrame or a sparse matrix. They are used as given.
        y: Two labels. Unless they are 0 and 1 or the like, `pos_label` names the positive one.
        sensitive_features: Each row's group, or several columns for their intersections.
        criterion: `dp`, `eo_fpr`, `eo_tpr` or `equalized_odds`.
        surrogate: A surrogate's name, or `reweigh`, which gives one model and has no lam.
        lams: By default, a grid from 0 to where the gap reaches 0.
        l2: By default, 1 / rows.
        pos_label: The positive label.
        min_group_rows: Among more than two groups, smaller ones are left out of the gap.
    """
    wanted = (
        None
        if lams is None
        else [checked_lam(lam) for lam in (lams if isinstance(lams, Iterable) else [lams])]
    )
    if wanted is not None and not 0 < len(wanted) <= MAX_LAMS:
        raise FairexpError(f"Give between 1 and {MAX_LAMS:,} lams, not {len(wanted):,}.")
    check_rows_are_paired(X=X, y=y, sensitive_features=sensitive_features)
    labels, groups = encode_labels(y, pos_label).codes, encode_groups(sensitive_features)
    problem = LinearProblem(
        X, labels, groups, Comparison.of(criterion, Sample(labels, groups), min_group_rows), surrogate, l2
    )
    names = list(map(str, getattr(X, "columns", (f"x{j}" for j in range(problem.design.width - 1)))))
    with problem.threads():
        if problem.surrogate is None:
            direction, fits = problem.direction, [problem.reweighed()]
        else:
            ray = ray_towards_parity(problem)
            wanted = wanted or grid_to_parity(ray)
            solved = {lam: ray.at(lam) for lam in sorted(wanted)}
            direction, fits = ray.direction, [solved[lam] for lam in wanted]
        critical = critical_lams(problem.design.matrix, names, problem.evaluator, direction)
        failure, rows = first_to_fail(critical), []
        for fit in fits:
            seen = problem.evaluate(fit, direction)
            status, note = status_of(
                seen.nll, fit.counts, problem.baseline.counts, fit.converged, explain(fit.lam, failure)
            )
            lam = np.nan if problem.surrogate is None else fit.lam
            rows.append(
                {"lam": lam, "objective": fit.objective, **seen.columns(), "status": status, "note": note}
            )
    thetas = np.array([fit.theta for fit in fits])
    return FairPath(
        thetas[:, :-1], thetas[:, -1], pd.DataFrame(rows), problem.comparison.favoured_name, critical
    )
