"""Boosted trees: LightGBM, with a surrogate in its objective.

Every model of a job shares the unconstrained model's early rounds, which learn the label. A penalty trains the
later rounds afresh. So a model is a weighted sum of a few sets of trees, and a blend of two costs nothing.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import lightgbm
import numpy as np
from scipy.special import logit

from fairexp.arrays import Floats
from fairexp.errors import FairexpError
from fairexp.fairness.multipliers import Penalty
from fairexp.fairness.row_loss import RowLoss
from fairexp.learners.base import Fit, Learner, Model, Part, Steering, Task
from fairexp.learners.boosted_options import lightgbm_parameters
from fairexp.storage import read_json, write_json, write_text

if TYPE_CHECKING:
    from fairexp.runs.folder import RunFolder

FOLDER, SUMS_FILE = "trees", "sums.json"
SHARED_ROUNDS = 0.5
MIN_CURVATURE_FOR_SLOPE = 0.1


@dataclass(frozen=True, eq=False)
class Trees:
    """Some consecutive rounds of a booster."""

    booster: lightgbm.Booster
    first: int = 0
    rounds: int = -1

    def predict(self, inputs: Any, **options: bool) -> Any:
        return self.booster.predict(inputs, self.first, self.rounds, raw_score=True, **options)


@dataclass(frozen=True)
class BoostedModel(Model):
    kind = "trees"
    reads = "native"

    terms: Mapping[Trees, float]

    def logits(self, inputs: Any) -> Floats:
        return np.sum([weight * trees.predict(inputs) for trees, weight in self.terms.items()], axis=0)

    def contributions(self, inputs: Any) -> tuple[Any, float]:
        """LightGBM's own, which are Shapley values."""
        parts: Any = sum(
            weight * trees.predict(inputs, pred_contrib=True) for trees, weight in self.terms.items()
        )
        return parts[:, :-1], float(parts[0, -1])

    @classmethod
    def save(cls, models: Sequence[Self], folder: "RunFolder") -> None:
        distinct = dict.fromkeys(trees for model in models for trees in model.terms)
        names = {trees: f"{number}.txt" for number, trees in enumerate(distinct)}
        for trees, name in names.items():
            write_text(folder.path / FOLDER / name, trees.booster.model_to_string(trees.rounds, trees.first))
        sums = [{names[trees]: weight for trees, weight in model.terms.items()} for model in models]
        write_json(folder.path / FOLDER / SUMS_FILE, sums)

    @classmethod
    def load(cls, folder: "RunFolder", position: int) -> Self:
        weights = read_json(folder.path / FOLDER / SUMS_FILE)[position]
        texts = {name: (folder.path / FOLDER / name).read_text(encoding="utf-8") for name in weights}
        return cls({Trees(lightgbm.Booster(model_str=texts[name])): weights[name] for name in weights})


class BoostedTrees(Learner):
    """`params` holds any other parameter of LightGBM's."""

    reads = "native"

    def __init__(
        self,
        task: Task,
        rounds: int = 100,
        leaves: int = 31,
        lr: float = 0.1,
        params: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(task)
        self.parameters = lightgbm_parameters(rounds, leaves, lr, task.seed, task.rule.wanted, params or {})
        self.rounds, self.shared_rounds = rounds, max(1, round(SHARED_ROUNDS * rounds))
        # The trees learn the wanted label, so that naming the other one positive changes no decision.
        self.sign = 2 * task.rule.wanted - 1
        self._scores: dict[tuple[Trees, Part], Floats] = {}
        try:
            self._train_unconstrained()
        except lightgbm.basic.LightGBMError as error:
            raise FairexpError(f"LightGBM refused these rows or parameters: {str(error).strip()}") from error

    def fit(self, penalty: Penalty, near: Sequence[Fit] = ()) -> Fit:
        if penalty.is_absent:
            return self._fit(self._plain_ending, penalty)
        return self._fit(self._ending(lambda _: penalty), penalty)

    def steer(self, steering: Steering) -> Fit:
        lag = 1 / self.parameters["learning_rate"]
        return self._fit(self._ending(lambda logits: steering(logits, lag)), steering.average)

    def blend(self, first: Fit, second: Fit, share: float) -> BoostedModel:
        terms: dict[Trees, float] = {}
        for fit, part in ((first, 1 - share), (second, share)):
            for trees, weight in fit.model.terms.items():
                terms[trees] = terms.get(trees, 0.0) + part * weight
        return BoostedModel({trees: weight for trees, weight in terms.items() if weight})

    def logits(self, fit: Fit, part: Part) -> Floats:
        for trees in fit.model.terms:
            if (trees, part) not in self._scores:
                self._scores[trees, part] = trees.predict(self.inputs(part))
        return np.sum(
            [weight * self._scores[trees, part] for trees, weight in fit.model.terms.items()], axis=0
        )

    def _fit(self, ending: Trees | None, penalty: Penalty) -> Fit:
        terms = {trees: float(self.sign) for trees in (self._opening, ending) if trees is not None}
        return Fit(BoostedModel(terms), penalty)

    def _train_unconstrained(self) -> None:
        task, sample = self.task, self.task.train.sample
        self._train = lightgbm.Dataset(
            task.inputs(task.train.ids),
            sample.labels == task.rule.wanted,
            weight=sample.relative_weights,
            categorical_feature=list(task.categories),
            params=self.parameters,
        )
        self._watched = {}
        if task.selection is not task.train:
            held = task.selection
            self._watched[held] = self._train.create_valid(
                task.inputs(held.ids), held.sample.labels, params=self.parameters
            )
        booster = self._booster("binary")
        stages = []
        for last in (self.shared_rounds, self.rounds):
            first = booster.current_iteration()
            for _ in range(last - first):
                booster.update()
            grown = booster.current_iteration() - first
            # LightGBM's own objective reports probabilities.
            scores = {part: logit(each.clip(1e-300, 1 - 1e-16)) for part, each in self._seen(booster).items()}
            stages.append((Trees(booster, first, grown) if grown else None, scores))
        (opening, early), (self._plain_ending, late) = stages
        assert opening is not None
        self._opening = opening
        for part, scores in early.items():
            self._scores[opening, part] = scores
            if self._plain_ending is not None:
                self._scores[self._plain_ending, part] = late[part] - scores
        booster.free_dataset()

    def _ending(self, next_penalty: Callable[[Floats], Penalty]) -> Trees:
        """The later rounds, each under the penalty that answers the selection rows' logits."""
        train, selection, sign = self.task.train, self.task.selection, self.sign
        booster, penalty = self._booster("none"), None
        for _ in range(max(1, self.rounds - self.shared_rounds)):
            own = self._seen(booster, with_training_rows=selection is train)[selection]
            wanted = next_penalty(sign * (self._scores[self._opening, selection] + own))
            if wanted is not penalty:
                penalty, loss = wanted, RowLoss.of(wanted, train.sample, self.task.comparison)

            def objective(scores: Floats, _: object, loss: RowLoss = loss) -> tuple[Floats, Floats]:
                at = loss.at(sign * (self._scores[self._opening, train] + scores))
                curvatures = at.nll_curvatures() + np.maximum(at.penalty_curvatures(), 0)
                # Where a row is pushed and nothing bends, a leaf's Newton step would know no bound.
                return sign * at.slopes, np.maximum(curvatures, MIN_CURVATURE_FOR_SLOPE * np.abs(at.slopes))

            booster.update(fobj=objective)
        trees = Trees(booster)
        self._scores |= {(trees, part): scores for part, scores in self._seen(booster).items()}
        booster.free_dataset()
        return trees

    def _booster(self, objective: str) -> lightgbm.Booster:
        booster = lightgbm.Booster(self.parameters | {"objective": objective}, self._train)
        for rows in self._watched.values():
            booster.add_valid(rows, "selection")
        return booster

    def _seen(self, booster: lightgbm.Booster, with_training_rows: bool = True) -> dict[Part, Floats]:
        """The scores that the booster keeps up as it grows. It shows them only to a metric."""
        seen = {}

        def keep(scores: Floats, rows: lightgbm.Dataset) -> list[Any]:
            seen[self.task.train if rows is self._train else self.task.selection] = scores.copy()
            return []

        booster.eval_valid(keep)
        if with_training_rows:
            booster.eval_train(keep)
        return seen
