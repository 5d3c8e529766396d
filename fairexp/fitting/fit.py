"""`fit`: from a data set and a Spec, through a learner, to the one search."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairexp.fairness.names import BASELINES
from fairexp.fitting.baselines import run_baseline
from fairexp.fitting.spec import Spec
from fairexp.learners.base import Part, Task
from fairexp.metrics.gaps import Comparison
from fairexp.search.held_out import parts_of
from fairexp.search.request import Found, Request, check_promise, search

_ROWS = {"train": "training rows", "val": "validation rows", "test": "test rows"}


@dataclass(frozen=True)
class Fitted:
    """The models that a search found, still beside their data. `judging` are the rows that its answer speaks of."""

    data: Any
    spec: Spec
    found: Found
    splits: dict[str, Part]
    judging: Part


def fit(data: Any, spec: Spec) -> Fitted:
    """`data` is a Dataset or, for pictures and text, a FairDataModule. Its context comes from `spec.holding_out`."""
    rows = data.rows
    splits = {split: Part(_ROWS[split], ids, rows.sample_of(split)) for split, ids in rows.splits.items()}
    # Settled first, so that a fault in the groups or in a promise's assumptions costs no training.
    comparison = Comparison.of(spec.criterion, splits["train"].sample, spec.min_group_rows, spec.rule.wanted)
    if spec.promises:
        check_promise(rows.sample, rows.doubts)
    selection, certification = parts_of(
        splits["train"], splits.get("val"), spec.selects_apart, spec.promises, spec.selecting_part
    )
    task = Task(np.asarray, splits["train"], selection, comparison, spec.rule, spec.seed)
    if spec.surrogate in BASELINES:
        found = run_baseline(spec, rows, task, lambda: _with_inputs(task, data, spec))
    else:
        names = rows.labels.negative, rows.labels.positive
        request = Request(
            spec.surrogate, spec.constraint, spec.lams, spec.points, spec.halves, names, spec.progress_title
        )
        found = search(spec.learner.make(_with_inputs(task, data, spec)), request, certification)
    return Fitted(data, spec, found, splits, certification or selection)


def _with_inputs(task: Task, data: Any, spec: Spec) -> Task:
    if spec.learner.reads == "batches":
        return replace(task, inputs=data.inputs)
    if spec.learner.reads == "native":
        task = replace(task, categories=data.encoder.native_categories)
    return replace(task, inputs=getattr(data, spec.learner.reads), label_values=data.label_values)
