"""How groups fare beyond the criterion's gap: in accuracy, ranking, calibration and their scores as a whole.

`judged` marks the groups that count. A value is NaN if one of them cannot give it, never that of the others alone.
"""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from fairexp.arrays import Floats
from fairexp.metrics.counts import GroupCounts, share
from fairexp.metrics.ranking import area_under_roc
from fairexp.metrics.sample import Sample

OF_SCORES = ("auc_gap", "worst_group_ece", "score_distance")
DISPARITIES = ("worst_group_accuracy", *OF_SCORES)
CALIBRATION_BINS = 10

# Probabilities in rising order, and the distribution function before the first and after each.
Distribution = tuple[Floats, Floats]


def worst_group_accuracy(counts: GroupCounts | None, judged: ArrayLike) -> float:
    if counts is None or not np.any(judged):
        return np.nan
    return float(share(*counts.fraction("accuracy"))[np.flatnonzero(judged)].min())


def score_disparities(logits: NDArray[Any], sample: Sample, judged: ArrayLike) -> dict[str, float]:
    """The highest AUC less the lowest; the largest calibration error; the largest distance between two groups."""
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    members = [np.flatnonzero(sample.groups.codes == group) for group in np.flatnonzero(judged)]
    if len(members) < 2 or not all(weights[rows].any() for rows in members) or np.isnan(logits).any():
        return dict.fromkeys(OF_SCORES, np.nan)
    areas, errors, distributions = [], [], []
    for unordered in members:
        rows = unordered[np.argsort(logits[unordered])]
        scores, labels, own = logits[rows].astype(np.float64), sample.labels[rows], weights[rows]
        areas.append(area_under_roc(scores, labels, own))
        errors.append(calibration_error(chances := expit(scores), labels, own))
        distributions.append((chances, np.append(0, own.cumsum() / own.sum())))
    values = float(np.ptp(areas)), max(errors), _widest_distance(distributions)
    return dict(zip(OF_SCORES, values, strict=True))


def calibration_error(chances: Floats, labels: NDArray[Any], weights: Floats) -> float:
    """The expected calibration error (ECE) of the positive label's probability, in bins of equal width."""
    bins = np.minimum((chances * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, weights * (chances - labels))).sum() / weights.sum())


def _distance(first: Distribution, second: Distribution) -> float:
    """The area between two distribution functions, which is the Wasserstein distance."""
    steps = np.concatenate([first[0], second[0]])
    order = np.argsort(steps, kind="stable")  # which merges two sorted runs in linear time
    rises = np.concatenate([np.diff(first[1]), -np.diff(second[1])])
    return float(np.abs(rises[order].cumsum()[:-1]) @ np.diff(steps[order]))


def _widest_distance(distributions: list[Distribution]) -> float:
    """The triangle inequality, by way of a group in the middle, rules out most pairs of many groups."""
    by_mean = sorted(distributions, key=lambda each: each[0] @ np.diff(each[1]))
    middle = by_mean.pop(len(by_mean) // 2)
    reach = [_distance(middle, each) for each in by_mean]
    widest = max(reach)
    for a, b in sorted(combinations(range(len(reach)), 2), key=lambda pair: -reach[pair[0]] - reach[pair[1]]):
        if reach[a] + reach[b] <= widest:
            break
        widest = max(widest, _distance(by_mean[a], by_mean[b]))
    return widest
