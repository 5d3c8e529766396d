"""Calibrate logits to probabilities, by one strictly increasing map that is the same for every group.

The map generalises Platt scaling: it is a logistic regression on a linear spline of the logit, whose slopes are
kept positive and shrunk towards each other. With few rows it has no knots, and is plain Platt scaling.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from fairexp.arrays import Floats
from fairexp.metrics.sample import Sample

BINS = 512
RARER_LABELS_FOR_A_KNOT = 200
MAX_KNOTS = 5
MIN_SLOPE = 0.02
# Ridge penalties, relative to the summed log-loss.
BEND_PENALTY = 10.0  # on the change of slope at a knot
IDENTITY_PENALTY = 0.1  # on each slope's distance from 1
NEWTON_STEPS = 30


@dataclass(frozen=True)
class Calibration:
    """probability = expit(intercept + the sum of each slope times the logit clipped to that slope's piece)."""

    knots: list[float]
    slopes: list[float]
    intercept: float

    def logits(self, logits: Floats) -> Floats:
        return self.intercept + _pieces(logits, self.knots) @ self.slopes


def calibrate(logits: Floats, sample: Sample, most_knots: int = MAX_KNOTS) -> Calibration:
    """Fit a calibration. `logits` has the shape (n_rows,), and must be of rows that the model did not memorise."""
    centres, rows, positives = _binned(logits, sample)
    rarer = positives if 2 * positives.sum() < rows.sum() else rows - positives
    count = min(int(rarer.sum() / RARER_LABELS_FOR_A_KNOT), most_knots)
    # Each piece gets an equal number of rows of the rarer label, because those determine its slope.
    places = np.searchsorted(rarer.cumsum(), rarer.sum() * np.arange(1, count + 1) / (count + 1))
    knots = np.unique(centres[places]).tolist()
    theta = _newton(np.column_stack([_pieces(centres, knots), np.ones(len(rows))]), rows, positives)
    return Calibration(knots, theta[:-1].tolist(), float(theta[-1]))


def _pieces(logits: Floats, knots: list[float]) -> Floats:
    return np.clip(logits[:, None], [-np.inf, *knots], [*knots, np.inf])


def _binned(logits: Floats, sample: Sample) -> tuple[Floats, Floats, Floats]:
    """Return each bin's mean logit, rows and positive rows. Binning matters, as a sweep calibrates many models."""
    weights = np.ones(len(logits)) if sample.weights is None else sample.weights
    # Small weights count as that many rows. Survey weights in the thousands must not count as so much evidence.
    weights = weights * np.clip(weights.mean(), (weights > 0).mean(), 4) / weights.mean()
    squashed = np.arcsinh(logits)
    bins = ((squashed - squashed.min()) / (np.ptp(squashed) or 1) * (BINS - 1) + 0.5).astype(np.int64)
    rows, positives, sums = (
        np.bincount(bins, weights * values).astype(float) for values in (1, sample.labels, logits)
    )
    return sums[rows > 0] / rows[rows > 0], rows[rows > 0], positives[rows > 0]


def _newton(design: Floats, rows: Floats, positives: Floats) -> Floats:
    """Minimise the penalised log-loss by projected Newton steps with backtracking. The intercept comes last."""
    size = design.shape[1]
    bends = np.diff(np.eye(size)[:-1], axis=0)
    slopes = np.diag([1.0] * (size - 1) + [0.0])
    ridge = BEND_PENALTY * bends.T @ bends + IDENTITY_PENALTY * slopes + np.diag([0.0] * (size - 1) + [1e-3])
    identity = np.append(np.ones(size - 1), -design[0, 1:-1].sum())
    lower_bounds = np.append(np.full(size - 1, MIN_SLOPE), -np.inf)

    def loss(theta: Floats) -> float:
        logits = design @ theta
        return (
            rows @ np.logaddexp(0, logits)
            - positives @ logits
            + (theta - identity) @ ridge @ (theta - identity) / 2
        )

    theta = identity
    for _ in range(NEWTON_STEPS):
        chances = expit(design @ theta)
        gradient = design.T @ (rows * chances - positives) + ridge @ (theta - identity)
        hessian = (design.T * (rows * chances * (1 - chances))) @ design + ridge
        free = (theta > lower_bounds) | (gradient < 0)
        step = np.zeros(size)
        step[free] = -np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        if -gradient @ step < 1e-9:
            return np.maximum(theta + step, lower_bounds)
        trials = (np.maximum(theta + step / 2**halving, lower_bounds) for halving in range(40))
        current_loss = loss(theta)
        theta = next((trial for trial in trials if loss(trial) < current_loss), theta)
    return theta
