"""From one multiplier per condition and group to what each (group, label) cell adds to the loss."""

from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from fairexp.errors import FairexpError
from fairexp.groups import Groups
from fairexp.metrics.counts import cell_sizes, cells_of, share
from fairexp.metrics.gaps import Comparison

# Of shape (conditions, groups). A positive one pushes its group's rate down; each row sums to 0.
Multipliers = NDArray[np.float64]


def checked_lam(lam: object) -> float:
    if isinstance(lam, bool) or not isinstance(lam, Real) or not isfinite(lam) or lam < 0:
        raise FairexpError(f"lam must be a finite number, 0 or above, not {lam}.")
    return float(lam)


def lam_of(multipliers: Multipliers) -> float:
    """The total push downwards. For two groups and one condition, that is the paper's lam."""
    return float(np.maximum(multipliers, 0).sum())


def shares(comparison: Comparison, sizes: NDArray[np.int64]) -> NDArray[np.float64]:
    """Each condition's and group's share of all rows, unknown ones included."""
    return totals(comparison, sizes) / sizes.sum()


def totals(comparison: Comparison, by_cell: NDArray[Any]) -> NDArray[Any]:
    """Sum a table by group and label over the labels of each condition."""
    return np.array([by_cell[:-1, list(each.labels)].sum(axis=1) for each in comparison.conditions])


def penalty_table(
    multipliers: Multipliers, comparison: Comparison, sizes: NDArray[np.int64]
) -> NDArray[np.float64]:
    """lam * c by group and label, of shape (groups + 1, 2). It is 0 for the unknown group, which is last."""
    table = np.zeros(sizes.shape)
    # The floor only spares a division by 0 for a group that has no rows.
    per_row = multipliers / np.maximum(shares(comparison, sizes), 0.5 / sizes.sum())
    for condition, values in zip(comparison.conditions, per_row, strict=True):
        table[:-1, list(condition.labels)] = values[:, None]
    return table


def reweighing_table(sizes: NDArray[np.int64]) -> NDArray[np.float64]:
    """Kamiran and Calders' weights p(s) p(y) / p(s, y), among the rows of known group. Others keep 1."""
    known = sizes[:-1]
    independent = np.outer(known.sum(axis=1), known.sum(axis=0)) / known.sum()
    return np.vstack([np.nan_to_num(share(independent, known), nan=1.0), [1.0, 1.0]])


def direction_from(
    comparison: Comparison, logits: NDArray[Any], labels: NDArray[Any], groups: Groups
) -> Multipliers:
    """Multipliers for lam = 1 that push down the groups these logits favour, each by how far it stands out."""
    sizes, cells = cell_sizes(labels, groups), cells_of(labels, groups)
    rows = totals(comparison, sizes) * comparison.judged
    # Ties go to the mean probability and then to the order of rows, so that names never decide.
    for merit in (logits > 0, expit(logits), 1 / np.arange(1, len(cells) + 1)):
        hits = (
            totals(comparison, np.bincount(cells, merit, sizes.size).reshape(sizes.shape)) * comparison.judged
        )
        direction = hits - rows * (hits.sum(axis=1) / rows.sum(axis=1))[:, None]
        if lam_of(direction) > 1e-9:
            break
    return np.sign(direction) if comparison.is_one_pair else direction / lam_of(direction)
