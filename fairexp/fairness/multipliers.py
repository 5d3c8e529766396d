"""One multiplier for each condition and group, and the penalty that a learner is asked to fit under."""

from dataclasses import dataclass
from functools import cached_property
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from fairexp.errors import FairexpError
from fairexp.fairness.registry import Surrogate
from fairexp.metrics.counts import share
from fairexp.metrics.decisions import decide
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.sample import Sample

# Of shape (conditions, groups). A positive one pushes its group's rate of positive decisions down.
Multipliers = NDArray[np.float64]


def checked_lam(lam: object) -> float:
    if isinstance(lam, bool) or not isinstance(lam, Real) or not isfinite(lam) or lam < 0:
        raise FairexpError(f"lam must be a finite number, 0 or above, not {lam}.")
    return float(lam)


def lam_of(multipliers: Multipliers) -> float:
    """Return the larger of the total positive and total negative multipliers.

    For two groups and one condition, this is the paper's lam.
    """
    return float(max(np.maximum(multipliers, 0).sum(), np.maximum(-multipliers, 0).sum()))


@dataclass(frozen=True)
class Penalty:
    """The penalty mean R(logit - centre) under these multipliers. With `reweighs`, the NLL is reweighted instead."""

    multipliers: Multipliers
    surrogate: Surrogate | None = None
    centre: float = 0.0
    reweighs: bool = False

    @cached_property
    def lam(self) -> float:
        return lam_of(self.multipliers)

    @property
    def is_absent(self) -> bool:
        return not (self.reweighs or self.multipliers.any())

    def row_weights(self, train: Sample, rows: Sample | None = None) -> NDArray[np.float64] | None:
        """Return the weight of each row's NLL, of shape (rows,), or None if all weights are 1."""
        rows = train if rows is None else rows
        if not self.reweighs:
            return rows.relative_weights
        if train.membership is not None:
            raise FairexpError("reweigh needs each row's group, and these are known only as probabilities.")
        return rows.weighted(reweighing_table(train.sizes).ravel()[rows.cells])

    def row_multipliers(
        self, train: Sample, comparison: Comparison, rows: Sample | None = None
    ) -> NDArray[np.float64]:
        """Return each row's c times its sample weight. A surrogate is proportional to c, so this weights it too."""
        rows = train if rows is None else rows
        return rows.weighted(train.row_multipliers(self.multipliers, comparison.conditions, rows))


def reweighing_table(sizes: NDArray[Any]) -> NDArray[np.float64]:
    """Kamiran and Calders' weights p(s) p(y) / p(s, y), among the rows of known group. Others keep 1."""
    known = sizes[:-1]
    independent = np.outer(known.sum(axis=1), known.sum(axis=0)) / known.sum()
    return np.vstack([np.nan_to_num(share(independent, known), nan=1.0), [1.0, 1.0]])


def direction_from(
    comparison: Comparison, logits: NDArray[Any], sample: Sample, cutoff: float = 0.0
) -> Multipliers:
    """Return multipliers for lam = 1 that lower the high-rate groups, in proportion to their excess."""
    shares = sample.shares(comparison.conditions) * comparison.judged
    # Ties go to the mean probability and then to the order of rows, so that names never decide.
    for scores in (decide(logits, cutoff), expit(logits), 1 / np.arange(1, len(sample) + 1)):
        positives = len(sample) * shares * sample.rates(scores.astype(float), comparison.conditions)
        direction = positives - shares * (positives.sum(axis=1) / shares.sum(axis=1))[:, None]
        if lam_of(direction) > 1e-9:
            break
    return np.sign(direction) if comparison.is_one_pair else direction / lam_of(direction)
