"""What each input adds to the score of XGBoost, or of one of scikit-learn's trees and tree ensembles.

XGBoost gives its own Shapley values. For the others, each split on a row's path gets the change that it makes to the
expected score (Saabas). Exact Shapley values of a forest of full depth would take about a second a row.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.tree import DecisionTreeClassifier

from fairexp.arrays import Floats, Ids
from fairexp.errors import FairexpError
from fairexp.tables.encoding import dense


@dataclass(frozen=True)
class _Tree:
    """A tree as arrays of shape (nodes,). A child comes after its parent, and a leaf's `left` is 0 or less."""

    left: Ids
    right: Ids
    feature: Ids
    threshold: Floats
    blank_goes_left: Any
    value: Floats

    def add_to(self, parts: Floats, inputs: Floats) -> None:
        rows = np.arange(len(inputs))
        nodes = np.zeros(len(inputs), dtype=np.intp)
        while True:
            is_inner = self.left[nodes] > 0
            if not is_inner.any():
                return
            rows = rows[is_inner]
            nodes = nodes[is_inner]
            cells = inputs[rows, self.feature[nodes]]
            goes_left = np.where(np.isnan(cells), self.blank_goes_left[nodes], cells <= self.threshold[nodes])
            children = np.where(goes_left, self.left[nodes], self.right[nodes])
            parts[rows, self.feature[nodes]] += self.value[children] - self.value[nodes]
            nodes = children


def contributions_to_chance(estimator: Any, inputs: Any, chances: Floats) -> Floats:
    """Return contributions of shape (rows, inputs) to `chances`, the probabilities of the second class.

    Each row's contributions sum to its probability minus a constant.
    """
    if isinstance(estimator, DummyClassifier):
        return np.zeros(inputs.shape)
    if isinstance(estimator, DecisionTreeClassifier | RandomForestClassifier | ExtraTreesClassifier):
        trees = [member.tree_ for member in getattr(estimator, "estimators_", [estimator])]
        converted = (_converted_tree(tree, tree.value[:, 0, 1]) for tree in trees)
        return _saabas_contributions(converted, inputs, np.float32) / len(trees)
    parts = _contributions_to_logit(estimator, inputs)
    logits = logit(chances.astype(float).clip(1e-15, 1 - 1e-15))
    return parts * secant(expit, logits - parts.sum(axis=1), logits)[:, None]


def secant(function: Any, start: Any, end: Floats) -> Floats:
    """Return the secant slope of `function`, which rescales contributions from its argument to its value."""
    end = np.where(np.abs(end - start) < 1e-9, start + 1e-9, end)
    return (function(end) - function(start)) / (end - start)


def _contributions_to_logit(estimator: Any, inputs: Any) -> Floats:
    if hasattr(estimator, "get_booster"):
        import xgboost

        rows = xgboost.DMatrix(dense(inputs), missing=estimator.missing)
        return estimator.get_booster().predict(rows, pred_contribs=True)[:, :-1].astype(float)
    if (
        isinstance(estimator, GradientBoostingClassifier)
        and estimator.init is None
        and estimator.loss == "log_loss"
    ):
        trees = [stage.tree_ for stage in estimator.estimators_[:, 0]]
        with_means = (
            _converted_tree(
                tree,
                _node_values(
                    tree.children_left, tree.children_right, tree.value[:, 0, 0], tree.weighted_n_node_samples
                ),
            )
            for tree in trees
        )
        return estimator.learning_rate * _saabas_contributions(with_means, inputs, np.float32)
    if isinstance(estimator, HistGradientBoostingClassifier) and estimator.is_categorical_ is None:
        return _saabas_contributions(_histogram_trees(estimator), inputs, np.float64)
    raise FairexpError(
        f"A {type(estimator).__name__} cannot give reasons. Linear models, scorecards, LightGBM, XGBoost and "
        "scikit-learn's tree ensembles can."
    )


def _saabas_contributions(trees: Iterator[_Tree], inputs: Any, precision: type) -> Floats:
    cells: Floats = np.asarray(dense(inputs), dtype=precision)
    parts = np.zeros(inputs.shape)
    for tree in trees:
        tree.add_to(parts, cells)
    return parts


def _converted_tree(tree: Any, values: Floats) -> _Tree:
    return _Tree(
        tree.children_left, tree.children_right, tree.feature, tree.threshold, tree.missing_go_to_left, values
    )


def _histogram_trees(estimator: Any) -> Iterator[_Tree]:
    for (predictor,) in estimator._predictors:  # scikit-learn has no public view of these trees
        nodes = predictor.nodes
        left, right = (
            np.where(nodes["is_leaf"], 0, nodes[side]).astype(np.intp) for side in ("left", "right")
        )
        values = _node_values(left, right, nodes["value"], nodes["count"])
        yield _Tree(
            left, right, nodes["feature_idx"], nodes["num_threshold"], nodes["missing_go_to_left"], values
        )


def _node_values(left: Ids, right: Ids, values: Floats, sizes: Floats) -> Floats:
    """Give each inner node the weighted mean of its children, because boosting sets only the leaves' values."""
    values = values.copy()
    for node in np.flatnonzero(left > 0)[::-1]:
        children = [left[node], right[node]]
        values[node] = np.average(values[children], weights=sizes[children])
    return values
