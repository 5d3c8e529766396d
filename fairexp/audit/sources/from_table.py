"""The decisions in a table: a column of scores or of decisions, or else the audit's own reference model."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from fairexp.arrays import Floats
from fairexp.audit.cautions import recorded_warnings
from fairexp.audit.options import AuditOptions
from fairexp.audit.sources.attributes import by_column, check_two_groups, intersections
from fairexp.audit.sources.audited import AuditedDecisions, Origin, Scorer
from fairexp.audit.sources.context import context_of
from fairexp.audit.sources.folds import Fold, ThresholdFold, cross_folds, training_folds, with_given_scores
from fairexp.audit.sources.models import fit_reference
from fairexp.audit.sources.prepared import prepared_table
from fairexp.errors import FairexpError, listing, warn
from fairexp.metrics.decisions import cutoff_for_share
from fairexp.metrics.groups import Groups
from fairexp.metrics.sample import Sample
from fairexp.tables.cells import amounts_in, without_words
from fairexp.tables.encoding import TableEncoder
from fairexp.tables.labelled import LabelledTable
from fairexp.tables.labels import Labels, encode_labels, label_key
from fairexp.tables.reading import find_column
from fairexp.tables.screening import screen
from fairexp.tables.sources import read_own_table, table_fingerprint, with_roles

MIN_ROWS = 50
NO_LABEL = "(no label)"
# Every pair of columns is tested, and every column is repaired at eleven levels.
MAX_COLUMNS = 200
MAX_CELLS = 50_000_000


def audit_file(options: AuditOptions) -> AuditedDecisions:
    data = options.data
    if data["name"] == "table":
        with recorded_warnings() as warned:
            frame = read_own_table(data)
        audited = audit_frame(frame, options)
        audited.cautions.extend(warned)
    else:
        audited = _audited(prepared_table(data, options.seed).table, options, has_labels=True)
    return replace(audited, fingerprint="" if data["name"] == "toy" else table_fingerprint(data))


def audit_frame(frame: pd.DataFrame, options: AuditOptions) -> AuditedDecisions:
    data, target = options.data, options.data.get("target")
    if not target and not options.score:
        raise FairexpError(
            "Name the column of scores or decisions as score, or the true outcome as data.target, or both. "
            f"The columns are: {listing(frame.columns)}."
        )
    with recorded_warnings() as warned:
        table = with_roles(frame, data) if target else _without_labels(frame, data)
    audited = _audited(table, options, has_labels=bool(target))
    audited.cautions.extend(warned)
    if not (options.score and table.unlabelled_rows):
        return audited
    # Often only those who were selected have an outcome, and leaving the others out would hide every refusal.
    with recorded_warnings():
        whole = _without_labels(frame.drop(columns=table.target), data)
        whole = replace(whole, features=whole.features[[str(audited.origin.column)]])
        everyone = _audited(whole, options, has_labels=False)
    return replace(audited, threshold=everyone.threshold, with_unlabelled=everyone)


def _without_labels(frame: pd.DataFrame, data: dict[str, Any]) -> LabelledTable:
    """Every row, under a label that stands for none."""
    by_column = isinstance(data.get("missing"), dict)
    roles = {"target": NO_LABEL, "positive": None, "negative": None} | (
        {"missing": None} if by_column else {}
    )
    table = with_roles(frame.assign(**{NO_LABEL: np.arange(len(frame)) % 2}), data | roles)
    return replace(table, labels=replace(table.labels, codes=0 * table.labels.codes))


def _audited(table: LabelledTable, options: AuditOptions, has_labels: bool) -> AuditedDecisions:
    column = find_column(table.features, options.score) if options.score else None
    candidates = table.features.drop(columns=[column] if column else [])
    if excess := size_excess(candidates):
        raise FairexpError(f"{excess} Leave columns out with data.drop, or audit a sample of the rows.")
    cells = without_words(table.features[column]) if column else None
    rows = np.flatnonzero(cells.notna()) if cells is not None else np.arange(len(candidates))
    if len(rows) < MIN_ROWS:
        kind = " and ".join((["a label"] if has_labels else []) + (["a score"] if column else []))
        raise FairexpError(f"An audit needs at least {MIN_ROWS} rows with {kind}, and there are {len(rows)}.")
    sample = shared_sample(table)
    attributes = by_column(table.sensitive, sample)
    check_two_groups(attributes, rows)
    features, left_out, cautions = screened(candidates, table, has_labels)
    with recorded_warnings() as warned:
        crossings = intersections(table.sensitive, sample)
    folds, labels, scorers = training_folds(rows, options.seed, table.people), table.labels, list[Scorer]()
    if cells is not None:
        scores, origin, named = _column(cells, options)
        labels = labels if has_labels else replace(named, codes=labels.codes)
        threshold_folds = partial(with_given_scores, cross_folds(rows, options.seed, table.people), scores)
    else:
        with recorded_warnings() as wild:
            TableEncoder.fit_robustly(features, warn_of_wild=False).warn_of_wild_cells(features)
        cautions += wild
        scores, scorers = cross_fitted(features, sample, folds, options.seed)
        origin, threshold_folds = Origin("reference"), partial(_nested, features, sample, folds, options.seed)
    if unscored := len(scores) - len(rows):
        cautions.append(f"{unscored:,} rows have no score, and are in no rate.")
    favourable = options.favourable or context_of(options.data).favourable
    return AuditedDecisions(
        data=options.data,
        fingerprint="",
        origin=origin,
        target=table.target if has_labels else None,
        labels=labels,
        attributes=attributes,
        crossings=crossings,
        scores=scores,
        scored=rows,
        threshold=threshold_for(scores[rows], sample.take(rows), options, favourable),
        favourable=favourable,
        features=features,
        model_folds=folds,
        deal_threshold_folds=threshold_folds,
        scorers=scorers,
        table=table,
        left_out=left_out,
        cautions=cautions + warned,
    )


def shared_sample(table: LabelledTable) -> Sample:
    """Each attribute puts its own groups in. All the columns together could be more groups than the limit."""
    if table.membership is not None:
        return table.sample
    everyone = Groups(("everyone",), np.zeros_like(table.labels.codes))
    return Sample(table.labels.codes, everyone, table.weights, table.people)


def size_excess(features: pd.DataFrame) -> str:
    """Which limit a table is over, if any."""
    if features.shape[1] > MAX_COLUMNS:
        return f"The table has {features.shape[1]:,} columns, and the audit's limit is {MAX_COLUMNS}."
    if features.size > MAX_CELLS:
        return f"The table has {features.size:,} cells, and the audit's limit is {MAX_CELLS:,}."
    return ""


def screened(
    candidates: pd.DataFrame, table: LabelledTable, has_labels: bool = True
) -> tuple[pd.DataFrame, dict[str, str], list[str]]:
    """The columns that a model may see, the others with their reasons, and what the reader should be told."""
    with recorded_warnings() as warned:
        left_out = screen(table, among=candidates, stop_at_leak=False)
    # Columns that are left out are listed at the foot of the page. They need no place above the findings.
    routine = [message for message in warned if any(reason in message for reason in left_out.values())]
    for message in routine:
        warn(message)
    cautions = [message for message in warned if message not in routine and has_labels]
    features = candidates.drop(columns=list(left_out))
    # Dozens of models encode these columns, which is several times quicker from categories than from text.
    levels = [name for name, cells in features.items() if cells.dtype == "str" and amounts_in(cells) is None]
    return features.astype(dict.fromkeys(levels, "category")), left_out, cautions


def _column(cells: pd.Series, options: AuditOptions) -> tuple[Floats, Origin, Labels]:
    """A column's scores, and the names of its two decisions. Two words, or 0 and 1, are decisions."""
    name, values = str(cells.name), cells.dropna().unique()
    if is_numeric_dtype(cells):
        are_decisions = set(values) <= {0, 1}
        words = ("0", "1") if are_decisions else (f"low {name}", f"high {name}")
        origin = Origin("decisions" if are_decisions else "scores", name)
        return cells.to_numpy(dtype=float), origin, Labels(*words, np.empty(0, dtype=np.int64))
    keys = set(map(label_key, values))
    if len(keys) != 2:
        raise FairexpError(
            f"Column {name!r} should hold scores, or two kinds of decision, but holds {listing(values, 3)}."
        )
    offered = [each for each in (options.positive_name, options.data.get("positive")) if each is not None]
    positive = next((each for each in offered if label_key(each) in keys), None)
    decisions = encode_labels(cells.dropna(), positive, option="positive_name")
    scores = np.full(len(cells), np.nan)
    scores[cells.notna()] = decisions.codes
    return scores, Origin("decisions", name), decisions


def threshold_for(scores: Floats, sample: Sample, options: AuditOptions, favourable: str | None) -> float:
    if options.select is not None:
        positive = 1 - options.select if favourable == "negative" else options.select
        return cutoff_for_share(scores, positive, sample.weights)
    if options.threshold is None and not 0 <= scores.min() <= scores.max() <= 1:
        raise FairexpError(
            f"The scores run from {scores.min():g} to {scores.max():g}, so they are not probabilities. Say "
            "above which score a decision is positive with threshold=, or what share is selected with select=."
        )
    return 0.5 if options.threshold is None else options.threshold


def cross_fitted(
    features: pd.DataFrame, sample: Sample, folds: list[Fold], seed: int
) -> tuple[Floats, list[Scorer]]:
    """Score each row by a model that did not see it."""
    scores, scorers = np.full(len(sample), np.nan), []
    for fold in folds:
        model = fit_reference(features, sample, fold.fitted, seed)
        scores[fold.scored] = model.scores(features.iloc[fold.scored])
        scorers.append(Scorer(fold.scored, model))
    return scores, scorers


def _nested(features: pd.DataFrame, sample: Sample, folds: list[Fold], seed: int) -> list[ThresholdFold]:
    """The other folds' own scores would not do to fit thresholds on: their models saw this fold's labels."""
    inner = (training_folds(fold.fitted, seed, sample.people) for fold in folds)
    return [
        ThresholdFold(fold.fitted, fold.scored, cross_fitted(features, sample, own, seed)[0][fold.fitted])
        for fold, own in zip(folds, inner, strict=True)
    ]
