"""The subject of an audit of a table: a column of scores, or else the audit's own reference model."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from fairexp.audit.classifiers import ReferenceModel
from fairexp.audit.options import AuditOptions
from fairexp.audit.subject import (
    Attribute,
    Fold,
    Origin,
    Subject,
    ThresholdFold,
    check_two_groups,
    cross_folds,
    recorded_warnings,
    with_given_scores,
)
from fairexp.errors import FairexpError, listing, warn
from fairexp.groups import encode_groups
from fairexp.tables.bundled import toy
from fairexp.tables.labelled import LabelledTable
from fairexp.tables.reading import find_column
from fairexp.tables.screening import screen_columns
from fairexp.tables.sources import load_table, table_fingerprint

MIN_ROWS = 50
MAX_ATTRIBUTES = 6
# Every pair of columns is tested, and every column is repaired at eleven levels.
MAX_COLUMNS = 200
MAX_CELLS = 50_000_000


def table_of(data: dict[str, Any], seed: int) -> LabelledTable:
    """The toy points come from the seed, and every other table from a file."""
    return toy(seed, data["outlier"]) if data["name"] == "toy" else load_table(data)


def subject_of_table(options: AuditOptions) -> Subject:
    table = table_of(options.data, options.seed)
    column = find_column(table.features, options.score) if options.score else None
    candidates = table.features.drop(columns=[column] if column else [])
    if excess := size_excess(candidates):
        raise FairexpError(f"{excess} Leave columns out with data.drop, or audit a sample of the rows.")
    attributes = attributes_of(table)
    rows = np.flatnonzero(table.features[column].notna()) if column else np.arange(len(candidates))
    if len(rows) < MIN_ROWS:
        kind = "a label and a score" if column else "a label"
        raise FairexpError(f"An audit needs at least {MIN_ROWS} rows with {kind}, and there are {len(rows)}.")
    check_two_groups(attributes, rows)
    features, left_out, cautions = screened(candidates, table.labels.codes)
    folds = cross_folds(rows, options.seed)
    if column:
        scores = scores_in(table.features[column])
        threshold_folds = with_given_scores(folds, scores)
    else:
        scores, threshold_folds = cross_fitted(features, table.labels.codes, folds, options.seed)
    if unscored := len(scores) - len(rows):
        cautions.append(f"{unscored:,} rows have no score, and are in no rate.")
    return Subject(
        data=options.data,
        fingerprint="" if options.data["name"] == "toy" else table_fingerprint(options.data),
        origin=Origin("column", column) if column else Origin("reference"),
        target=table.target,
        labels=table.labels,
        attributes=attributes,
        scores=scores,
        threshold=threshold_for(scores[rows], options.threshold),
        threshold_folds=threshold_folds,
        features=features,
        model_folds=folds,
        table=table,
        left_out=left_out,
        cautions=cautions,
    )


def size_excess(features: pd.DataFrame) -> str:
    """Which limit a table is over, if any."""
    if features.shape[1] > MAX_COLUMNS:
        return f"The table has {features.shape[1]:,} columns, and the audit's limit is {MAX_COLUMNS}."
    if features.size > MAX_CELLS:
        return f"The table has {features.size:,} cells, and the audit's limit is {MAX_CELLS:,}."
    return ""


def attributes_of(table: LabelledTable) -> list[Attribute]:
    if table.sensitive.shape[1] > MAX_ATTRIBUTES:
        raise FairexpError(f"One audit takes at most {MAX_ATTRIBUTES} sensitive columns.")
    attributes = []
    for name, column in table.sensitive.items():
        try:
            attributes.append(Attribute((str(name),), encode_groups(column)))
        except FairexpError as error:
            raise FairexpError(f"Column {name!r}: {error} For example, data.cut=30.") from error
    return attributes


def screened(
    candidates: pd.DataFrame, labels: NDArray[np.int64]
) -> tuple[pd.DataFrame, dict[str, str], list[str]]:
    """The columns that a model may see, the others with their reasons, and what the reader should be told."""
    with recorded_warnings() as warned:
        left_out = screen_columns(candidates, labels)
    # Columns that are left out are listed at the foot of the page. They need no place above the findings.
    routine = [message for message in warned if any(reason in message for reason in left_out.values())]
    for message in routine:
        warn(message)
    cautions = [message for message in warned if message not in routine]
    return candidates.drop(columns=list(left_out)), left_out, cautions


def scores_in(column: pd.Series) -> NDArray[np.float64]:
    if not is_numeric_dtype(column):
        raise FairexpError(
            f"Column {column.name!r} should hold scores, but holds {listing(column.dropna().unique(), 3)}. "
            "If these are decisions, write them as 0 and 1."
        )
    return column.to_numpy(dtype=float)


def threshold_for(scores: NDArray[np.float64], given: float | None) -> float:
    if given is None and not 0 <= scores.min() <= scores.max() <= 1:
        raise FairexpError(
            f"The scores run from {scores.min():g} to {scores.max():g}, so they are not probabilities. "
            "Say above which score a decision is positive, with threshold=."
        )
    return 0.5 if given is None else given


def cross_fitted(
    features: pd.DataFrame, labels: NDArray[np.int64], folds: list[Fold], seed: int
) -> tuple[NDArray[np.float64], list[ThresholdFold]]:
    """Score each row by a model that did not see it, and give each fold scores to fit its thresholds on.

    The other folds' own scores would not do for that: their models trained on this fold's labels. So each
    pair of folds is also scored by a model that saw neither.
    """
    scores = np.full(len(labels), np.nan)
    without = np.full((len(folds), len(labels)), np.nan)
    for fold in folds:
        model = ReferenceModel.fit(features, labels, fold.fitted, seed)
        scores[fold.scored] = model.scores(features.iloc[fold.scored])
    for (one, first), (other, second) in combinations(enumerate(folds), 2):
        model = ReferenceModel.fit(features, labels, np.intersect1d(first.fitted, second.fitted, True), seed)
        without[one, second.scored] = model.scores(features.iloc[second.scored])
        without[other, first.scored] = model.scores(features.iloc[first.scored])
    return scores, [
        ThresholdFold(fold.fitted, fold.scored, own[fold.fitted])
        for fold, own in zip(folds, without, strict=True)
    ]
