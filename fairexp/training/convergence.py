"""Trace L-BFGS on smooth and kinked surrogates, for the table of claims. Run as a module, with a CSV to write."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from fairexp.fairness.registry import surrogate_named
from fairexp.learners.base import Part, Task
from fairexp.learners.linear.lbfgs import lbfgs_trace
from fairexp.learners.linear.learner import LinearLearner
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.sample import Sample
from fairexp.search.path import LambdaPath
from fairexp.search.problem import Problem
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
        rows = Part("rows", np.arange(len(table.features)), Sample(table.labels.codes, table.groups))
        for surrogate in SURROGATES:
            task = Task(features.__getitem__, rows, rows, Comparison.of(criterion, rows.sample))
            learner = LinearLearner(task, l2)
            with learner.threads():
                problem = Problem(learner, surrogate_named(surrogate))
                path = LambdaPath(problem, problem.direction)
                halved = next(
                    model for model in path.scan() if path.lead(model) <= path.lead(problem.baseline) / 2
                )
                fit = halved.fit
                start = problem.baseline.fit.model.theta
                values = lbfgs_trace(
                    learner.objective(fit.penalty), start, MAX_EVALUATIONS, fit.objective + 1e-8
                )
            trace = {
                "evaluation": 1 + np.arange(len(values)),
                "excess": values - min(fit.objective, values[-1]),
            }
            traces.append(
                pd.DataFrame({"experiment": experiment, "surrogate": surrogate, "lam": halved.lam, **trace})
            )
    return pd.concat(traces)


if __name__ == "__main__":
    write_csv(Path(sys.argv[1]), trace_convergence())
