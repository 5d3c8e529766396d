"""Score a job's models with the one evaluator, and write its run folder."""

import shutil
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from fairexp.arrays import Floats
from fairexp.baselines.scores import Scores
from fairexp.errors import warn
from fairexp.fairness.degeneracy import critical_lams, explain, first_to_fail
from fairexp.fairness.evaluation import Evaluation, Evaluator
from fairexp.fairness.names import BASELINES, PREDICTIONS, REWEIGH, THRESHOLDS
from fairexp.learners.base import Model, Part
from fairexp.learners.linear.learner import LinearLearner
from fairexp.learners.linear.model import LinearModel
from fairexp.learners.stored import stored_kind
from fairexp.metrics.counts import GroupCounts
from fairexp.metrics.decisions import MISTAKES
from fairexp.metrics.probable import ProbableCounts
from fairexp.metrics.ranking import area_under_roc
from fairexp.metrics.status import status_of
from fairexp.runs.folder import HeldOut, RunFolder
from fairexp.runs.provenance import versions
from fairexp.runs.record import (
    ATTACK_COLUMNS,
    RESULT_COLUMNS,
    Choice,
    CriticalLam,
    DataInfo,
    RunInfo,
    RunRecord,
)
from fairexp.search.problem import Candidate, Problem
from fairexp.storage import atomic, write_csv
from fairexp.training.solving import Job, Solved

Failure = tuple[str, float] | None


def save_run(job: Job, solved: Solved, folder: RunFolder, warnings: list[str], seconds: float) -> RunRecord:
    critical = _critical_lams(job, solved)
    failure = first_to_fail(critical)
    with solved.found.problem.learner.threads():
        results, rates, held_out = evaluate(job, solved, failure)
    write_csv(folder.group_rates, rates)
    with atomic(folder.inputs) as scratch:
        job.data.save_reader(scratch)
    models = _models(job, solved)
    type(models[0]).save(models, folder)
    folder.save_held_out(held_out)
    if critical is not None:
        write_csv(folder.path / "critical_lam.csv", critical.reset_index())
    info = _info(job, solved, models[0], failure)
    if isinstance(models[0], LinearModel):
        thetas = {f"lam={lam!r}": model.theta for lam, model in zip(info.lams, models, strict=True)}
        coefficients = pd.DataFrame(
            thetas, pd.Index([*job.data.encoder.feature_names, "(intercept)"], name="feature")
        )
        write_csv(folder.path / "coefficients.csv", coefficients.reset_index())
        info.boundaries = coefficients.T.to_numpy().tolist() if len(coefficients) == 3 else None
    info.warnings, info.seconds = warnings, round(seconds, 2)
    folder.finish(record := RunRecord(info, results))
    shutil.rmtree(folder.checkpoints, ignore_errors=True)
    return record


def evaluate(
    job: Job, solved: Solved, failure: Failure
) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, HeldOut]]:
    """The rows of results.csv and of group_rates.csv, and the held-out rows with their logits."""
    settings, found, splits, problem = job.settings, solved.found, solved.splits, solved.found.problem
    evaluators = {
        split: Evaluator(part.sample, problem.comparison, problem.surrogate) for split, part in splits.items()
    }
    before = {split: problem.counts(problem.baseline, part) for split, part in splits.items()}
    same = {
        "experiment": settings.name,
        "criterion": settings.criterion,
        "surrogate": settings.surrogate,
        "solver": settings.solver.name,
        "seed": settings.seed,
        "run": settings.run_id(job.fingerprint),
        "data": settings.data["name"],
        "backbone": settings.backbone["name"],
    }
    results, rates, last = [], [], list(splits)[-1]
    kept: dict[str, list[Floats]] = {split: [] for split in splits if split != "train"}
    for model in found.models:
        logits = {split: problem.logits(model, part) for split, part in splits.items()}
        seen = {
            split: evaluators[split](logits[split], found.direction_of(model), model.cutoff)
            for split in splits
        }
        status, note = status_of(
            seen["train"].nll,
            seen["train"].counts,
            before["train"],
            model.fit.converged,
            explain(model.lam, failure),
            problem.learner.can_diverge,
        )
        attacked = _under_attack(job, model, evaluators[last], splits[last])
        unmet = "the target is not met" if found.answer and not found.answer.met else ""
        for split, evaluation in seen.items():
            sample = splits[split].sample
            place = {"lam": np.nan if settings.surrogate == REWEIGH else model.lam, "split": split}
            verdict = {"status": status, "note": "; ".join(filter(None, [note, unmet, evaluation.undefined]))}
            ranking = {
                "auc": area_under_roc(logits[split], sample.labels, sample.weights),
                "threshold": expit(model.cutoff),
            }
            if isinstance(model.fit.model, Scores) and model.fit.model.decisions:
                ranking = dict.fromkeys([*ranking, "nll"], np.nan)
            results.append(
                same | place | evaluation.columns() | verdict | ranking | _when_asked(problem, evaluation)
            )
            kept.get(split, []).append(logits[split])
            if evaluation.counts is not None:
                rates += _group_rows(
                    place, before[split], evaluation.counts, attacked if split == last else None
                )
        if attacked is not None:
            gap = problem.comparison.gap(attacked)
            results[-1] |= dict(
                zip(ATTACK_COLUMNS, (attacked.accuracy, gap.value, gap.low, gap.high), strict=True)
            )
    for split, counts in before.items():
        if undefined := problem.comparison.why_undefined(counts):
            warn(f"The {split} rows have no gap, as {undefined}.")
    held_out = {
        split: HeldOut.of(splits[split].ids, splits[split].sample, np.array(each))
        for split, each in kept.items()
    }
    return (
        pd.DataFrame(results, columns=RESULT_COLUMNS + ATTACK_COLUMNS * bool(settings.attack)),
        pd.DataFrame(rates or None, columns=None if rates else ["lam"]),
        held_out,
    )


def _when_asked(problem: Problem, evaluation: Evaluation) -> dict[str, float]:
    counts, rule = evaluation.counts, problem.rule
    is_probable = isinstance(counts, ProbableCounts)
    return {
        "cost": rule.cost(counts) if counts and rule.costs != MISTAKES else np.nan,
        "gap_weighted": problem.comparison.gap(counts.weighted_estimate).value if is_probable else np.nan,  # type: ignore[union-attr]
    }


def _under_attack(job: Job, model: Candidate, evaluator: Evaluator, part: Part) -> GroupCounts | None:
    if not job.settings.attack:
        return None
    from fairexp.training.networks import logits_under_attack  # Lightning takes seconds to import

    logits = logits_under_attack(job, model.fit.model, part)
    return evaluator.counts(logits, model.cutoff) if np.isfinite(logits).all() else None


def _group_rows(
    place: dict[str, Any], before: GroupCounts, after: GroupCounts, attacked: GroupCounts | None
) -> list[dict[str, Any]]:
    columns = after.columns_by_group(before=before)
    if attacked is not None:
        columns["attacked_accuracy"] = attacked.columns_by_group()["accuracy"]
    return [place | dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _models(job: Job, solved: Solved) -> list[Any]:
    models = [each.fit.model for each in solved.found.models]
    if (
        isinstance(models[0], Scores)
        or job.settings.solver.name == "newton"
        or job.settings.backbone["name"] != "linear"
    ):
        return models
    # A logistic regression that torch trained needs no torch to predict.
    train = solved.splits["train"]
    means = train.sample.weighted(np.full(len(train.ids), 1 / len(train.ids))) @ job.data.encoded(train.ids)
    return [LinearModel.of_head(model.own(), means) for model in models]


def _critical_lams(job: Job, solved: Solved) -> pd.Series | None:
    """For a model that is linear in its features."""
    problem, train = solved.found.problem, solved.splits["train"]
    is_linear = job.settings.backbone["name"] == "linear"
    if job.settings.surrogate in BASELINES:
        return None
    if isinstance(problem.learner, LinearLearner):
        features = problem.learner.design.matrix
    elif is_linear:
        features = job.data.encoded(train.ids)
    else:
        return None
    places = range(features.shape[1])
    names = (
        job.data.encoder.feature_names
        if is_linear
        else [f"feature {each} of the last layer" for each in places]
    )
    return critical_lams(
        features,
        names,
        Evaluator(train.sample, problem.comparison, problem.surrogate),
        solved.found.direction,
    )


def _info(job: Job, solved: Solved, model: Model, failure: Failure) -> RunInfo:
    settings, rows, found = job.settings, job.data.rows, solved.found
    comparison, answer, learner = found.problem.comparison, found.answer, found.problem.learner
    return RunInfo(
        id=settings.run_id(job.fingerprint),
        experiment=settings.name,
        recipe=settings.recipe,
        config=settings.as_config(),
        data=DataInfo(
            kind=job.data.kind,
            fingerprint=job.fingerprint,
            width=job.data.width,
            rows={split: len(ids) for split, ids in rows.splits.items()},
            target=rows.target,
            negative=rows.labels.negative,
            positive=rows.labels.positive,
            sensitive=rows.sensitive,
            groups=list(rows.groups.names),
        ),
        model=stored_kind(model),
        lams=[each.lam for each in found.models],
        cutoffs=[each.cutoff for each in found.models],
        favourable=settings.rule.favourable,
        needs_group=settings.surrogate == THRESHOLDS
        or (settings.surrogate == PREDICTIONS and settings.surrogate_options["needs_group"]),
        l2=learner.l2 if isinstance(learner, LinearLearner) else None,
        favoured=comparison.favoured_name,
        unjudged=comparison.unjudged,
        direction=found.direction.tolist(),
        critical_lam=None if failure is None else CriticalLam(feature=failure[0], lam=failure[1]),
        choice=Choice(lam=answer.model.lam, met=answer.met, message=answer.message) if answer else None,
        versions=versions(),
    )
