"""Choose the ridge that suits a table, by the NLL of rows that are left out in turn."""

from dataclasses import replace

import numpy as np

from fairexp.arrays import Floats
from fairexp.fairness.row_loss import RowLoss
from fairexp.learners.linear import newton
from fairexp.learners.linear.design import DesignMatrix
from fairexp.learners.linear.objective import Objective

RIDGES = 10.0 ** -np.arange(1, 8.5, 0.5)
FOLDS = 3
ROWS_FOR_ONE_FOLD = 100_000
TOLERANCE = 1e-6
SMALLEST_GAIN = 2e-5


def cross_validated_ridge(
    design: DesignMatrix, loss: RowLoss, signs: Floats | None = None
) -> tuple[float, Floats]:
    """The ridge, weakened step by step until that stops paying, and weights to start from."""
    folds = _folds(design, loss)
    weights = np.ones(design.rows) if loss.weights is None else loss.weights
    held = [folds == fold for fold in range(FOLDS)]
    held = [rows for rows in held if 0 < weights[rows].sum() < weights.sum()]
    # The first fold of a long table says as much as all of them.
    held = held[:1] if design.rows >= ROWS_FOR_ONE_FOLD else held
    losses = [replace(loss, weights=weights * ~rows / (weights * ~rows).mean()) for rows in held]
    solutions: list[newton.Solution | None] = [None] * len(held)
    best = 0
    least = np.inf
    start = np.zeros(design.width)
    for step, l2 in enumerate(RIDGES if held else ()):
        total = 0.0
        for fold, (rows, own) in enumerate(zip(held, losses, strict=True)):
            before = solutions[fold] or solutions[0]
            solution = newton.solve(
                Objective(design, l2, own, signs), before.anchor if before else start, None, TOLERANCE
            )
            solutions[fold] = solution
            total += weights[rows] @ np.logaddexp(0, (loss.sample.flip * solution.point.logits)[rows])
        total /= sum(weights[rows].sum() for rows in held)
        if total < least - SMALLEST_GAIN:
            best = step
            least = total
            start = solution.anchor
        elif step > best + 1:
            break
    # The ridge is set against a mean, and all rows are half as many again as those that a fold fits.
    return float(RIDGES[best] * (FOLDS - 1) / FOLDS), start


def _folds(design: DesignMatrix, loss: RowLoss) -> Floats:
    """By a hash of a row's content, or of its person's. Repeats stay together, and no order counts."""
    means = design.pull_back(loss.sample.weighted(np.full(design.rows, 1 / design.rows)))
    hashes = np.floor(np.frexp(design.logits(2 + np.sin(1e3 * means.round(7))))[0] * 1_000_003)
    people = loss.sample.people
    return (hashes if people is None else np.bincount(people, hashes).astype(float)[people]) % FOLDS
