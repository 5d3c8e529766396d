"""Choose how many trees to grow, and how large, by early stopping on training rows that are held out in turn."""

from typing import Any

import numpy as np

from fairexp.learners.base import Task
from fairexp.learners.lightgbm_runtime import lightgbm
from fairexp.tables.splits import deal_folds

# Leaves, and whether splits are drawn at random (Geurts et al. 2006), which smooths the trees of a small table.
SHAPES = ((4, True), (12, True), (8, False), (31, False))
# With many rows, random splits take four times the rounds and seldom end with a lower loss.
SHAPES_FOR_MANY_ROWS = ((8, False), (31, False))
FEW_ROWS = 2000
MANY_ROWS = 10_000
FOLDS = 4
PATIENCE = 25
LEAST_ROUNDS = 60
MOST_ROUNDS = 1000  # a penalty has half of the rounds, and needs some thirty to act


def chosen_size(task: Task, inputs: Any, parameters: dict[str, Any]) -> tuple[int, int, bool]:
    """Rounds, leaves and `extra_trees`, for the lowest held-out NLL."""
    sample = task.train.sample
    people = len(sample) if sample.people is None else len(np.unique(sample.people))
    if people < 10 * FOLDS:
        return LEAST_ROUNDS, *SHAPES[0]
    folds = deal_folds(len(sample), FOLDS, task.seed, sample.people)
    held_in_turn = range(FOLDS if len(sample) < FEW_ROWS else 1)
    splits = [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in held_in_turn]
    rows = lightgbm.Dataset(
        inputs,
        sample.labels,
        weight=sample.relative_weights,
        categorical_feature=list(task.categories),
        params=parameters,
        free_raw_data=False,
    )
    tried = []
    for leaves, is_random in SHAPES if len(sample) < MANY_ROWS else SHAPES_FOR_MANY_ROWS:
        own = {"extra_trees": is_random} | parameters | {"num_leaves": leaves}
        own |= {"objective": "binary", "metric": "binary_logloss"}
        losses: Any = lightgbm.cv(own, rows, MOST_ROUNDS, splits, callbacks=[_stop_early])[
            "valid binary_logloss-mean"
        ]
        tried.append((losses[-1], len(losses), leaves, bool(own["extra_trees"])))
    return min(tried)[1:]


def _stop_early(state: Any) -> None:
    """LightGBM's own early stopping knows no least number of rounds."""
    history = vars(state.model).setdefault("losses", [])
    history.append(state.evaluation_result_list[0][2])
    if len(history) >= LEAST_ROUNDS:
        best = LEAST_ROUNDS - 1 + int(np.argmin(history[LEAST_ROUNDS - 1 :]))
        if len(history) - best > PATIENCE or len(history) == MOST_ROUNDS:
            raise lightgbm.callback.EarlyStopException(best, state.evaluation_result_list)
