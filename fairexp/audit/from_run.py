"""The subject of an audit of a run: its held-out rows, and its models along lam."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from fairexp.audit.from_table import attributes_of, screened, size_excess, table_of
from fairexp.audit.options import AuditOptions
from fairexp.audit.subject import (
    Attribute,
    Fold,
    Origin,
    Subject,
    TrainedModel,
    check_two_groups,
    cross_folds,
    with_given_scores,
)
from fairexp.errors import FairexpError, listing
from fairexp.groups import UNKNOWN, Groups, conditions_of
from fairexp.labels import Labels
from fairexp.metrics.status import OK
from fairexp.runs.folder import HeldOut, RunFolder
from fairexp.runs.record import RunInfo
from fairexp.storage import digest
from fairexp.tables.labelled import LabelledTable
from fairexp.tables.sources import table_fingerprint

# Where `fairexp predict` decides.
THRESHOLD = 0.5


def subject_of_run(path: Path, options: AuditOptions) -> Subject:
    """Decisions are audited on the test rows, and thresholds are fitted on the validation rows.

    A run with only one of the two is cross-fitted within it.
    """
    folders = runs_under(path)
    audited_folder, position = _audited(folders, options.lam)
    info, splits = audited_folder.info, audited_folder.held_out()
    if not splits:
        raise FairexpError(f"The run in {path} held out no rows. Train it again with data.test=0.2.")
    judged = "test" if "test" in splits else "val"
    table, cautions = _table_of(info, splits)
    places = _places(splits) if table is None else {split: held.rows for split, held in splits.items()}
    size = sum(map(len, places.values())) if table is None else len(table.features)

    labels, codes, scores = np.zeros(size, dtype=np.int64), np.full(size, UNKNOWN), np.full(size, np.nan)
    for split, held in splits.items():
        labels[places[split]], codes[places[split]] = held.labels, held.groups.codes
        scores[places[split]] = expit(held.logits[position].astype(float))
    if np.isnan(scores[np.concatenate(list(places.values()))]).any():
        raise FairexpError(
            f"The model at lam={info.lams[position]:g} gives no scores. Pick another with lam=."
        )
    attributes = [Attribute(tuple(info.data.sensitive), Groups(tuple(info.data.groups), codes))]
    features, left_out = pd.DataFrame(index=range(size)), dict[str, str]()
    if table is not None:
        labels = table.labels.codes
        attributes = [replace(attributes[0], groups=table.groups)]
        attributes += attributes_of(table) if table.sensitive.shape[1] > 1 else []
        features, left_out, found = screened(table.features, labels)
        cautions += found
    scored = np.sort(places[judged])
    check_two_groups(attributes, scored)

    curve = sorted(
        (model for folder in folders for model in _models(folder, judged)),
        key=lambda each: each.lam,
    )
    audited = next(model for model in curve if model.lam == info.lams[position])
    if diverged := sum(len(folder.info.lams) for folder in folders) - len(curve):
        cautions.append(
            f"Training diverged for {diverged} of the run's models. They give no scores, and are not shown."
        )
    if info.choice is not None and not info.choice.met:
        cautions.append(info.choice.message)
    if judged == "val":
        cautions.append(
            "This run has no test rows. Its validation rows helped to choose it, and may flatter it."
        )
    if audited.status != OK:
        cautions.append(f"Training marked the audited model as {audited.status}: {audited.note}.")
    folds = [Fold(np.sort(places["val"]), scored)] if len(splits) == 2 else cross_folds(scored, options.seed)
    return Subject(
        data=info.config["data"],
        fingerprint=digest([[folder.info.id for folder in folders], table is None]),
        origin=Origin("run", model=audited),
        target=info.data.target,
        labels=Labels(info.data.negative, info.data.positive, labels),
        attributes=attributes,
        scores=scores,
        threshold=THRESHOLD,
        threshold_folds=with_given_scores(folds, scores),
        features=features,
        model_folds=[Fold(np.flatnonzero(np.isnan(scores)), scored)],
        table=table,
        left_out=left_out,
        curve=curve,
        rate=conditions_of(audited_folder.record().results["criterion"].iloc[0])[0].rate,
        cautions=cautions,
    )


def runs_under(path: Path) -> list[RunFolder]:
    """One run, or the runs of a multirun over lam, which together make one curve."""
    below = [RunFolder(results.parent) for results in sorted(path.rglob("results.csv"))]
    if len(below) < 2:
        return [RunFolder.open(path)]
    lams = [lam for folder in below for lam in folder.info.lams]
    kinds = {
        (info.recipe, info.data.fingerprint, *results[["surrogate", "seed"]].iloc[0])
        for info, results in ((each.info, each.record().results) for each in below)
    }
    if len(kinds) > 1 or len(set(lams)) < len(lams):
        raise FairexpError(
            f"The runs below {path} do not make one curve: they differ in more than lam, or repeat a lam. "
            f"Name one of: {listing((folder.path for folder in below), 10)}."
        )
    return below


def _audited(folders: list[RunFolder], lam: float | None) -> tuple[RunFolder, int]:
    """With no lam: the model that met the run's tolerance, or else the least constrained one."""
    choice = folders[0].info.choice
    if lam is None and len(folders) == 1 and choice is not None and choice.met:
        lam = choice.lam
    lams = {each: folder for folder in folders for each in folder.info.lams}
    nearest = min(lams, key=lambda each: abs(each - (lam or 0)))
    if lam is not None and not np.isclose(nearest, lam, rtol=1e-5, atol=0):
        offered = ", ".join(f"{each:g}" for each in sorted(lams))
        raise FairexpError(f"This run has no model at lam={lam:g}. Choose from: {offered}.")
    return lams[nearest], lams[nearest].info.lams.index(nearest)


def _table_of(info: RunInfo, splits: dict[str, HeldOut]) -> tuple[LabelledTable | None, list[str]]:
    """The table that the run was trained on, if it can still be had; if not, why."""
    if info.data.kind != "table":
        return None, []
    try:
        data = info.config["data"]
        same = data["name"] == "toy" or table_fingerprint(data) == info.data.fingerprint
        table = table_of(data, info.config["seed"]) if same else None
    except (FairexpError, OSError):
        reason = "The run's table can no longer be read."
    else:
        if table is None or not all(_agree(table, held) for held in splits.values()):
            reason = "The run's table has changed since it was trained."
        elif not (reason := size_excess(table.features)):
            return table, []
    return None, [f"{reason} So this audit has only the parts that need no more than scores."]


def _agree(table: LabelledTable, held: HeldOut) -> bool:
    return (
        held.rows.max() < len(table.features)
        and np.array_equal(table.labels.codes[held.rows], held.labels)
        and np.array_equal(table.groups.take(held.rows).values(), held.groups.values())
    )


def _places(splits: dict[str, HeldOut]) -> dict[str, NDArray[np.int64]]:
    """With no table to index, the splits are laid end to end, each in the order of its rows."""
    places, start = {}, 0
    for split, held in splits.items():
        places[split] = start + held.rows.argsort(kind="stable").argsort()
        start += len(held.rows)
    return places


def _models(folder: RunFolder, split: str) -> Iterator[TrainedModel]:
    held, results = folder.held_out()[split], folder.record().results
    verdicts = results[results["split"] == split]
    in_order = held.rows.argsort(kind="stable")
    for lam, logits, status, note in zip(
        folder.info.lams, held.logits, verdicts["status"], verdicts["note"], strict=True
    ):
        if not np.isnan(logits).any():
            decisions = expit(logits[in_order].astype(float)) > THRESHOLD
            yield TrainedModel(lam, folder.path, folder.info.id, status, note, decisions)
