"""ROC curves by group."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairexp.arrays import Floats
from fairexp.metrics.sample import Sample

STEPS = 200


@dataclass(frozen=True)
class Roc:
    fpr: Floats
    tpr: Floats
    auc: float


def tallies(scores: Floats, labels: NDArray[Any], weights: Floats | None = None) -> tuple[Floats, Floats]:
    """Return the distinct scores in ascending order, and the weight of the rows at or above each, by label.

    The weights have the shape (2, distinct scores + 1). Their last column is 0.
    """
    values, places = np.unique(scores, return_inverse=True)
    by_value = np.bincount(2 * places + labels, weights, 2 * len(values) + 2).reshape(-1, 2)
    return values, by_value[::-1].cumsum(axis=0)[::-1].T


def roc_of(scores: Floats, labels: NDArray[Any], weights: Floats | None = None) -> Roc:
    """The exact area, and the curve thinned to a size that does not grow with the rows."""
    above = tallies(scores, labels, weights)[1][:, ::-1]
    fpr, tpr = above / above[:, -1:]
    # fpr + tpr rises along the curve. Keeping both ends of each step along it keeps the corners.
    steps = np.floor((fpr + tpr) * STEPS / 2)
    kept = (np.diff(steps, prepend=-1) > 0) | (np.diff(steps, append=np.inf) > 1)
    return Roc(fpr[kept], tpr[kept], float(np.trapezoid(tpr, fpr)))


def curves_by_group(scores: Floats, sample: Sample) -> dict[int, Roc]:
    """For the groups that are known, and have rows of both labels."""
    curves = {}
    for code in np.flatnonzero(sample.sizes[:-1].all(axis=1)) if sample.membership is None else []:
        members = sample.groups.codes == code
        group_sample = sample.take(members)
        curves[int(code)] = roc_of(scores[members], group_sample.labels, group_sample.weights)
    return curves
