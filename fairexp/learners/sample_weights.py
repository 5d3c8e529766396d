"""Hand sample weights to a scikit-learn classifier, however it is composed."""

from typing import Any

from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from fairexp.arrays import Floats
from fairexp.errors import FairexpError

_META_ENSEMBLES = (StackingClassifier, VotingClassifier)


def check_takes_weights(estimator: Any) -> None:
    if isinstance(estimator, Pipeline):
        check_takes_weights(estimator[-1])
    elif isinstance(estimator, type) or not (
        hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator)
    ):
        raise FairexpError(f"The estimator must be a scikit-learn classifier, not {estimator!r}.")
    elif isinstance(estimator, _META_ENSEMBLES):
        for member in (*dict(estimator.estimators).values(), getattr(estimator, "final_estimator", None)):
            if member is not None and member != "drop":
                check_takes_weights(member)
    elif not has_fit_parameter(estimator, "sample_weight"):
        raise FairexpError(
            f"{type(estimator).__name__}.fit takes no sample_weight, which is how the constraint reaches it. "
            "Choose a classifier that does, such as RandomForestClassifier."
        )


def fit_weighted(estimator: Any, inputs: Any, labels: Any, weights: Floats | None) -> Any:
    """Fit with sample weights for the classifiers but not the transformers, with or without metadata routing."""
    final_step = estimator
    prefix = ""
    while isinstance(final_step, Pipeline):
        prefix += f"{final_step.steps[-1][0]}__"
        final_step = final_step[-1]
    # Some classifiers refuse routing, so it is used only for pipelines inside a stacking or voting ensemble.
    is_routed = (
        weights is not None and isinstance(final_step, _META_ENSEMBLES) and holds_a_pipeline(final_step)
    )
    with config_context(enable_metadata_routing=is_routed):
        if is_routed:
            for part in _parts(estimator):
                if hasattr(part, "set_fit_request") and has_fit_parameter(part, "sample_weight"):
                    part.set_fit_request(sample_weight=is_classifier(part))
        keyword = "sample_weight" if is_routed else f"{prefix}sample_weight"
        fit_params = {} if weights is None else {keyword: weights}
        estimator.fit(inputs, labels, **fit_params)
    return estimator


def holds_a_pipeline(estimator: Any) -> bool:
    return any(isinstance(part, Pipeline) for part in _parts(estimator))


def _parts(estimator: Any) -> list[Any]:
    return [estimator, *estimator.get_params().values()]
