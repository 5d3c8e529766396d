"""Any scikit-learn classifier that takes sample weights. `logsig_diff` is a weighted NLL, so it can minimise that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse
from scipy.special import expit, logit
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from fairexp.arrays import Floats
from fairexp.errors import FairexpError
from fairexp.fairness.multipliers import Penalty
from fairexp.learners.base import Fit, Learner, Model, Part, Task
from fairexp.learners.estimator_files import estimator_from, load_estimator, save_estimator
from fairexp.storage import read_json, write_json

if TYPE_CHECKING:
    from fairexp.runs.folder import RunFolder

FOLDER, SUMS_FILE = "estimators", "sums.json"
SMALLEST_CHANCE = 1e-7  # a probability of 0 or 1 is no divergence, so it gets a finite logit
MAX_DENSE_CELLS = 2**29
# A forest often lands on the threshold itself. That then gives the unwanted decision, whichever is positive.
TIE_BREAK = 1e-9


@dataclass(frozen=True)
class WeightedModel(Model):
    """A weighted mean of classifiers' probabilities of the wanted label, whose `sign` is -1 if it is the negative."""

    kind = "sklearn"

    terms: Sequence[tuple[Any, float]]
    sign: int

    def logits(self, inputs: Any) -> Floats:
        return self.from_chances([_chances(estimator, inputs) for estimator, _ in self.terms])

    def from_chances(self, chances: Sequence[Floats]) -> Floats:
        mean = np.array([weight for _, weight in self.terms]) @ chances
        return self.sign * (logit(mean.clip(SMALLEST_CHANCE, 1 - SMALLEST_CHANCE)) - TIE_BREAK)

    @classmethod
    def save(cls, models: Sequence[Self], folder: "RunFolder") -> None:
        distinct = {id(estimator): estimator for model in models for estimator, _ in model.terms}
        names = {key: f"{number}.skops" for number, key in enumerate(distinct)}
        for key, name in names.items():
            save_estimator(distinct[key], folder.path / FOLDER / name)
        sums = [{names[id(estimator)]: weight for estimator, weight in model.terms} for model in models]
        write_json(folder.path / FOLDER / SUMS_FILE, {"sign": models[0].sign, "models": sums})

    @classmethod
    def load(cls, folder: "RunFolder", position: int) -> Self:
        stored = read_json(folder.path / FOLDER / SUMS_FILE)
        weights = stored["models"][position]
        return cls(
            [(load_estimator(folder.path / FOLDER / name), weights[name]) for name in weights], stored["sign"]
        )


class WeightedClassifier(Learner):
    """`estimator` is a classifier, or a mapping that names one by `_target_` beside its arguments."""

    can_diverge = False
    takes_any_surrogate = False

    def __init__(self, task: Task, estimator: Any = None) -> None:
        super().__init__(task)
        self.estimator = estimator_from(estimator) if isinstance(estimator, Mapping) else estimator
        self._weight_argument = weight_argument(self.estimator)
        unseeded = [key for key, value in self.estimator.get_params().items() if value is None]
        seeds = {key: task.seed for key in unseeded if key.rpartition("__")[2] == "random_state"}
        self.estimator = clone(self.estimator).set_params(**seeds)
        self._chances: dict[tuple[int, Part], tuple[Any, Floats]] = {}

    def fit(self, penalty: Penalty, near: Sequence[Fit] = ()) -> Fit:
        task, sample = self.task, self.task.train.sample
        labels, weights = sample.labels, penalty.row_weights(sample)
        if penalty.multipliers.any():
            if penalty.surrogate is None or penalty.surrogate.name != "logsig_diff":
                raise FairexpError(
                    "A scikit-learn classifier can minimise only logsig_diff, or be reweighed."
                )
            labels, weights = _relabelled(
                labels, weights, penalty.row_multipliers(sample, task.comparison), penalty.centre
            )
        if weights is not None and sample.weights is not None:
            weights = (
                weights * sample.weights.mean()
            )  # as given, for a whole number stands for that many rows
        answers = (labels == task.rule.wanted).astype(int)
        estimator = clone(self.estimator) if np.ptp(answers) else DummyClassifier()
        given = {self._weight_argument: weights} if weights is not None and np.ptp(answers) else {}
        estimator.fit(_as_accepted(estimator, self.inputs(task.train)), answers, **given)
        return Fit(WeightedModel([(estimator, 1.0)], 2 * task.rule.wanted - 1), penalty)

    def blend(self, first: Fit, second: Fit, share: float) -> WeightedModel:
        terms: dict[int, tuple[Any, float]] = {}
        for fit, part in ((first, 1 - share), (second, share)):
            for estimator, weight in fit.model.terms:
                terms[id(estimator)] = estimator, terms.get(id(estimator), (None, 0.0))[1] + part * weight
        return WeightedModel([term for term in terms.values() if term[1]], first.model.sign)

    def logits(self, fit: Fit, part: Part) -> Floats:
        for estimator, _ in fit.model.terms:
            if (id(estimator), part) not in self._chances:
                # The estimator is kept too, so that its id is not given to another.
                self._chances[id(estimator), part] = estimator, _chances(estimator, self.inputs(part))
        return fit.model.from_chances([self._chances[id(each), part][1] for each, _ in fit.model.terms])


def weight_argument(estimator: Any) -> str:
    """What `fit` calls the weights. A pipeline hands them to its last step."""
    if isinstance(estimator, Pipeline):
        return f"{estimator.steps[-1][0]}__{weight_argument(estimator[-1])}"
    if not (
        hasattr(estimator, "__sklearn_tags__")
        and not isinstance(estimator, type)
        and is_classifier(estimator)
    ):
        raise FairexpError(f"The estimator must be a scikit-learn classifier, not {estimator!r}.")
    if not has_fit_parameter(estimator, "sample_weight"):
        raise FairexpError(
            f"{type(estimator).__name__}.fit takes no sample_weight, which is how the constraint reaches it. "
            "Choose a classifier that does, such as RandomForestClassifier."
        )
    return "sample_weight"


def _relabelled(labels: Any, weights: Floats | None, c: Floats, centre: float) -> tuple[Any, Floats]:
    """Labels and weights that move the decision at this threshold as the penalty does.

    At even odds the weight is 1 + c (1 - 2y). Where it would be negative, the label is flipped instead.
    """
    threshold = expit(centre)
    cost_of_yes = (1.0 if weights is None else weights) * (threshold - labels) + c / 2
    return cost_of_yes < 0, np.abs(cost_of_yes) / np.where(cost_of_yes < 0, 1 - threshold, threshold)


def _as_accepted(estimator: Any, inputs: Any) -> Any:
    """Dense where that fits, as trees are several times faster on it and some classifiers take nothing else."""
    if not sparse.issparse(inputs):
        return inputs
    if inputs.shape[0] * inputs.shape[1] <= MAX_DENSE_CELLS:
        return inputs.toarray()
    if not get_tags(estimator).input_tags.sparse:
        raise FairexpError(
            f"{type(estimator).__name__} needs a dense table, and {inputs.shape[0]:,} rows of {inputs.shape[1]:,} "
            f"encoded columns are over the limit of {MAX_DENSE_CELLS:,} cells. Use trees, or fewer categories."
        )
    return sparse.csr_matrix(inputs)


def _chances(estimator: Any, inputs: Any) -> Floats:
    inputs = _as_accepted(estimator, inputs)
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(inputs) @ (estimator.classes_ == 1)
    if hasattr(estimator, "decision_function"):
        return expit(estimator.decision_function(inputs))
    return estimator.predict(inputs).astype(float)
