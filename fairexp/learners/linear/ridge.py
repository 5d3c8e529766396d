"""Choose the L2 regularisation strength by cross-validated log loss."""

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
    """Weaken the L2 penalty until the held-out loss stops improving. Return the strength and a warm start."""
    folds = _folds(design, loss)
    weights = np.ones(design.rows) if loss.weights is None else loss.weights
    held_out_masks = [folds == fold for fold in range(FOLDS)]
    held_out_masks = [rows for rows in held_out_masks if 0 < weights[rows].sum() < weights.sum()]
    # On a large table, one fold is enough.
    held_out_masks = held_out_masks[:1] if design.rows >= ROWS_FOR_ONE_FOLD else held_out_masks
    fold_losses = [
        replace(loss, weights=weights * ~rows / (weights * ~rows).mean()) for rows in held_out_masks
    ]
    solutions: list[newton.Solution | None] = [None] * len(held_out_masks)
    best_step = 0
    best_nll = np.inf
    start = np.zeros(design.width)
    for step, l2 in enumerate(RIDGES if held_out_masks else ()):
        held_out_nll = 0.0
        for fold, (rows, fold_loss) in enumerate(zip(held_out_masks, fold_losses, strict=True)):
            previous = solutions[fold] or solutions[0]
            solution = newton.solve(
                Objective(design, l2, fold_loss, signs),
                previous.anchor if previous else start,
                None,
                TOLERANCE,
            )
            solutions[fold] = solution
            held_out_nll += weights[rows] @ np.logaddexp(0, (loss.sample.flip * solution.point.logits)[rows])
        held_out_nll /= sum(weights[rows].sum() for rows in held_out_masks)
        if held_out_nll < best_nll - SMALLEST_GAIN:
            best_step = step
            best_nll = held_out_nll
            start = solution.anchor
        elif step > best_step + 1:
            break
    # The loss is a mean, so the strength is rescaled from one fold's training rows to all rows.
    return float(RIDGES[best_step] * (FOLDS - 1) / FOLDS), start


def _folds(design: DesignMatrix, loss: RowLoss) -> Floats:
    """Assign folds by a hash of each row, or of a person's rows. Duplicates share a fold, in any row order."""
    means = design.pull_back(loss.sample.weighted(np.full(design.rows, 1 / design.rows)))
    projections = design.logits(2 + np.sin(1e3 * means.round(7)))
    mantissas, _ = np.frexp(projections)
    hashes = np.floor(mantissas * 1_000_003)
    people = loss.sample.people
    return (hashes if people is None else np.bincount(people, hashes).astype(float)[people]) % FOLDS
