"""`FairClassifier`: any learner under a constraint, on a table as it is."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype
from scipy import sparse
from scipy.special import expit
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, validate_data

from fairexp.arrays import Ids
from fairexp.errors import FairexpError, unknown_choice
from fairexp.fairness.registry import SurrogateChoice
from fairexp.learners.base import Learner, Task
from fairexp.learners.linear.learner import LinearLearner
from fairexp.learners.reasons import contributions_by_column
from fairexp.learners.weighted import WeightedClassifier
from fairexp.library.base import FairEstimator
from fairexp.metrics.decisions import DecisionRule, cost_table
from fairexp.metrics.groups import MIN_GROUP_ROWS
from fairexp.tables.encoding import TableEncoder


class FairClassifier(FairEstimator):
    """The best model that the search finds within a tolerance or a ratio, at the cut-off where you decide.

    It needs the groups to fit, and not to predict. X may be a DataFrame with text columns and blanks.

    Args:
        estimator: `"linear"`, `"trees"`, a LightGBM classifier, or any scikit-learn classifier that takes
            `sample_weight`. A pipeline gets X as it is given.
        criterion: `dp`, `eo_fpr`, `eo_tpr` or `equalized_odds`.
        tolerance: The largest gap to allow. With no tolerance, ratio or lam, it is 0.02.
        ratio: The smallest ratio of lowest rate to highest to allow: 0.8 is the four-fifths rule.
        confidence: If given, such as 0.95, the target is promised for new rows.
        favourable: The decision that people want, `positive` or `negative`. `ratio` and `select` are of that one.
        threshold: Decide at this probability of the positive label. By default 0.5.
        select: Or give the wanted decision to this share of people.
        costs: Rank models by cost in place of accuracy, such as `{"false_positive": 5}`. A mistake that is not
            named costs 1, and `true_positive` and `true_negative` cost 0.
        lam: A fixed weight for the penalty, in place of a target.
        surrogate: The penalty's surrogate: a name, or a function of your own.
        l2: The linear model's ridge. By default it is chosen by cross-validation.
        pos_label: The positive label, unless the labels are 0 and 1 or the like.
        validation_fraction: The share of rows to hold out, where some must be. By default a quarter, and for a
            promise what the target and the groups' sizes call for.
        min_group_rows: Among more than two groups, smaller ones are left out of the gap.
        random_state: Decides which rows are held out, and seeds the learner.

    Attributes:
        threshold_: A decision is positive above this probability.
        lam_: The weight of the penalty that was chosen.
        gap_: The gap with its interval and ratio, on the rows that were held out if any, else the training rows.
        by_group_: Each group's rates on those rows, with intervals, and before the constraint.
        favoured_: The group whose rate comes first in the gap, or None where the gap has no sign.
        unjudged_: The groups that were too small to judge, and are left out of the gap.
        message_: What was found, in words.
    """

    def __init__(
        self,
        estimator: Any = "linear",
        *,
        criterion: str = "dp",
        tolerance: float | None = None,
        ratio: float | None = None,
        confidence: float | None = None,
        favourable: str | None = None,
        threshold: float | None = None,
        select: float | None = None,
        costs: Mapping[str, float] | None = None,
        lam: float | None = None,
        surrogate: SurrogateChoice = "logsig_diff",
        l2: float | None = None,
        pos_label: object = None,
        validation_fraction: float | None = None,
        min_group_rows: int = MIN_GROUP_ROWS,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.criterion = criterion
        self.tolerance = tolerance
        self.ratio = ratio
        self.confidence = confidence
        self.favourable = favourable
        self.threshold = threshold
        self.select = select
        self.costs = costs
        self.lam = lam
        self.surrogate = surrogate
        self.l2 = l2
        self.pos_label = pos_label
        self.validation_fraction = validation_fraction
        self.min_group_rows = min_group_rows
        self.random_state = random_state

    def contributions(self, X: Any) -> pd.DataFrame:
        """What each column adds to each row's logit of the positive label. With `(average)`, a row sums to its logit.

        They are exact for the linear model, and LightGBM's own for trees. Other estimators have none.
        """
        check_is_fitted(self, "classes_")
        X = self._checked(X, reset=False)
        names = getattr(self, "feature_names_in_", [f"x{place}" for place in range(X.shape[1])])
        if (encoder := self._encoder_) is not None and self._is_table_:
            names = encoder.native_names if self._model_.reads == "native" else encoder.feature_sources
        elif encoder is not None:
            names = [names[int(source)] for source in encoder.feature_sources]
        table = contributions_by_column(self._model_, self._inputs(X, self._model_.reads), list(names))
        return table.set_axis(X.index) if isinstance(X, pd.DataFrame) else table

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _memorises(self) -> bool:
        return self._kind()[0].memorises

    def _kind(self) -> tuple[type[Learner], dict[str, Any]]:
        """The learner's class and its arguments."""
        estimator, lightgbm = self.estimator, sys.modules.get("lightgbm")
        if isinstance(estimator, str) and estimator not in ("linear", "trees"):
            raise unknown_choice("estimator", estimator, ("linear", "trees"))
        if estimator == "linear":
            return LinearLearner, {"l2": self.l2, "tunes": True}
        if self.l2 is not None:
            raise FairexpError(
                "l2 is the ridge of estimator='linear'. Other estimators have parameters of their own."
            )
        if estimator == "trees" or (lightgbm and isinstance(estimator, lightgbm.LGBMClassifier)):
            from fairexp.learners.boosted import BoostedTrees
            from fairexp.learners.boosted_options import options_of

            return BoostedTrees, {} if estimator == "trees" else options_of(estimator)
        return WeightedClassifier, {"estimator": estimator}

    def _rule(self) -> DecisionRule:
        return DecisionRule(self.favourable, self.threshold, self.select, cost_table(self.costs or {}))

    def _checked(self, X: Any, reset: bool) -> Any:
        names = getattr(self, "feature_names_in_", None)
        if isinstance(X, pd.DataFrame) and names is not None and set(names) <= set(X.columns):
            X = X[names]
        if reset:
            is_frame = isinstance(X, pd.DataFrame)
            self._is_table_ = is_frame and (
                not all(map(is_numeric_dtype, X.dtypes)) or isinstance(self.estimator, Pipeline)
            )
        if not self._is_table_:
            return validate_data(
                self, X, accept_sparse="csr", dtype=np.float64, ensure_all_finite="allow-nan", reset=reset
            )
        if not isinstance(X, pd.DataFrame):
            raise FairexpError(
                "This model was fitted on a DataFrame, so X must be one, with the same columns."
            )
        return validate_data(self, X, skip_check_array=True, reset=reset)

    def _learner(self, X: Any, task: Task) -> Learner:
        (kind, options), train = self._kind(), task.train
        # Numbers go to trees and to the user's estimator as they are. A ridge needs them on one scale.
        is_encoded = self._is_table_ or (kind is LinearLearner and not sparse.issparse(X))
        self._encoder_ = None
        if is_encoded and not isinstance(self.estimator, Pipeline):
            self._encoder_ = TableEncoder.fit_robustly(
                _as_table(X).iloc[train.ids], weights=train.sample.weights
            )

        def inputs(ids: Ids) -> Any:
            return self._inputs(
                X.iloc[ids] if isinstance(X, pd.DataFrame) else X[ids], kind.reads, warn_of_new=False
            )

        categories = self._encoder_.native_categories if self._encoder_ else ()
        return kind(replace(task, inputs=inputs, categories=categories), **options)

    def _inputs(self, X: Any, reads: str, warn_of_new: bool = True) -> Any:
        if self._encoder_ is None:
            return sparse.csr_matrix(X) if sparse.issparse(X) else X
        if reads != "native":
            return self._encoder_.transform(_as_table(X), warn_of_new=warn_of_new)
        if warn_of_new:
            self._encoder_.transform(_as_table(X))
        return self._encoder_.native(_as_table(X))

    def _keep(self, model: Any) -> None:
        self._model_, self.threshold_ = model, float(expit(self._cutoff_))

    def _score(self, X: Any) -> NDArray[np.float64]:
        return self._model_.logits(self._inputs(X, self._model_.reads))


def _as_table(X: Any) -> pd.DataFrame:
    return (
        X if isinstance(X, pd.DataFrame) else pd.DataFrame(X.toarray() if sparse.issparse(X) else X)
    ).rename(columns=str)
