"""The scikit-learn face of fairexp."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fairexp.errors import FairexpError, ToleranceNotMetError, listing, warn
from fairexp.fairness.multipliers import checked_lam
from fairexp.fairness.surrogates import surrogate_named
from fairexp.groups import MIN_GROUP_ROWS, Groups, check_rows_are_paired, encode_groups
from fairexp.labels import encode_labels
from fairexp.metrics.constraint import Constraint
from fairexp.metrics.gaps import Comparison, Gap
from fairexp.metrics.sample import Sample
from fairexp.metrics.status import OK
from fairexp.solvers.grid import ray_towards_parity
from fairexp.solvers.problem import Fit, LinearProblem, unconstrained_weights
from fairexp.solvers.ray import Judge, on_training_rows
from fairexp.solvers.tolerance import judge_on, meet, promise
from fairexp.tables.splits import random_splits

DEFAULT_TOLERANCE = 0.02


class FairLogisticRegression(ClassifierMixin, BaseEstimator):
    """The most accurate logistic regression whose gap between groups is within a tolerance.

    It needs the groups to fit, and not to predict. X is used as it is given.

    Args:
        criterion: `dp`, `eo_fpr`, `eo_tpr` or `equalized_odds`.
        tolerance: The largest gap to allow. With no tolerance, ratio or lam, it is 0.02.
        confidence: If given, such as 0.95, the target is promised for new rows. Otherwise it is met on
            the training rows only.
        random_state: Decides which rows are set aside for a promise.
        ratio: The smallest ratio of lowest rate to highest to allow: 0.8 is the four-fifths rule.
        lam: A fixed weight for the penalty, in place of a target.
        surrogate: The penalty's surrogate.
        l2: The ridge, on the intercept too. By default, 1 / rows.
        pos_label: The positive label, unless the labels are 0 and 1 or the like.
        validation_fraction: The share of rows that is set aside for a promise.
        min_group_rows: Among more than two groups, smaller ones are left out of the gap.

    Attributes:
        coef_, intercept_: As in scikit-learn, a positive `decision_function` means `classes_[1]`.
        lam_: The weight of the penalty that was chosen.
        gap_: The gap with its interval and ratio, on the rows set aside if any, else the training rows.
        favoured_: The group whose rate comes first in the gap, or None where the gap has no sign.
        unjudged_: The groups that were too small to judge, and are left out of the gap.
        by_group_: Each group's rates on those rows, with intervals, and before the constraint.
        message_: What was found, in words.

    Raises:
        ValueError: From `fit`, if no useful model meets the target.
    """

    gap_: Gap | None
    favoured_: str | None
    unjudged_: list[str]
    by_group_: pd.DataFrame | None

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sensitive_features": True}

    def __init__(
        self,
        criterion: str = "dp",
        tolerance: float | None = None,
        confidence: float | None = None,
        random_state: Any = 0,
        *,
        ratio: float | None = None,
        lam: float | None = None,
        surrogate: str = "logsig_diff",
        l2: float | None = None,
        pos_label: object = None,
        validation_fraction: float = 0.3,
        min_group_rows: int = MIN_GROUP_ROWS,
    ) -> None:
        self.criterion = criterion
        self.tolerance = tolerance
        self.confidence = confidence
        self.random_state = random_state
        self.ratio = ratio
        self.lam = lam
        self.surrogate = surrogate
        self.l2 = l2
        self.pos_label = pos_label
        self.validation_fraction = validation_fraction
        self.min_group_rows = min_group_rows

    @torch.inference_mode(False)
    def fit(self, X: Any, y: Any, sensitive_features: Any = None) -> Self:
        """Without `sensitive_features` there is no gap to close: it warns, and fits a plain model."""
        target = self._target()
        if sensitive_features is not None:
            check_rows_are_paired(X=X, y=y, sensitive_features=sensitive_features)
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
        check_classification_targets(y)
        classes = np.unique(y)
        if len(classes) != 2:
            found = "one class" if len(classes) == 1 else f"{len(classes)} classes"
            raise FairexpError(
                f"Only binary classification is supported, but y has {found}: {listing(classes)}."
            )
        if sensitive_features is None:
            warn(
                "fit got no sensitive_features, so this is a plain logistic regression that meets no target."
            )
            theta = unconstrained_weights(X, (y == classes[1]).astype(np.int64), self.l2)
            self.lam_, self.gap_, self.by_group_, self.message_ = 0.0, None, None, "No groups were given."
            self.favoured_, self.unjudged_ = None, []
        else:
            labels = encode_labels(y, self.pos_label).codes
            theta = self._fit_fairly(X, labels, encode_groups(sensitive_features), target).theta
            theta = theta if y[labels.argmax()] == classes[1] else -theta
        self.classes_, self.coef_, self.intercept_ = classes, theta[None, :-1], theta[-1:]
        return self

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self, "coef_")
        names = getattr(self, "feature_names_in_", None)
        if names is not None and set(getattr(X, "columns", ())) == set(names):
            X = X[names]
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        return X @ self.coef_[0] + self.intercept_[0]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A constraint moves the scores on purpose, so these are not calibrated within a group."""
        logits = self.decision_function(X)
        return np.column_stack([expit(-logits), expit(logits)])

    def predict(self, X: Any) -> NDArray[Any]:
        decisions = self.decision_function(X) > 0
        return self.classes_[decisions.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        return tags

    def _target(self) -> Constraint | None:
        surrogate_named(self.surrogate)  # reweigh is none, and has no lam
        if self.lam is None:
            unset = self.tolerance is None and self.ratio is None
            return Constraint(DEFAULT_TOLERANCE if unset else self.tolerance, self.ratio)
        if (self.tolerance, self.ratio, self.confidence) != (None, None, None):
            raise FairexpError("Give lam, or a tolerance, ratio or confidence that finds it, but not both.")
        return None

    def _fit_fairly(
        self, X: Any, labels: NDArray[np.int64], groups: Groups, target: Constraint | None
    ) -> Fit:
        judge: Judge = on_training_rows
        if self.confidence is not None:
            if not 0 < self.validation_fraction < 1:
                raise FairexpError(
                    f"validation_fraction must lie between 0 and 1, not {self.validation_fraction}."
                )
            seed = check_random_state(self.random_state).randint(2**31 - 1)
            splits = random_splits(len(labels), self.validation_fraction, 0, seed)
            train, aside = splits["train"], splits.get("val", np.zeros(0, dtype=np.int64))
            judge = judge_on(X[aside], labels[aside], groups.take(aside))
            X, labels, groups = X[train], labels[train], groups.take(train)
        comparison = Comparison.of(self.criterion, Sample(labels, groups), self.min_group_rows)
        problem = LinearProblem(X, labels, groups, comparison, self.surrogate, self.l2)
        with problem.threads():
            if target is None:
                fit = ray_towards_parity(problem).at(checked_lam(self.lam))
                message = f"The model at lam={fit.lam:g} is {fit.status}."
                if fit.status != OK:
                    warn(f"{message} Do not rely on it.")
            else:
                if self.confidence is None:
                    answer = meet(problem, target)
                else:
                    answer = promise(problem, target, on_training_rows, judge, self.confidence)
                if not answer.met:
                    raise ToleranceNotMetError(answer.message)
                fit, message = answer.fit, answer.message
        self.lam_, self.message_ = fit.lam, message
        self.favoured_, self.unjudged_ = problem.comparison.favoured_name, problem.comparison.unjudged
        self.gap_ = problem.comparison.gap(judge(fit))
        self.by_group_ = judge(fit).by_group(before=judge(problem.baseline))
        return fit
