"""The decisions in a table: a column of scores or of decisions, or else the audit's own reference model."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from fairexp.arrays import Floats
from fairexp.audit.cautions import recorded_warnings
from fairexp.audit.options import AuditOptions
from fairexp.audit.sources import direction
from fairexp.audit.sources.attributes import by_column, check_two_groups, intersections
from fairexp.audit.sources.audited import AuditedDecisions, Origin, Scorer
from fairexp.audit.sources.context import context_of
from fairexp.audit.sources.counted import repeated
from fairexp.audit.sources.folds import Fold, ThresholdFold, cross_folds, training_folds, with_given_scores
from fairexp.audit.sources.models import fit_reference
from fairexp.audit.sources.partitions import levels_in, periods_of, span_of, times_in
from fairexp.audit.sources.prepared import prepared_table
from fairexp.audit.sources.score_column import as_probabilities, direction_of, read_scores, threshold_for
from fairexp.errors import FairexpError, listing, setting, warn
from fairexp.metrics.groups import EVERYONE, Groups
from fairexp.metrics.sample import Sample
from fairexp.tables.cells import amounts_in, without_words
from fairexp.tables.encoding import TableEncoder
from fairexp.tables.labelled import LabelledTable
from fairexp.tables.reading import find_column
from fairexp.tables.row_roles import as_names
from fairexp.tables.screening import IS_A_LEAK, IS_THE_GROUP, screen
from fairexp.tables.sources import read_own_table, table_fingerprint, with_roles

MIN_ROWS = 50
# Every pair of columns is tested, and every column is repaired at eleven levels.
MAX_COLUMNS = 200
MAX_CELLS = 50_000_000
_NO_LABEL = dict.fromkeys(("target", "positive", "negative"))


def audit_file(options: AuditOptions) -> AuditedDecisions:
    data = options.data
    if data["name"] == "table":
        with recorded_warnings() as warned:
            frame = read_own_table(data)
        audited = audit_frame(frame, options)
        audited.cautions.extend(warned)
    else:
        table = prepared_table(data, options.seed).table
        audited = _audited(table, options, has_labels=True)
        audited = _divided(audited, table.features.join(table.sensitive), options)
    return replace(audited, fingerprint="" if data["name"] == "toy" else table_fingerprint(data))


def audit_frame(frame: pd.DataFrame, options: AuditOptions) -> AuditedDecisions:
    data, target = options.data, options.data.get("target")
    if not target and not options.score:
        raise FairexpError(
            f"Name the column of scores or decisions as {setting('score')}, or the true outcome as "
            f"{setting('data.target')}, or both. The columns are: {listing(frame.columns)}."
        )
    if data.get("count"):
        frame, data = repeated(frame, str(data["count"])), data | {"person": "none", "count": None}
    with recorded_warnings() as warned:
        table = with_roles(frame, data, needs_label=bool(target))
    audited = _divided(_audited(table, options, has_labels=bool(target)), frame, options)
    audited.cautions.extend(warned)
    if not (options.score and table.unlabelled_rows + table.other_label_rows):
        return audited
    # Often only those who were selected have an outcome, and leaving the others out would hide every refusal.
    high_is_wanted = bool(audited.wanted) != audited.is_reversed
    settled = options.model_copy(update={"high_score": "wanted" if high_is_wanted else "unwanted"})
    with recorded_warnings():
        whole = with_roles(
            frame, data | _NO_LABEL | {"drop": [*as_names(data.get("drop")), table.target]}, False
        )
        everyone = _divided(_audited(whole, settled, has_labels=False), frame, options)
    threshold = (
        direction.reversed_threshold(everyone.threshold) if audited.is_reversed else everyone.threshold
    )
    return _with_unlabelled(replace(audited, threshold=threshold), everyone, options)


def _with_unlabelled(
    audited: AuditedDecisions, everyone: AuditedDecisions, options: AuditOptions
) -> AuditedDecisions:
    known_for = direction.only_side_with_outcomes(
        audited.decisions == audited.wanted, everyone.decisions == everyone.wanted
    )
    if known_for is None:
        return replace(audited, with_unlabelled=everyone)
    if known_for == 0 and options.high_score is None:
        reason = "Outcomes are known only for those who seem to be refused"
        raise direction.in_doubt(str(audited.origin.column), reason)
    everyone.cautions.append(direction.ONE_SIDED)
    return replace(everyone, favourable=audited.favourable and everyone.favourable)


def _divided(audited: AuditedDecisions, frame: pd.DataFrame, options: AuditOptions) -> AuditedDecisions:
    rows = frame.loc[audited.features.index]
    times = times_in(rows, options.data)
    return replace(
        audited,
        levels=levels_in(rows, options.data),
        periods=periods_of(times, options.period),
        span=span_of(times),
    )


def _audited(table: LabelledTable, options: AuditOptions, has_labels: bool) -> AuditedDecisions:
    column = find_column(table.features, options.score) if options.score else None
    candidates = table.features.drop(columns=[column] if column else [])
    if excess := size_excess(candidates):
        raise FairexpError(
            f"{excess} Leave columns out with {setting('data.drop')}, or audit a sample of the rows."
        )
    cells = without_words(table.features[column]) if column else None
    rows = np.flatnonzero(cells.notna()) if cells is not None else np.arange(len(candidates))
    if len(rows) < (1 if column and options.data.get("count") else MIN_ROWS):
        kind = " and ".join((["a label"] if has_labels else []) + (["a score"] if column else []))
        raise FairexpError(f"An audit needs at least {MIN_ROWS} rows with {kind}, and there are {len(rows)}.")
    sample = shared_sample(table)
    attributes = by_column(table.sensitive, sample)
    check_two_groups(attributes, rows)
    features, left_out, cautions = screened(candidates, table)
    with recorded_warnings() as warned:
        crossings = intersections(table.sensitive, sample)
    folds, labels, scorers = training_folds(rows, options.seed, table.people), table.labels, list[Scorer]()
    favourable, is_reversed = options.favourable or context_of(options.data).favourable, False
    if cells is not None:
        scores, origin, named = read_scores(cells, options)
        labels = labels if has_labels else replace(named, codes=labels.codes)
        favourable, is_reversed = direction_of(scores, origin, named, table if has_labels else None, options)
        high_is_wanted = (favourable != "negative") != is_reversed
        threshold = threshold_for(scores[rows], sample.take(rows), options, high_is_wanted)
        if is_reversed:
            scores, threshold = -scores, direction.reversed_threshold(threshold)
        threshold_folds = partial(with_given_scores, cross_folds(rows, options.seed, table.people), scores)
    else:
        if favourable is None:
            direction.check_is_no_harm(table.target, labels.positive)
        with recorded_warnings() as wild:
            TableEncoder.fit_robustly(features, warn_of_wild=False).warn_of_wild_cells(features)
        cautions += wild
        scores, scorers = cross_fitted(features, sample, folds, options.seed)
        origin, threshold_folds = Origin("reference"), partial(_nested, features, sample, folds, options.seed)
        threshold = threshold_for(scores, sample, options, favourable != "negative")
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
        threshold=threshold,
        is_reversed=is_reversed,
        probabilities=as_probabilities(scores, rows, is_reversed),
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
    everyone = Groups((EVERYONE,), np.zeros_like(table.labels.codes))
    return Sample(table.labels.codes, everyone, table.weights, table.people)


def size_excess(features: pd.DataFrame) -> str:
    """Which limit a table is over, if any."""
    if features.shape[1] > MAX_COLUMNS:
        return f"The table has {features.shape[1]:,} columns, and the audit's limit is {MAX_COLUMNS}."
    if features.size > MAX_CELLS:
        return f"The table has {features.size:,} cells, and the audit's limit is {MAX_CELLS:,}."
    return ""


def screened(
    candidates: pd.DataFrame, table: LabelledTable
) -> tuple[pd.DataFrame, dict[str, str], list[str]]:
    """The columns that a model may see, the others with their reasons, and what the reader should be told."""
    with recorded_warnings() as warned:
        left_out = screen(table, among=candidates, stop_at_leak=False)
    # Ids and the like are listed at the foot of the page. They need no place above the findings.
    humdrum = [reason for reason in left_out.values() if not reason.startswith((IS_THE_GROUP, IS_A_LEAK))]
    routine = [message for message in warned if any(reason in message for reason in humdrum)]
    for message in routine:
        warn(message)
    cautions = [message for message in warned if message not in routine]
    features = candidates.drop(columns=list(left_out))
    # Dozens of models encode these columns, which is several times quicker from categories than from text.
    levels = [name for name, cells in features.items() if cells.dtype == "str" and amounts_in(cells) is None]
    return features.astype(dict.fromkeys(levels, "category")), left_out, cautions


def cross_fitted(
    features: pd.DataFrame, sample: Sample, folds: list[Fold], seed: int
) -> tuple[Floats, list[Scorer]]:
    """Score each row by a model that did not see it."""
    scores, scorers = np.full(len(sample), np.nan), []
    for fold in folds:
        model = fit_reference(features, sample, fold.fitted, seed)
        scores[fold.scored] = expit(model.logits(features.iloc[fold.scored]))
        scorers.append(Scorer(fold.scored, model))
    return scores, scorers


def _nested(features: pd.DataFrame, sample: Sample, folds: list[Fold], seed: int) -> list[ThresholdFold]:
    """The other folds' own scores would not do to fit thresholds on: their models saw this fold's labels."""
    inner = (training_folds(fold.fitted, seed, sample.people) for fold in folds)
    return [
        ThresholdFold(fold.fitted, fold.scored, cross_fitted(features, sample, own, seed)[0][fold.fitted])
        for fold, own in zip(folds, inner, strict=True)
    ]
