"""Disparities other than the criterion's gap: in accuracy, ranking, calibration and score distributions.

`judged` marks the groups that count. If a metric is undefined for one of those groups, the result is NaN, and is
never computed from the remaining groups.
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

# An empirical CDF: n sorted probabilities, and its n + 1 values, before the first and after each of them.
Distribution = tuple[Floats, Floats]


def worst_group_accuracy(counts: GroupCounts | None, judged: ArrayLike) -> float:
    if counts is None or not np.any(judged):
        return np.nan
    return float(share(*counts.fraction("accuracy"))[np.flatnonzero(judged)].min())


def score_disparities(logits: NDArray[Any], sample: Sample, judged: ArrayLike) -> dict[str, float]:
    """Return the range of the groups' AUCs, their worst ECE, and the largest Wasserstein distance between two."""
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    members = [np.flatnonzero(sample.groups.codes == group) for group in np.flatnonzero(judged)]
    if len(members) < 2 or not all(weights[rows].any() for rows in members) or np.isnan(logits).any():
        return dict.fromkeys(OF_SCORES, np.nan)
    areas = []
    errors = []
    distributions = []
    for unordered in members:
        rows = unordered[np.argsort(logits[unordered])]
        scores = logits[rows].astype(np.float64)
        labels = sample.labels[rows]
        group_weights = weights[rows]
        areas.append(area_under_roc(scores, labels, group_weights))
        chances = expit(scores)
        errors.append(calibration_error(chances, labels, group_weights))
        distributions.append((chances, np.append(0, group_weights.cumsum() / group_weights.sum())))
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
    """Return the largest pairwise distance. The triangle inequality, via a middle group, rules out most pairs."""
    by_mean = sorted(distributions, key=lambda cdf: cdf[0] @ np.diff(cdf[1]))
    middle = by_mean.pop(len(by_mean) // 2)
    to_middle = [_distance(middle, cdf) for cdf in by_mean]
    widest = max(to_middle)
    for a, b in sorted(
        combinations(range(len(to_middle)), 2), key=lambda pair: -to_middle[pair[0]] - to_middle[pair[1]]
    ):
        if to_middle[a] + to_middle[b] <= widest:
            break
        widest = max(widest, _distance(by_mean[a], by_mean[b]))
    return widest
