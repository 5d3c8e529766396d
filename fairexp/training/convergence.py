"""Trace L-BFGS on smooth and kinked surrogates, for the table of claims. Run as a module, with a CSV to write."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from fairexp.learners.linear.lbfgs import lbfgs_trace
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.sample import Sample
from fairexp.solvers.problem import LinearProblem
from fairexp.solvers.ray import Ray
from fairexp.storage import write_csv
from fairexp.tables import bundled
from fairexp.tables.encoding import TableEncoder

CASES = {"adult_dp": (bundled.adult, "dp", 5e-6), "compas_eo": (bundled.compas, "eo_fpr", 6e-4)}
SURROGATES = ("logsig_diff", "relu_diff", "logsig_sum", "hinge_sum")
MAX_EVALUATIONS = 1000


def trace_convergence() -> pd.DataFrame:
    """Each starts from the unconstrained model, at the lam of a scan that first halves the gap."""
    traces = []
    for experiment, (load, criterion, l2) in CASES.items():
        table = load()
        features = TableEncoder.fit(table.features).transform(table.features)
        labels, groups = table.labels.codes, table.groups
        for surrogate in SURROGATES:
            problem = LinearProblem(
                features, labels, groups, Comparison.of(criterion, Sample(labels, groups)), surrogate, l2
            )
            ray = Ray(problem, problem.direction)
            with problem.threads():
                fit = next(
                    fit for fit in ray.scan() if ray.lead(fit.counts) <= ray.lead(problem.baseline.counts) / 2
                )
                objective = problem.objective(fit.multipliers)
                values = lbfgs_trace(objective, problem.baseline.theta, MAX_EVALUATIONS, fit.objective + 1e-8)
            trace = {
                "evaluation": 1 + np.arange(len(values)),
                "excess": values - min(fit.objective, values[-1]),
            }
            traces.append(
                pd.DataFrame({"experiment": experiment, "surrogate": surrogate, "lam": fit.lam, **trace})
            )
    return pd.concat(traces)


if __name__ == "__main__":
    write_csv(Path(sys.argv[1]), trace_convergence())
