"""From a job's settings and data, through its learner, to the one search."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fairexp.configuration.targets import build, target_of
from fairexp.fairness.names import BASELINES
from fairexp.learners.base import Learner, Part, Task
from fairexp.learners.linear.learner import LinearLearner
from fairexp.metrics.gaps import Comparison
from fairexp.search.curve import GRID_POINTS
from fairexp.search.held_out import SELECTING_PART, parts_of
from fairexp.search.request import Found, Request, check_promise, search
from fairexp.training.baselines import run_baseline
from fairexp.training.parts import build_surrogate
from fairexp.training.settings import Settings

if TYPE_CHECKING:
    from fairexp.learners.network.processes import ProcessGroup

_ROWS = {"train": "training rows", "val": "validation rows", "test": "test rows"}


@dataclass(frozen=True)
class Job:
    """`data` is a FairDataModule or a PreparedTable. Only a job that needs torch has `processes`."""

    settings: Settings
    data: Any
    fingerprint: str
    processes: "ProcessGroup | None"
    waits: bool
    log_step: Callable[[Mapping[str, float]], None] = lambda _: None


@dataclass(frozen=True)
class Solved:
    found: Found
    splits: dict[str, Part]


def solve(job: Job) -> Solved:
    settings, rows = job.settings, job.data.rows
    splits = {split: Part(_ROWS[split], ids, rows.sample_of(split)) for split, ids in rows.splits.items()}
    # Settled first, so that a fault in the groups or in a promise's assumptions costs no training.
    comparison = Comparison.of(
        settings.criterion, splits["train"].sample, settings.min_group_rows, settings.rule.wanted
    )
    if settings.confidence:
        check_promise(rows.sample, rows.doubts)
    # Half of the validation rows have watched for a plateau, and so cannot certify.
    selecting = 0.5 if settings.watches_a_plateau else SELECTING_PART
    selection, certification = parts_of(
        splits["train"], splits.get("val"), settings.selects_apart, bool(settings.confidence), selecting
    )
    request = Request(
        build_surrogate(settings),
        settings.constraint,
        settings.lams,
        settings.grid_points or GRID_POINTS,
        halves=settings.solver.name == "searchfair",
        label_names=(rows.labels.negative, rows.labels.positive),
        title="" if settings.solver.name == "sgd" else f"{settings.surrogate}, seed {settings.seed}",
    )

    def task(inputs: Callable[[Any], Any], categories: Any = ()) -> Task:
        return Task(inputs, splits["train"], selection, comparison, settings.rule, settings.seed, categories)

    if settings.surrogate in BASELINES:
        return Solved(run_baseline(settings, rows, task(np.asarray), lambda: _learner(job, task)), splits)
    return Solved(search(_learner(job, task), request, certification), splits)


def _learner(job: Job, task: Callable[..., Task]) -> Learner:
    settings, data = job.settings, job.data
    if settings.needs_torch:
        from fairexp.training.networks import network_learner  # Lightning takes seconds to import

        return network_learner(job, task(data.inputs))
    if settings.solver.name == "newton":
        # The paper's tables keep their own ridge.
        return LinearLearner(task(data.encoded), settings.l2, tunes=data.screens_columns)
    is_native = target_of(Learner, "backbone", settings.backbone).reads == "native"  # type: ignore[type-abstract]
    given = task(data.native, data.encoder.native_categories) if is_native else task(data.encoded)
    return build(Learner, "backbone", settings.backbone, given)  # type: ignore[type-abstract]
