"""Score a job's models with the one evaluator, and write its run folder."""

import shutil
from typing import Any

import numpy as np
import pandas as pd

from fairexp.data.tabular import TabularData
from fairexp.errors import warn
from fairexp.fairness.degeneracy import explain, first_to_fail
from fairexp.fairness.evaluation import Evaluator
from fairexp.fairness.surrogates import REWEIGH, SURROGATES
from fairexp.metrics.counts import GroupCounts
from fairexp.metrics.status import status_of
from fairexp.runs.folder import HeldOut, RunFolder
from fairexp.runs.provenance import versions
from fairexp.runs.record import RESULT_COLUMNS, CriticalLam, DataInfo, RunInfo, RunRecord
from fairexp.storage import atomic, write_csv
from fairexp.training.solving import Job, Solved


def evaluate(job: Job, solved: Solved) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of results.csv and of group_rates.csv."""
    settings, rows = job.settings, job.data.rows
    surrogate = SURROGATES.get(settings.surrogate)
    evaluators = {split: Evaluator(*rows.of(split), solved.comparison, surrogate) for split in rows.splits}
    before = {split: evaluator.counts(solved.unconstrained[split]) for split, evaluator in evaluators.items()}
    same = {
        "experiment": settings.name,
        "criterion": settings.criterion,
        "surrogate": settings.surrogate,
        "solver": settings.solver.name,
        "seed": settings.seed,
    }
    failure = first_to_fail(solved.critical_lams)
    results, rates = [], []
    for model in solved.models:
        seen = {
            split: evaluator(model.logits[split], solved.direction) for split, evaluator in evaluators.items()
        }
        cause = explain(model.lam, failure)
        status, note = status_of(
            seen["train"].nll, seen["train"].counts, before["train"], model.converged, cause
        )
        note = note or ("the target is not met" if solved.choice and not solved.choice.met else "")
        for split, evaluation in seen.items():
            place = {"lam": np.nan if settings.surrogate == REWEIGH else model.lam, "split": split}
            notes = "; ".join(filter(None, [note, evaluation.undefined]))
            results.append(same | place | evaluation.columns() | {"status": status, "note": notes})
            if evaluation.counts is not None:
                rates += _group_rows(place, before[split], evaluation.counts)
    for split, counts in before.items():
        if undefined := solved.comparison.why_undefined(counts):
            warn(f"The {split} rows have no gap, as {undefined}.")
    return pd.DataFrame(results)[RESULT_COLUMNS], pd.DataFrame(
        rates or None, columns=None if rates else ["lam"]
    )


def _group_rows(place: dict[str, Any], before: GroupCounts, after: GroupCounts) -> list[dict[str, Any]]:
    columns = after.columns_by_group(before=before)
    return [place | dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def save_run(job: Job, solved: Solved, folder: RunFolder, warnings: list[str], seconds: float) -> RunRecord:
    results, rates = evaluate(job, solved)
    write_csv(folder.group_rates, rates)
    folder.save_models(solved.shared, [model.weights for model in solved.models])
    with atomic(folder.inputs) as scratch:
        job.data.save_reader(scratch)
        solved.backbone.save_structure(scratch)
    rows = job.data.rows
    folder.save_held_out(
        {
            split: HeldOut(
                ids, *rows.of(split), np.array([each.logits[split] for each in solved.models], np.float32)
            )
            for split, ids in rows.splits.items()
            if split != "train"
        }
    )
    if solved.critical_lams is not None:
        write_csv(folder.path / "critical_lam.csv", solved.critical_lams.reset_index())
    coefficients = _coefficients(job, solved)
    if coefficients is not None:
        write_csv(folder.path / "coefficients.csv", coefficients.reset_index())
    info = _info(job, solved, coefficients).model_copy(
        update={"warnings": warnings, "seconds": round(seconds, 2)}
    )
    folder.finish(record := RunRecord(info, results))
    shutil.rmtree(folder.checkpoints, ignore_errors=True)
    return record


def _coefficients(job: Job, solved: Solved) -> pd.DataFrame | None:
    """A linear model's weights, with a column for each lam."""
    if not isinstance(job.data, TabularData) or job.settings.backbone["name"] != "linear":
        return None
    columns = {
        f"lam={model.lam!r}": np.append(model.weights["head.weight"], model.weights["head.bias"])
        for model in solved.models
    }
    return pd.DataFrame(columns, pd.Index([*job.data.encoder.feature_names, "(intercept)"], name="feature"))


def _info(job: Job, solved: Solved, coefficients: pd.DataFrame | None) -> RunInfo:
    settings, rows = job.settings, job.data.rows
    failure = first_to_fail(solved.critical_lams)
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
        lams=[model.lam for model in solved.models],
        favoured=solved.comparison.favoured_name,
        unjudged=solved.comparison.unjudged,
        direction=solved.direction.tolist(),
        critical_lam=None if failure is None else CriticalLam(feature=failure[0], lam=failure[1]),
        boundaries=coefficients.T.to_numpy().tolist()
        if coefficients is not None and len(coefficients) == 3
        else None,
        choice=solved.choice,
        versions=versions(),
    )
