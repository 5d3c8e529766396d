"""`group_metrics`: every group's rates, with intervals, for anyone's decisions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairexp.errors import FairexpError, listing
from fairexp.library.arguments import check_given_rows, sample_of
from fairexp.metrics.groups import as_text, encode_groups
from fairexp.metrics.ranking import area_under_roc
from fairexp.metrics.sample import Sample
from fairexp.tables.labels import encode_labels

MIN_ROWS_TO_JUDGE = 30
_FIRST = ["attribute", "group", "n", "selection_rate", "tpr", "fpr", "ppv"]


def group_metrics(
    y_true: Any,
    y_pred: Any,
    sensitive_features: Any = None,
    sample_weight: Any = None,
    *,
    person: Any = None,
    membership: Any = None,
    y_score: Any = None,
    pos_label: object = None,
    confidence: float = 0.95,
) -> pd.DataFrame:
    """One row for each group of each sensitive column and, if there are several, for each intersection.

    Args:
        y_true: Two labels. Unless they are 0 and 1 or the like, `pos_label` names the positive one.
        y_pred: Decisions, spelt as the labels are.
        sensitive_features: One column of groups, or several. None, NaN and blank text are unknown.
        sample_weight: Each row's weight, such as a survey's.
        person: Who each row is about, if people repeat. Intervals then count people.
        membership: In place of `sensitive_features`, each group's probability, one column each.
        y_score: Scores, for each group's `auc`.
        pos_label: The positive label.
        confidence: That of each interval.

    Returns:
        The columns of an audit's groups.csv: `attribute`, `group`, `n`, then `selection_rate`, `tpr`, `fpr`,
        `ppv` and `accuracy`, each with `_low` and `_high`, then `prevalence`, `auc` and `judged`, which says
        that a group has 30 rows or more. A rate with no rows is NaN. Rows of unknown group are counted apart.
    """
    if sensitive_features is None and membership is None:
        raise FairexpError("Give sensitive_features, or membership.")
    if not 0 < confidence < 1:
        raise FairexpError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence}.")
    given = {
        "sensitive_features": sensitive_features,
        "sample_weight": sample_weight,
        "person": person,
        "membership": membership,
    }
    check_given_rows(y_true=y_true, y_pred=y_pred, y_score=y_score, **given)
    labels, decisions = _labels_and_decisions(y_true, y_pred, pos_label)
    sample = sample_of(labels, **given)
    samples = {"membership": sample}
    if membership is None:
        is_typed = isinstance(sensitive_features, pd.DataFrame | pd.Series | np.ndarray)
        columns = pd.DataFrame(
            sensitive_features if is_typed else np.asarray(sensitive_features, dtype=object)
        )
        names = [each if isinstance(each, str) else f"sensitive_feature_{each}" for each in columns]
        samples = {
            name: replace(sample, groups=encode_groups(column))
            for name, (_, column) in zip(names, columns.items(), strict=True)
        }
        samples[" & ".join(names)] = sample
    scores = None if y_score is None else np.ravel(np.asarray(y_score, dtype=float))
    table = pd.concat(
        [
            _by_group(own, decisions, scores, confidence).assign(attribute=name)
            for name, own in samples.items()
        ],
        ignore_index=True,
    )
    return table[_FIRST + [name for name in table if name not in _FIRST]]


def _labels_and_decisions(y_true: Any, y_pred: Any, pos_label: object) -> tuple[Any, Any]:
    columns = [np.ravel(np.asarray(each, dtype=object)) for each in (y_true, y_pred)]
    both = np.concatenate(columns)
    # Either may hold one value only, and True is 1.
    if all(value in (0, 1) for value in pd.Series(both).dropna().unique()) and not pd.isna(both).any():
        codes = both.astype(np.int64) ^ (as_text(pos_label) in ("0", "False"))
    elif pd.Series(columns[1]).nunique() > 2:
        raise FairexpError(
            f"y_pred must hold decisions, not {listing(pd.unique(columns[1]), 4)}. Give scores as y_score."
        )
    else:
        codes = encode_labels(both, pos_label).codes
    return codes[: len(columns[0])], codes[len(columns[0]) :].astype(bool)


def _by_group(sample: Sample, decisions: Any, scores: Any, confidence: float) -> pd.DataFrame:
    table = sample.counts(decisions).by_group(confidence)
    members = [
        sample.take(np.flatnonzero(sample.groups.codes == code)) for code in range(len(sample.groups.names))
    ]
    known = {
        "prevalence": sample.counts(sample.labels).rates("selection_rate"),
        "auc": [
            area_under_roc(scores[sample.groups.codes == code], own.labels, own.weights)
            if scores is not None and len(own)
            else np.nan
            for code, own in enumerate(members)
        ],
        "judged": sample.rows_by_cell[:-1].sum(axis=1) >= MIN_ROWS_TO_JUDGE,
    }
    return table.join(pd.DataFrame(known))
