"""The two linear classifiers that the audit trains: one of the outcome, and one of the group."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from fairexp.audit.subject import Rows
from fairexp.errors import FairexpError, warn
from fairexp.tables.encoding import Matrix, NumberColumn, TableEncoder

# A linear model gains little from more rows, and the audit trains over a hundred of them.
MAX_TRAINING_ROWS = 20_000
# Numbers are divided by two standard deviations, which puts them on the scale of an indicator. One wild
# value would shrink the solvers' steps for every row, so they are then held within five deviations.
FEATURE_LIMIT = 2.5


@dataclass(frozen=True)
class Linear:
    weights: NDArray[np.float64]
    intercept: float

    def values(self, matrix: Matrix) -> NDArray[np.float64]:
        return matrix @ self.weights + self.intercept


@dataclass(frozen=True)
class ReferenceModel:
    """An elastic-net logistic regression with its encoding. It is stored as data, never as pickled code."""

    encoder: TableEncoder
    linear: Linear

    @classmethod
    def fit(cls, features: pd.DataFrame, labels: NDArray[Any], rows: Rows, seed: int) -> "ReferenceModel":
        rows = training_sample(rows, seed)
        training = features.iloc[rows]
        encoder = standardising_encoder(training)
        return cls(encoder, fit_outcome(encode(encoder, training), labels[rows], seed))

    def scores(self, features: pd.DataFrame, warn_of_new: bool = False) -> NDArray[np.float64]:
        return expit(self.linear.values(encode(self.encoder, features, warn_of_new)))

    def to_json(self) -> dict[str, Any]:
        weights, intercept = self.linear.weights.tolist(), self.linear.intercept
        return {"columns": self.encoder.to_json(), "weights": weights, "intercept": intercept}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "ReferenceModel":
        linear = Linear(np.array(stored["weights"]), stored["intercept"])
        return cls(TableEncoder.from_json(stored["columns"]), linear)


def training_sample(rows: Rows, seed: int) -> Rows:
    if len(rows) <= MAX_TRAINING_ROWS:
        return rows
    return np.sort(np.random.default_rng(seed).choice(rows, MAX_TRAINING_ROWS, replace=False))


def standardising_encoder(training: pd.DataFrame) -> TableEncoder:
    columns = TableEncoder.fit(training).columns
    for position, column in enumerate(columns):
        if isinstance(column, NumberColumn):
            values = training[column.name].dropna().to_numpy(dtype=float)
            trimmed = values.clip(*np.quantile(values, [0.01, 0.99]))
            usual = trimmed if np.ptp(trimmed) else values
            span = 2 * float(usual.std()) if np.ptp(usual) else 1.0
            columns[position] = replace(column, low=float(usual.mean()), span=span)
    return TableEncoder(columns)


def encode(encoder: TableEncoder, features: pd.DataFrame, warn_of_new: bool = False) -> Matrix:
    matrix = encoder.transform(features, warn_of_new=warn_of_new)
    values = matrix.data if sparse.issparse(matrix) else matrix
    np.clip(values, -FEATURE_LIMIT, FEATURE_LIMIT, out=values)
    return matrix


def fit_outcome(matrix: Matrix, labels: NDArray[Any], seed: int) -> Linear:
    if labels.min() == labels.max():
        raise FairexpError(
            "One of the two labels is so rare that some training rows hold none of it. Audit more rows."
        )
    # The rule compares whole passes over the rows, and a pass over many rows goes much further.
    tolerance = 3e-3 if len(labels) < 5000 else 1e-2
    model = LogisticRegression(solver="saga", l1_ratio=0.5, tol=tolerance, max_iter=1000, random_state=seed)
    if model.penalty == "l2":  # before scikit-learn 1.8, l1_ratio alone did not select the elastic net
        model.set_params(penalty="elasticnet")
    return _fitted(model, matrix, labels)


def fit_group(matrix: Matrix, is_member: NDArray[np.bool_], seed: int) -> Linear:
    """Feldman's class-balanced hinge-loss SVM. With only one side to learn from, it names nobody."""
    if is_member.all() or not is_member.any():
        return Linear(np.zeros(matrix.shape[1]), 0.0)
    # 0.1 is LIBLINEAR's own tolerance for this solver.
    model = LinearSVC(loss="hinge", class_weight="balanced", C=0.3, tol=0.1, max_iter=5000, random_state=seed)
    return _fitted(model, matrix, is_member)


def _fitted(model: Any, matrix: Matrix, answers: NDArray[Any]) -> Linear:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(matrix, answers)
    if np.max(model.n_iter_) >= model.max_iter:
        warn(
            f"One of the audit's {type(model).__name__} models ran out of steps, so it may be a little weak."
        )
    return Linear(model.coef_[0], float(model.intercept_[0]))
