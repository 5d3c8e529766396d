"""What the two estimators share: from `fit`'s arguments, through the one search, to the fitted attributes."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from fairexp.arrays import Ids
from fairexp.errors import FairexpError, ToleranceNotMetError, listing, warn
from fairexp.fairness.multipliers import Penalty, checked_lam
from fairexp.fairness.registry import SurrogateChoice, surrogate_of
from fairexp.learners.base import Learner, Part, Task
from fairexp.library.arguments import check_given_rows, sample_of
from fairexp.metrics.constraint import Constraint
from fairexp.metrics.decisions import DecisionRule, decide
from fairexp.metrics.gaps import Comparison, Gap
from fairexp.metrics.sample import Sample
from fairexp.metrics.status import OK
from fairexp.search.held_out import MOST_HELD_OUT, parts_of, share_held_out, share_to_certify
from fairexp.search.request import Request, check_promise, search
from fairexp.tables.labels import encode_labels

DEFAULT_TOLERANCE = 0.02


class FairEstimator(ClassifierMixin, BaseEstimator, ABC):
    """A subclass keeps these parameters, reads X and supplies the learner."""

    criterion: str
    tolerance: float | None
    ratio: float | None
    confidence: float | None
    lam: float | None
    surrogate: SurrogateChoice
    pos_label: object
    validation_fraction: float | None
    min_group_rows: int
    random_state: Any

    gap_: Gap | None
    favoured_: str | None
    unjudged_: list[str]
    by_group_: pd.DataFrame | None

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sensitive_features": True}

    def fit(
        self,
        X: Any,
        y: Any,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        *,
        person: Any = None,
        membership: Any = None,
        validation: Any = None,
    ) -> Self:
        """Find the model. Without groups there is no gap to close: it warns, and fits a plain one.

        Args:
            X: The features.
            y: Two labels.
            sensitive_features: Each row's group, or several columns for their intersections.
            sample_weight: Each row's weight, in the loss, the rates, the intervals and the promise.
            person: Who each row is about, if people repeat. No one is then on both sides of a split.
            membership: In place of `sensitive_features`, each group's probability, one column each.
            validation: True for the rows to hold out, such as the latest, in place of a random draw.

        Raises:
            ValueError: If no useful model meets the target. The estimator is then unfitted.
        """
        self._forget()
        try:
            rows = {
                "sensitive_features": sensitive_features,
                "sample_weight": sample_weight,
                "person": person,
                "membership": membership,
            }
            check_given_rows(X=X, y=y, validation=validation, **rows)
            is_plain = sensitive_features is None and membership is None
            X = self._checked(X, reset=True)
            sample = sample_of(self._labels(y, is_plain), **rows)
            ids = np.arange(len(sample)) if sample.weights is None else np.flatnonzero(sample.weights)
            everyone = Part("training rows", ids, sample.take(ids))
            if len(np.unique(everyone.sample.labels)) < 2:
                raise FairexpError("The rows that have weight hold only one class.")
            if is_plain:
                self._fit_plainly(X, everyone)
            else:
                self._fit_fairly(X, everyone, validation)
        except BaseException:
            self._forget()
            raise
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A constraint moves the scores on purpose, so these are not calibrated within a group."""
        logits = self._logits(X) * self._sign_
        return np.column_stack([expit(-logits), expit(logits)])

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """The logit less the threshold's. As in scikit-learn, above 0 means `classes_[1]`."""
        return (self._logits(X) - self._cutoff_) * self._sign_

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's label, at the fitted threshold. It needs no group."""
        is_positive = decide(self._logits(X), self._cutoff_)
        return self.classes_[(is_positive == (self._sign_ > 0)).astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        return tags

    @abstractmethod
    def _checked(self, X: Any, reset: bool) -> Any: ...

    @abstractmethod
    def _learner(self, X: Any, task: Task) -> Learner:
        """`task` has all but its inputs."""

    @abstractmethod
    def _keep(self, model: Any) -> None: ...

    @abstractmethod
    def _score(self, X: Any) -> NDArray[np.float64]: ...

    @property
    def _memorises(self) -> bool:
        return False

    def _rule(self) -> DecisionRule:
        return DecisionRule()

    def _logits(self, X: Any) -> NDArray[np.float64]:
        """Of the positive label."""
        check_is_fitted(self, "classes_")
        return self._score(self._checked(X, reset=False))

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("__")]:
            delattr(self, name)

    def _labels(self, y: Any, is_plain: bool) -> NDArray[np.int64]:
        if y is None:
            raise FairexpError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = column_or_1d(y, warn=True)
        if blank := int(pd.isna(y).sum()):
            raise FairexpError(f"y is blank (NaN) in {blank:,} rows. Leave those out.")
        check_classification_targets(y)
        self.classes_ = classes = np.unique(y)
        if len(classes) != 2:
            found = "one class" if len(classes) == 1 else f"{len(classes)} classes"
            raise FairexpError(
                f"Only binary classification is supported, but y has {found}: {listing(classes)}."
            )
        is_symmetric = is_plain and self._rule().is_at_even_odds
        labels = (
            (y == classes[1]).astype(np.int64) if is_symmetric else encode_labels(y, self.pos_label).codes
        )
        self._sign_ = 1 if y[labels.argmax()] == classes[1] else -1
        return labels

    def _request(self) -> Request:
        surrogate_of(self.surrogate)  # reweigh is none, and has no lam
        negative, positive = map(str, self.classes_[:: self._sign_])
        request = Request(self.surrogate, label_names=(negative, positive))
        if self.lam is None:
            tolerance = DEFAULT_TOLERANCE if self.tolerance is None and self.ratio is None else self.tolerance
            return replace(request, constraint=Constraint(tolerance, self.ratio, self.confidence))
        if (self.tolerance, self.ratio, self.confidence) != (None, None, None):
            raise FairexpError("Give lam, or a tolerance, ratio or confidence that finds it, but not both.")
        return replace(request, lams=[checked_lam(self.lam)])

    def _fit_plainly(self, X: Any, rows: Part) -> None:
        self._request()
        warn("fit got no sensitive_features, so this is a plain model that meets no target.")
        rule, comparison = (
            self._rule(),
            Comparison("dp", rows.sample.groups.names, np.ones((1, 1), dtype=bool)),
        )
        learner = self._learner(X, Task(np.asarray, rows, rows, comparison, rule, self._seed()))
        fit = learner.fit(Penalty(np.zeros((1, 1))))
        self._cutoff_ = rule.cutoff(learner.logits(fit, rows), rows.sample.weights)
        self.lam_, self.gap_, self.by_group_, self.message_ = 0.0, None, None, "No groups were given."
        self.favoured_, self.unjudged_ = None, []
        self._keep(fit.model)

    def _fit_fairly(self, X: Any, rows: Part, validation: Any) -> None:
        request, rule, seed = self._request(), self._rule(), self._seed()
        if self.confidence is not None:
            check_promise(rows.sample)
        train, held_out = self._split(rows, validation, request.constraint, seed)
        selection, certification = parts_of(
            train, held_out, self._memorises and held_out is not None, self.confidence is not None
        )
        comparison = Comparison.of(self.criterion, train.sample, self.min_group_rows, rule.wanted)
        found = search(
            self._learner(X, Task(np.asarray, train, selection, comparison, rule, seed)),
            request,
            certification,
        )
        problem, (model,), answer = found.problem, found.models, found.answer
        if answer and not answer.met:
            raise ToleranceNotMetError(answer.message)
        self.message_ = answer.message if answer else f"The model at lam={model.lam:g} is {model.status}."
        if model.status != OK:
            warn(f"{self.message_} Do not rely on it.")
        counts, before = (
            problem.counts(each, certification or selection) for each in (model, problem.baseline)
        )
        self.lam_, self._cutoff_ = model.lam, model.cutoff
        self.favoured_, self.unjudged_ = problem.comparison.favoured_name, problem.comparison.unjudged
        self.gap_, self.by_group_ = problem.comparison.gap(counts), counts.by_group(before=before)
        self._keep(model.fit.model)

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _split(
        self, rows: Part, validation: Any, constraint: Constraint | None, seed: int
    ) -> tuple[Part, Part | None]:
        if validation is not None:
            return _divided(rows, np.ravel(np.asarray(validation, dtype=bool))[rows.ids])
        if self.confidence is None and not (self._memorises and (constraint or self._rule().select)):
            return rows, None
        turns, share = _turns(rows.sample, seed), self.validation_fraction
        if share is None and self.confidence is not None and constraint is not None:
            pilot = rows.sample.take(np.flatnonzero(turns >= MOST_HELD_OUT))
            to_certify = share_to_certify(
                pilot, len(turns), self.criterion, constraint, self._rule(), self.min_group_rows
            )
            share = share_held_out(to_certify, self._memorises)
        share = share_held_out(0, self._memorises) if share is None else share
        if not 0 < share < 1:
            raise FairexpError(f"validation_fraction must lie between 0 and 1, not {share}.")
        return _divided(rows, turns < share)


def _turns(sample: Sample, seed: int) -> NDArray[np.float64]:
    """Each row's person's place, from 0 to 1, in a random order. Those who come first are held out."""
    people: Ids = np.arange(len(sample)) if sample.people is None else pd.factorize(sample.people)[0]
    order = np.random.default_rng(seed).permutation(people.max() + 1)
    return ((order.argsort() + 0.5) / len(order))[people]


def _divided(rows: Part, is_held_out: NDArray[np.bool_]) -> tuple[Part, Part]:
    if is_held_out.all() or not is_held_out.any():
        raise FairexpError(
            "Some rows must be held out and some left to train on. Check validation, or give more rows."
        )
    people = rows.sample.people
    if people is not None and len(both := np.intersect1d(people[is_held_out], people[~is_held_out])):
        raise FairexpError(
            f"validation puts {len(both):,} people on both sides. Keep each person's rows together."
        )
    return rows.take("training rows", ~is_held_out), rows.take("validation rows", is_held_out)
