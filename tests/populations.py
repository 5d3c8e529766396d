"""Seeded data for tests, and the bundled tables as matrices."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

from fairexp.fairness.registry import surrogate_named
from fairexp.learners.base import Part, Task
from fairexp.learners.linear.learner import LinearLearner
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.groups import encode_groups
from fairexp.metrics.sample import Sample
from fairexp.search.problem import Problem
from fairexp.tables import bundled
from fairexp.tables.encoding import TableEncoder

SHARE_OF_A, SHIFT = 0.6, np.array([1.0, 0.5, 0.0])


def population(rows, seed=0):
    """Three Gaussian features, shifted by SHIFT in group a, so that any linear model's rates are known."""
    random = np.random.default_rng(seed)
    in_a = random.random(rows) < SHARE_OF_A
    X = random.normal(size=(rows, 3)) + in_a[:, None] * SHIFT
    y = (random.random(rows) < expit(X @ [1.0, 0.3, 1.5] - 0.7)).astype(int)
    return X, y, np.where(in_a, "a", "b").astype(object)


@cache
def encoded(name):
    """All rows of Adult or COMPAS: features, labels, groups and the features' names."""
    table = getattr(bundled, name)()
    encoder = TableEncoder.fit(table.features)
    return encoder.transform(table.features), table.labels.codes, table.groups.values(), encoder.feature_names


def loans(rows=1500, seed=0):
    """A table as a lender might keep it, with text labels, empty cells and unknown groups."""
    X, y, groups = population(rows, seed)
    table = pd.DataFrame(
        {
            "applicant_id": np.arange(rows) + 7000,
            "income": (30_000 + 8000 * X[:, 0]).round(2),
            "region": np.array(["north", "Süd", "east"])[np.digitize(X[:, 1], [-0.3, 0.7])],
            "years": (10 + 3 * X[:, 2]).round(1),
            "sex": np.where(groups == "a", "male", "female"),
            "outcome": np.where(y == 1, "grant", "refuse"),
        }
    )
    table.loc[::25, "years"] = np.nan
    table.loc[3::40, "sex"] = None
    return table


def linear_problem(X, y, s, criterion, surrogate, l2):
    sample = Sample(y, encode_groups(s))
    rows = Part("training rows", np.arange(len(y)), sample)
    learner = LinearLearner(Task(lambda _: X, rows, rows, Comparison.of(criterion, sample)), l2)
    return Problem(learner, surrogate_named(surrogate))
