"""How well scores rank the rows, whatever the threshold."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def area_under_roc(scores: NDArray[Any], labels: NDArray[Any], weights: NDArray[Any] | None = None) -> float:
    """Return the weighted AUC, in which ties count half. It is NaN with only one class, or with a NaN score."""
    if np.isnan(scores).any():
        return np.nan
    order = np.argsort(scores)
    weights = np.ones(len(scores)) if weights is None else weights[order]
    starts = np.flatnonzero(np.append(True, scores[order][1:] != scores[order][:-1]))
    positives = np.add.reduceat(weights * labels[order], starts)
    negatives = np.add.reduceat(weights * (1 - labels[order]), starts)
    pairs = positives.sum() * negatives.sum()
    return float(positives @ (negatives.cumsum() - negatives / 2) / pairs) if pairs else np.nan
