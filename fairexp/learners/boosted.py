"""Boosted trees: LightGBM, with a surrogate in its objective.

Every model of a job shares the unconstrained model's early rounds, which learn the label. A penalty trains the
later rounds afresh. So a model is a weighted sum of a few sets of trees, and a blend of two costs nothing.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import logit

from fairexp.arrays import Floats
from fairexp.configuration.trust import file_within
from fairexp.errors import FairexpError
from fairexp.fairness.multipliers import Penalty
from fairexp.fairness.row_loss import RowLoss
from fairexp.learners.base import Fit, Learner, Model, Part, Steering, Task
from fairexp.learners.boosted_options import lightgbm_parameters, main_names
from fairexp.learners.lightgbm_runtime import lightgbm, thread_limit
from fairexp.learners.tree_shap import Node, is_shallow, shapley_values
from fairexp.learners.tree_size import chosen_size
from fairexp.storage import read_json, write_json, write_text

if TYPE_CHECKING:
    from fairexp.runs.folder import RunFolder

FOLDER = "trees"
SUMS_FILE = "sums.json"
# Default rounds and leaves.
USUAL_SIZE = (100, 31)
CORRECTION_SIZE = (60, 8)
SHARED_ROUNDS = 0.5
MIN_CURVATURE_FOR_SLOPE = 0.1
MIN_ROWS_FOR_LOOK_UPS = 500  # for fewer, LightGBM gives Shapley values sooner


@dataclass(frozen=True, eq=False)
class Trees:
    """A range of consecutive boosting rounds of a LightGBM booster."""

    booster: lightgbm.Booster
    first: int = 0
    rounds: int = -1

    def predict(self, inputs: Any, **options: bool) -> Any:
        return self.booster.predict(
            inputs, self.first, self.rounds, raw_score=True, **options, **thread_limit()
        )

    def roots(self) -> list[Node]:
        return [
            tree["tree_structure"] for tree in self.booster.dump_model(self.rounds, self.first)["tree_info"]
        ]

    def text(self) -> str:
        return self.booster.model_to_string(self.rounds, self.first)


@dataclass(frozen=True)
class BoostedModel(Model):
    kind = "trees"
    reads = "native"

    terms: Mapping[Trees, float]

    def logits(self, inputs: Any) -> Floats:
        parts = (weight * trees.predict(inputs) for trees, weight in self.terms.items())
        return sum(parts, np.zeros(inputs.shape[0]))

    def contributions(self, inputs: Any) -> tuple[Any, float]:
        """Return the TreeSHAP values, as LightGBM defines them, and the base value."""
        if not self.terms:
            return np.zeros(inputs.shape), 0.0
        if any(trees.booster.params.get("linear_tree") for trees in self.terms):
            raise FairexpError(
                "Trees with linear leaves cannot give reasons: LightGBM has no Shapley values for them."
            )
        if isinstance(inputs, np.ndarray) and len(inputs) >= MIN_ROWS_FOR_LOOK_UPS:
            roots = self.weighted_roots()
            if all(is_shallow(root) for root, _ in roots):
                _, average = self.contributions(inputs[:1])
                return shapley_values(roots, inputs), average
        parts: Any = sum(
            weight * trees.predict(inputs, pred_contrib=True) for trees, weight in self.terms.items()
        )
        return parts[:, :-1], float(parts[0, -1])

    def weighted_roots(self) -> list[tuple[Node, float]]:
        return [(root, weight) for trees, weight in self.terms.items() for root in trees.roots()]

    @classmethod
    def save(cls, models: Sequence[Self], folder: "RunFolder") -> None:
        distinct = dict.fromkeys(trees for model in models for trees in model.terms)
        names = {trees: f"{number}.txt" for number, trees in enumerate(distinct)}
        for trees, name in names.items():
            write_text(folder.path / FOLDER / name, trees.text())
        sums = [{names[trees]: weight for trees, weight in model.terms.items()} for model in models]
        write_json(folder.path / FOLDER / SUMS_FILE, sums)

    @classmethod
    def load(cls, folder: "RunFolder", position: int) -> Self:
        weights = read_json(folder.path / FOLDER / SUMS_FILE)[position]
        return cls({_read(file_within(folder.path / FOLDER, name)): weights[name] for name in weights})


def _read(path: Path) -> Trees:
    # Given their sizes, LightGBM reads trees on several threads, where a fault ends the whole process.
    text = re.sub(r"(?m)^tree_sizes=.*\n", "", path.read_text(encoding="utf-8"))
    try:
        return Trees(lightgbm.Booster(model_str=text))
    except lightgbm.basic.LightGBMError as error:
        raise FairexpError(f"{path} is damaged: {str(error).strip()}") from error


class BoostedTrees(Learner):
    """Gradient boosting with LightGBM. `params` holds any other LightGBM parameters.

    If neither `rounds` nor `leaves` is given, both are tuned on the training rows. A correction of an
    existing model has no unconstrained trees: that model replaces the shared rounds, and every round is
    penalised.
    """

    reads = "native"
    takes_offsets = True
    takes_directions = True

    def __init__(
        self,
        task: Task,
        rounds: int | None = None,
        leaves: int | None = None,
        lr: float = 0.1,
        params: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(task)
        is_correction = task.train.sample.offsets is not None
        params = params or {}
        default_rounds, default_leaves = CORRECTION_SIZE if is_correction else USUAL_SIZE
        tunes_size = rounds is None and leaves is None and not is_correction
        rounds = default_rounds if rounds is None else rounds
        leaves = default_leaves if leaves is None else leaves
        self.parameters = lightgbm_parameters(
            rounds, leaves, lr, task.seed, params, task.columns, task.directions
        )
        self._scores: dict[tuple[Trees, Part], Floats] = {}
        self._shared_trees: Trees | None = None
        self._plain_later_trees: Trees | None = None
        try:
            inputs = task.inputs(task.train.ids)
            if tunes_size:
                rounds, leaves, extra_trees = chosen_size(task, inputs, self.parameters)
                params = main_names(params) | {"extra_trees": extra_trees}
                self.settled = {"rounds": rounds, "leaves": leaves, "params": params}
                self.parameters = lightgbm_parameters(
                    rounds, leaves, lr, task.seed, params, task.columns, task.directions
                )
            self.rounds = rounds
            self.shared_rounds = 0 if is_correction else max(1, round(SHARED_ROUNDS * self.rounds))
            self._bin(inputs)
            if not is_correction:
                self._train_unconstrained()
        except lightgbm.basic.LightGBMError as error:
            raise FairexpError(f"LightGBM refused these rows or parameters: {str(error).strip()}") from error

    def fit(self, penalty: Penalty, near: Sequence[Fit] = ()) -> Fit:
        if penalty.is_absent:
            return self._fit(self._plain_later_trees, penalty)
        return self._fit(self._train_later_rounds(lambda _: penalty), penalty)

    def steer(self, steering: Steering) -> Fit:
        lag = 1 / self.parameters["learning_rate"]
        return self._fit(self._train_later_rounds(lambda logits: steering(logits, lag)), steering.average)

    def blend(self, first: Fit, second: Fit, share: float) -> BoostedModel:
        terms: dict[Trees, float] = {}
        for fit, model_share in ((first, 1 - share), (second, share)):
            for trees, weight in fit.model.terms.items():
                terms[trees] = terms.get(trees, 0.0) + model_share * weight
        return BoostedModel({trees: weight for trees, weight in terms.items() if weight})

    def logits(self, fit: Fit, part: Part) -> Floats:
        for trees in fit.model.terms:
            if (trees, part) not in self._scores:
                self._scores[trees, part] = trees.predict(self.inputs(part))
        start = np.zeros(len(part.ids)) if part.sample.offsets is None else part.sample.offsets
        return sum((weight * self._scores[trees, part] for trees, weight in fit.model.terms.items()), start)

    def _fit(self, later_trees: Trees | None, penalty: Penalty) -> Fit:
        terms = {trees: 1.0 for trees in (self._shared_trees, later_trees) if trees is not None}
        return Fit(BoostedModel(terms), penalty)

    def _bin(self, inputs: Any) -> None:
        task = self.task
        sample = self.task.train.sample
        self._train = lightgbm.Dataset(
            inputs,
            sample.labels,
            weight=sample.relative_weights,
            categorical_feature=list(task.categories),
            params=self.parameters,
        )
        self._validation_sets = {}
        if task.selection is not task.train:
            validation = task.selection
            self._validation_sets[validation] = self._train.create_valid(
                task.inputs(validation.ids), validation.sample.labels, params=self.parameters
            )
        self._train.construct()

    def _train_unconstrained(self) -> None:
        booster = self._booster("binary")
        stages = []
        for last in (self.shared_rounds, self.rounds):
            first = booster.current_iteration()
            for _ in range(last - first):
                booster.update()
            grown = booster.current_iteration() - first
            # LightGBM's own objective reports probabilities.
            scores = {
                part: logit(probabilities.clip(1e-300, 1 - 1e-16))
                for part, probabilities in self._current_scores(booster).items()
            }
            stages.append((Trees(booster, first, grown) if grown else None, scores))
        (shared_trees, shared_scores), (self._plain_later_trees, final_scores) = stages
        assert shared_trees is not None
        self._shared_trees = shared_trees
        for part, scores in shared_scores.items():
            self._scores[shared_trees, part] = scores
            if self._plain_later_trees is not None:
                self._scores[self._plain_later_trees, part] = final_scores[part] - scores
        booster.free_dataset()

    def _train_later_rounds(self, next_penalty: Callable[[Floats], Penalty]) -> Trees:
        """Train the rounds after the shared ones. `next_penalty` maps the selection logits to each round's penalty."""
        train = self.task.train
        selection = self.task.selection
        if not any(map(self._train.feature_num_bin, range(self._train.num_feature()))):
            raise FairexpError(
                f"Trees can split on no column of these {len(train.ids):,} training rows: each is constant, or "
                "leaves fewer than LightGBM's min_data_in_leaf on one side. Use a linear model, or lower that."
            )
        booster = self._booster("none")
        penalty = None
        shared_logits = {
            part: self.logits(self._fit(None, Penalty(np.zeros(1))), part) for part in (train, selection)
        }
        for _ in range(max(1, self.rounds - self.shared_rounds)):
            later_scores = self._current_scores(booster, with_training_rows=selection is train)[selection]
            new_penalty = next_penalty(shared_logits[selection] + later_scores)
            if new_penalty is not penalty:
                penalty = new_penalty
                loss = RowLoss.of(new_penalty, train.sample, self.task.comparison)

            def objective(scores: Floats, _: object, loss: RowLoss = loss) -> tuple[Floats, Floats]:
                row_losses = loss.at(shared_logits[train] + scores)
                curvatures = row_losses.nll_curvatures() + np.maximum(row_losses.penalty_curvatures(), 0)
                # Without a floor on the curvature, a leaf's Newton step could be arbitrarily large.
                return row_losses.slopes, np.maximum(
                    curvatures, MIN_CURVATURE_FOR_SLOPE * np.abs(row_losses.slopes)
                )

            booster.update(fobj=objective)
        trees = Trees(booster)
        self._scores |= {(trees, part): scores for part, scores in self._current_scores(booster).items()}
        booster.free_dataset()
        return trees

    def _booster(self, objective: str) -> lightgbm.Booster:
        booster = lightgbm.Booster(self.parameters | {"objective": objective}, self._train)
        for rows in self._validation_sets.values():
            booster.add_valid(rows, "selection")
        return booster

    def _current_scores(
        self, booster: lightgbm.Booster, with_training_rows: bool = True
    ) -> dict[Part, Floats]:
        """Return the scores that the booster maintains during training. LightGBM exposes them only to a metric."""
        scores_by_part = {}

        def keep(scores: Floats, rows: lightgbm.Dataset) -> list[Any]:
            scores_by_part[self.task.train if rows is self._train else self.task.selection] = scores.copy()
            return []

        booster.eval_valid(keep)
        if with_training_rows:
            booster.eval_train(keep)
        return scores_by_part
