"""A job whose `surrogate` is a baseline: other people's method, on this job's rows and with its learner."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from fairexp.baselines.predictions import read_predictions
from fairexp.configuration.targets import build
from fairexp.errors import FairexpError
from fairexp.fairness.names import BATCH_PENALTIES, PREDICTIONS, THRESHOLDS
from fairexp.learners.base import Learner, Part, Task
from fairexp.learners.linear.learner import LinearLearner
from fairexp.search.curve import at_lams
from fairexp.search.problem import Problem
from fairexp.search.request import Found
from fairexp.tables.rows import Rows
from fairexp.training.settings import Settings


def run_baseline(settings: Settings, rows: Rows, task: Task, make_learner: Callable[[], Learner]) -> Found:
    """`task` is for the one baseline that has no learner."""
    name, options, lams = settings.surrogate, settings.surrogate_options, settings.lams or []
    if name == PREDICTIONS:
        return read_predictions(Path(options["path"]), options["content"], rows, task)
    if rows.weights is not None or rows.membership is not None or not settings.rule.is_at_even_odds:
        raise FairexpError(f"{name} takes no weights, probable groups, threshold, costs or select.")
    learner = make_learner()
    if name in BATCH_PENALTIES:
        return Found(problem := Problem(learner, None), at_lams(problem, lams))
    from fairexp.baselines import with_fairlearn  # it imports scikit-learn

    ids = np.concatenate(list(rows.splits.values()))
    ground = with_fairlearn.Groundwork.of(learner, Part("rows", ids, rows.sample.take(ids)))
    if name == THRESHOLDS:
        return with_fairlearn.threshold_optimizer(ground, lams)

    def another(relabelled: Task) -> Learner:
        if isinstance(learner, LinearLearner):  # its ridge is chosen once, as it is for our own methods
            return LinearLearner(relabelled, learner.l2)
        return build(Learner, "backbone", settings.backbone, relabelled)  # type: ignore[type-abstract]

    return with_fairlearn.exponentiated_gradient(ground, another, lams, **options)
