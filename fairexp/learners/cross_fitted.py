"""Cross-fitting, which lets training rows help to choose a model: each is scored by a learner that did not see it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairexp.arrays import Floats
from fairexp.fairness.multipliers import Penalty
from fairexp.learners.base import Fit, Learner, Part, Task
from fairexp.tables.splits import deal_folds

FOLDS = 3


class CrossFitted(Learner):
    """Its model is the mean of the folds' models, so their learners must be Blending.

    The selection rows are the training rows, scored out of fold, and then the `held` rows. A mean varies less
    than its parts, so each fold's scores are put on its scale. A cut-off or a calibration then holds for the mean.
    """

    def __init__(self, task: Task, held: Part, make: Callable[..., Any]) -> None:
        super().__init__(task)
        train = task.train
        self.held = held
        self._folds = deal_folds(len(train.ids), FOLDS, task.seed, train.sample.people)
        self._left_out = [train.take(train.name, self._folds == fold) for fold in range(FOLDS)]
        self._learners: list[Any] = []
        for fold in range(FOLDS):
            rest = train.take(train.name, self._folds != fold)
            self._learners.append(make(replace(task, train=rest, selection=rest), **self.settled))
            self.settled = self._learners[0].settled
        for trait in ("reads", "can_diverge", "takes_any_surrogate"):
            setattr(self, trait, getattr(self._learners[0], trait))
        # By a model's id. The model is kept too, so that its id is not given to another.
        self._parts: dict[int, tuple[Any, list[Fit]]] = {}

    def fit(self, penalty: Penalty, near: Sequence[Fit] = ()) -> Fit:
        return Fit(self._mean([each.fit(penalty) for each in self._learners]), penalty)

    def blend(self, first: Fit, second: Fit, share: float) -> Any:
        pairs = zip(
            self._learners, *(self._parts[id(each.model)][1] for each in (first, second)), strict=True
        )
        return self._mean(
            [Fit(learner.blend(one, other, share), first.penalty) for learner, one, other in pairs]
        )

    def logits(self, fit: Fit, part: Part) -> Floats:
        if part is self.task.selection:
            return np.concatenate([self.logits(fit, self.task.train), self.logits(fit, self.held)])
        if part is not self.task.train:
            return self._learners[0].logits(fit, part)
        logits = np.empty(len(part.ids))
        shipped = np.sort(self.logits(fit, self.held))
        for fold, own in enumerate(self._parts[id(fit.model)][1]):
            on_held_rows = np.sort(self._learners[0].logits(own, self.held))
            unseen = self._learners[fold].logits(own, self._left_out[fold])
            logits[self._folds == fold] = _matched(unseen, on_held_rows, shipped)
        return logits

    def _mean(self, fits: list[Fit]) -> Any:
        mean = fits[0]
        for count, fit in enumerate(fits[1:], start=2):
            mean = replace(mean, model=self._learners[0].blend(mean, fit, 1 / count))
        self._parts[id(mean.model)] = mean.model, fits
        return mean.model


def _matched(logits: Floats, own: Floats, shipped: Floats) -> Floats:
    """Quantile mapping. `own` and `shipped` are two models' sorted logits of the same rows."""
    firsts = np.flatnonzero(np.append(True, own[1:] > own[:-1]))
    means = np.add.reduceat(shipped, firsts) / np.diff(firsts, append=len(own))
    return logits + np.interp(logits, own[firsts], means - own[firsts])
