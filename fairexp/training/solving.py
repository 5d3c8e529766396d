"""Each solver's way from a data set to models with logits for every split."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairexp.data.base import FairDataModule
from fairexp.data.order import BatchPlan, scoring_batches
from fairexp.data.tabular import TabularData
from fairexp.errors import FairexpError
from fairexp.fairness.degeneracy import critical_lams
from fairexp.fairness.evaluation import Evaluator
from fairexp.fairness.loss import CellLoss
from fairexp.fairness.multipliers import Multipliers, direction_from
from fairexp.fairness.surrogates import REWEIGH, SURROGATES
from fairexp.learners.network.backbones.base import Backbone
from fairexp.learners.network.backbones.kernel import Kernel
from fairexp.learners.network.callbacks import LogStep
from fairexp.learners.network.module import FairModule
from fairexp.learners.network.processes import ProcessGroup
from fairexp.learners.network.sgd import Trained, Training, score, train
from fairexp.metrics.counts import cell_sizes
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.sample import Sample
from fairexp.runs.folder import RunFolder, Weights
from fairexp.runs.locks import claim
from fairexp.runs.record import Choice
from fairexp.solvers.grid import GRID_POINTS, grid_to_parity, ray_towards_parity
from fairexp.solvers.problem import Fit, LinearProblem
from fairexp.solvers.ray import Judge, on_training_rows
from fairexp.solvers.searchfair import search_fair
from fairexp.solvers.tolerance import Answer, judge_on, meet, promise
from fairexp.terminal import progress
from fairexp.training.parts import fresh_backbone
from fairexp.training.settings import Settings

BySplit = Mapping[str, Any]


@dataclass(frozen=True)
class Model:
    lam: float
    logits: BySplit
    weights: Weights
    converged: bool = True


@dataclass(frozen=True)
class Solved:
    """A model's multipliers are its lam times `direction`. `shared` holds the weights that no lam changes."""

    backbone: Backbone
    comparison: Comparison
    direction: Multipliers
    unconstrained: BySplit
    models: list[Model]
    shared: Weights = field(default_factory=dict)
    critical_lams: pd.Series | None = None
    choice: Choice | None = None


@dataclass(frozen=True)
class Job:
    settings: Settings
    data: FairDataModule
    fingerprint: str
    team: ProcessGroup
    waits: bool
    log_step: LogStep = lambda _: None

    def by_split(self, by_row: NDArray[Any]) -> BySplit:
        return {split: by_row[ids] for split, ids in self.data.rows.splits.items()}

    def baseline(self, reported: bool = False) -> Trained:
        """The unconstrained network, trained by whichever job needs it first."""
        training = Training(self.settings.baseline_path(self.fingerprint), "Unconstrained model")
        log_step = (lambda point: self.log_step({**point, "lam": 0.0})) if reported else lambda _: None
        if Trained(training.folder).exists:
            return train(self.settings, self.data, training, self.team, log_step)
        with claim(training.folder, self.waits):
            return train(self.settings, self.data, training, self.team, log_step)


def solve(job: Job) -> Solved:
    rows, settings = job.data.rows, job.settings
    # Settled first, so that a fault in the groups costs no training.
    comparison = Comparison.of(settings.criterion, Sample(*rows.of("train")), settings.min_group_rows)
    return _SOLVERS[settings.solver.name](job, comparison)


def _sgd(job: Job, comparison: Comparison) -> Solved:
    settings, (labels, groups) = job.settings, job.data.rows.of("train")
    assert settings.lams is not None
    is_reweighed = settings.surrogate == REWEIGH
    baseline = job.baseline(reported=0 in settings.lams and not is_reweighed)
    unconstrained = job.by_split(_finite(baseline.logits()))
    direction = direction_from(comparison, unconstrained["train"], labels, groups)
    models = []
    for lam in settings.lams:
        trained = baseline
        if lam or is_reweighed:
            training = Training(
                RunFolder(settings.run_path(job.fingerprint)).checkpoints / f"lam{lam!r}",
                REWEIGH if is_reweighed else f"{settings.surrogate} at lam={lam:g}",
                CellLoss.of(settings.surrogate, lam * direction, comparison, cell_sizes(labels, groups)),
                baseline if settings.init == "baseline" else None,
            )

            def log_step(point: Mapping[str, float], lam: float = lam) -> None:
                job.log_step({**point, "lam": lam})

            trained = train(settings, job.data, training, job.team, log_step)
        models.append(Model(lam, job.by_split(trained.logits()), trained.weights()))
    backbone = fresh_backbone(settings, job.data)
    solved = Solved(backbone, comparison.oriented_by(direction), direction, unconstrained, models)
    if isinstance(job.data, TabularData) and settings.backbone["name"] == "linear":
        evaluator = Evaluator(labels, groups, comparison, SURROGATES.get(settings.surrogate))
        critical = critical_lams(
            job.data.matrix("train"), job.data.encoder.feature_names, evaluator, direction
        )
        return replace(solved, critical_lams=critical)
    return solved


def _newton(job: Job, comparison: Comparison) -> Solved:
    backbone = fresh_backbone(job.settings, job.data)
    assert isinstance(job.data, TabularData)
    return _last_layer(
        job,
        comparison,
        backbone,
        {each: job.data.matrix(each) for each in job.data.rows.splits},
        job.settings.l2,
        job.data.encoder.feature_names,
    )


def _head(job: Job, comparison: Comparison) -> Solved:
    baseline = job.baseline(reported=True)
    module = FairModule(fresh_backbone(job.settings, job.data), keeps_features=True)
    module.load_weights(baseline.weights())
    # A baseline that solver=sgd trained has no features stored with it.
    features = baseline.arrays("features").get("")
    features = _embed(job, module) if features is None else features
    return _last_layer(
        job, comparison, module.backbone, job.by_split(_finite(features)), job.settings.solver.l2
    )


def _searchfair(job: Job, comparison: Comparison) -> Solved:
    settings, ids = job.settings, job.data.rows.splits["train"]
    kernel = fresh_backbone(settings, job.data)
    assert isinstance(kernel, Kernel)
    landmarks = np.random.default_rng(settings.seed).permutation(ids)[: len(ids) // 2][
        : settings.solver.landmarks
    ]
    kernel.place_landmarks(map(job.data.inputs, scoring_batches(landmarks, BatchPlan(256), None)))
    features = job.by_split(_embed(job, FairModule(kernel, keeps_features=True)))
    return _last_layer(job, comparison, kernel, features, settings.solver.l2)


_SOLVERS: dict[str, Callable[[Job, Comparison], Solved]] = {
    "sgd": _sgd,
    "newton": _newton,
    "head": _head,
    "searchfair": _searchfair,
}


def _embed(job: Job, module: FairModule) -> NDArray[np.float32]:
    job.data.plan = BatchPlan(job.settings.train.batch_size, workers=job.settings.compute.workers)
    return score(module, job.data, ProcessGroup(job.settings.compute.alone()), "Embedding")["features"]


def _finite(values: NDArray[Any]) -> NDArray[Any]:
    if not np.isfinite(values).all():
        raise FairexpError("Even the unconstrained model diverged. Lower train.lr, or set train.clip=1.")
    return values


def _last_layer(
    job: Job,
    comparison: Comparison,
    backbone: Backbone,
    features: BySplit,
    l2: float | None,
    names: Sequence[str] = (),
) -> Solved:
    """Solve the backbone's last layer exactly, on fixed features."""
    settings = job.settings
    problem = LinearProblem(features["train"], *job.data.rows.of("train"), comparison, settings.surrogate, l2)
    direction, choice = problem.direction, None
    with problem.threads():
        if settings.solver.name == "searchfair":
            fits = [search_fair(problem)]
        elif settings.surrogate == REWEIGH:
            fits = [problem.reweighed()]
        elif settings.target:
            answer = _answer(job, problem, features)
            fits, choice = [answer.fit], Choice(lam=answer.fit.lam, met=answer.met, message=answer.message)
            direction = answer.fit.multipliers / answer.fit.lam if answer.fit.lam else direction
        else:
            ray = ray_towards_parity(problem)
            lams = settings.lams or grid_to_parity(ray, settings.grid_points or GRID_POINTS)
            direction, fits = ray.direction, []
            with progress(f"{settings.surrogate}, seed {settings.seed}", len(lams)) as advance:
                for lam in lams:
                    fits.append(ray.at(lam))
                    advance(1)
    exact = {
        split: rows.astype(np.float64, copy=False) for split, rows in features.items() if split != "train"
    }

    def model(fit: Fit) -> Model:
        logits = {split: rows @ fit.theta[:-1] + fit.theta[-1] for split, rows in exact.items()}
        head = {"head.weight": fit.theta[None, :-1], "head.bias": fit.theta[-1:]}
        return Model(fit.lam, {"train": problem.design.logits(fit.theta)} | logits, head, fit.converged)

    body = {
        name: array for name, array in FairModule(backbone).weights().items() if not name.startswith("head.")
    }
    names = names or [f"feature {position} of the last layer" for position in range(problem.design.width - 1)]
    critical = critical_lams(problem.design.matrix, names, problem.evaluator, direction)
    unconstrained = model(problem.baseline).logits
    return Solved(
        backbone, problem.comparison, direction, unconstrained, list(map(model, fits)), body, critical, choice
    )


def _answer(job: Job, problem: LinearProblem, features: BySplit) -> Answer:
    """A network fits its training rows too well for them to judge it, so validation rows do."""
    rows, target, confidence = job.data.rows, job.settings.target, job.settings.confidence
    assert target is not None
    is_network = job.settings.trains_a_network
    if not (is_network or confidence):
        return meet(problem, target)
    if "val" not in rows.splits:
        raise FairexpError("This search needs validation rows. Set data.val above 0.")

    def judge(among: NDArray[np.bool_]) -> Judge:
        labels, groups = rows.of("val")
        return judge_on(features["val"][np.flatnonzero(among)], labels[among], groups.take(among))

    tuning = np.isin(rows.splits["val"], job.data.tuning_rows()) & is_network
    if confidence is None:
        return meet(problem, target, judge(np.ones_like(tuning)))
    return promise(
        problem, target, judge(tuning) if is_network else on_training_rows, judge(~tuning), confidence
    )
