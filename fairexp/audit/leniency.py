"""Equalised leniency: ROC curves by group, and thresholds that give every group one false-positive rate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import auc, roc_curve

from fairexp.audit.outcomes import Outcome, Yardstick
from fairexp.audit.subject import Attribute, Subject
from fairexp.groups import Groups

FPR_LEVELS = [step / 100 for step in range(1, 100)]
MIN_ROWS_TO_FIT = 10
ROC_STEPS = 200

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Roc:
    fpr: Floats
    tpr: Floats
    auc: float


@dataclass(frozen=True)
class LeniencyStudy:
    """`outcomes` follows FPR_LEVELS. `unfitted` names the groups that keep the audited threshold.

    `pooled` has one threshold for everyone at each level. Without it, what is saved by being stricter with
    everyone would look like a saving from equality.
    """

    outcomes: list[Outcome]
    pooled: list[Outcome]
    curves: dict[int, Roc]
    unfitted: list[str]


def fit_thresholds(scores: Floats, labels: NDArray[Any], groups: Groups, rates: Sequence[float]) -> Floats:
    """By rate and group, the threshold whose false-positive rate on these rows is nearest that rate.

    A decision is positive above the threshold. NaN marks a group with too few negative rows to fit one.
    """
    thresholds = np.full((len(rates), len(groups.names)), np.nan)
    for code in range(len(groups.names)):
        negatives = scores[(groups.codes == code) & (labels == 0)]
        if len(negatives) < MIN_ROWS_TO_FIT:
            continue
        values, ties = np.unique(negatives, return_counts=True)
        # Halfway between neighbours, so that tied scores stay together and rounding moves nobody across.
        halfway = values[:-1] + np.diff(values) / 2
        halfway = np.where(halfway < values[1:], halfway, values[:-1])
        candidates = np.array([np.nextafter(values[0], -np.inf), *halfway, values[-1]])[::-1]
        reached = np.append(0, ties[::-1].cumsum()) / len(negatives)
        thresholds[:, code] = candidates[np.searchsorted((reached[:-1] + reached[1:]) / 2, rates)]
    return thresholds


def thresholds_by_fold(subject: Subject, groups: Groups) -> Floats:
    """Of shape (folds, levels, groups)."""
    labels = subject.labels.codes
    return np.array(
        [
            fit_thresholds(fold.fitted_scores, labels[fold.fitted], groups.take(fold.fitted), FPR_LEVELS)
            for fold in subject.threshold_folds
        ]
    )


def study_leniency(subject: Subject, attribute: Attribute, yardstick: Yardstick) -> LeniencyStudy:
    fitted = thresholds_by_fold(subject, attribute.groups)
    everyone = Groups(("everyone",), np.zeros(len(subject.scores), dtype=np.int64))
    scores, codes = subject.scores[subject.scored], yardstick.groups.codes
    return LeniencyStudy(
        outcomes=_outcomes(subject, attribute.groups, fitted, yardstick),
        pooled=_outcomes(subject, everyone, thresholds_by_fold(subject, everyone), yardstick),
        curves={
            int(code): roc_of(scores[codes == code], yardstick.labels[codes == code])
            for code in np.flatnonzero(yardstick.sizes.all(axis=1))
        },
        unfitted=np.array(attribute.groups.names)[np.isnan(fitted).any(axis=(0, 1))].tolist(),
    )


def _outcomes(subject: Subject, groups: Groups, fitted: Floats, yardstick: Yardstick) -> list[Outcome]:
    """At each level, every scored row is decided by the thresholds of its own fold."""
    # The added last column is the unknown group's.
    thresholds = np.pad(fitted, [(0, 0), (0, 0), (0, 1)], constant_values=np.nan)
    thresholds[np.isnan(thresholds)] = subject.threshold
    fold_of = np.zeros(len(subject.scores), dtype=np.intp)
    for number, fold in enumerate(subject.threshold_folds):
        fold_of[fold.scored] = number
    rows = subject.scored
    scores, folds, codes = subject.scores[rows], fold_of[rows], groups.codes[rows]
    return [
        yardstick.outcome(subject.decisions, scores > thresholds[:, step][folds, codes])
        for step in range(len(FPR_LEVELS))
    ]


def roc_of(scores: Floats, labels: NDArray[Any]) -> Roc:
    """The exact area, and the curve thinned to a size that does not grow with the rows."""
    fpr, tpr, _ = roc_curve(labels, scores)
    # fpr + tpr rises along the curve. Keeping both ends of each step along it keeps the corners.
    steps = np.floor((fpr + tpr) * ROC_STEPS / 2)
    kept = (np.diff(steps, prepend=-1) > 0) | (np.diff(steps, append=np.inf) > 1)
    return Roc(fpr[kept], tpr[kept], float(auc(fpr, tpr)))
