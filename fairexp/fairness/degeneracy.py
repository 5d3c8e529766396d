"""The critical lam* of the paper's Theorems 1 to 3, for every feature, surrogate and criterion."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse

from fairexp.fairness.evaluation import Evaluator
from fairexp.fairness.multipliers import Multipliers, penalty_table
from fairexp.fairness.surrogates import RowTerms, nll

FAR = 2.0**12  # a logit at which every surrogate has reached its limiting slope
BLOCK_ROWS = 2**15


def critical_lams(features: Any, names: Sequence[str], rows: Evaluator, direction: Multipliers) -> pd.Series:
    """For each feature, the lam past which the objective falls without bound as its weight runs away.

    Send the weight to plus or minus infinity. The mean NLL and the mean penalty then grow at constant
    slopes, and where the penalty's is negative, lam* is minus their ratio. Elsewhere it is infinite.
    The result is sorted, and among ties the commoner feature comes first.
    """
    surrogate, cells = rows.surrogate, rows.cells
    if surrogate is None:
        return pd.Series(np.inf, index=pd.Index(names, name="feature"), name="critical_lam")
    table, by_label = penalty_table(direction, rows.comparison, rows.sizes), rows.comparison.by_label
    above, below = np.zeros((2, table.size, len(names)))
    for start in range(0, len(cells), BLOCK_ROWS):
        block, own = features[start : start + BLOCK_ROWS], cells[start : start + BLOCK_ROWS]
        membership = sparse.csr_array((np.ones(len(own)), (own, np.arange(len(own)))), (table.size, len(own)))
        above += membership @ ((abs(block) + block) / 2)
        below += membership @ ((abs(block) - block) / 2)
    terms = RowTerms(torch.tensor(table.ravel()), torch.tensor([1.0, -1.0]).repeat(len(table)), by_label)

    def slopes(sign: float) -> NDArray[np.float64]:
        f = torch.full_like(terms.c, sign * FAR)
        rise = [torch.stack([nll(at, terms.flip), surrogate.penalty(at, terms)]) for at in (f, 2 * f)]
        return ((rise[1] - rise[0]) / FAR).numpy()

    up, down = slopes(1), slopes(-1)
    mass = (above + below).sum(axis=0)
    lams = np.full(len(names), np.inf)
    for loss_slope, penalty_slope in (up @ above + down @ below, down @ above + up @ below):
        falls = penalty_slope < -1e-9 * mass
        lams[falls] = np.minimum(lams[falls], -loss_slope[falls] / penalty_slope[falls])
    order = np.lexsort((-mass, lams.round(10)))
    return pd.Series(lams[order], index=pd.Index(names, name="feature")[order], name="critical_lam")


def first_to_fail(lams: pd.Series | None) -> tuple[str, float] | None:
    """The feature with the smallest positive lam*. At lam* = 0 a weight runs away at no cost in likelihood."""
    if lams is None:
        return None
    harmful = lams[(lams > 0) & np.isfinite(lams)]
    return (str(harmful.index[0]), float(harmful.iloc[0])) if len(harmful) else None


def explain(lam: float, failure: tuple[str, float] | None) -> str:
    """Why a failed model failed, if the first feature to fail accounts for it."""
    if failure is None or lam <= failure[1]:
        return ""
    return f"lam is past {failure[1]:.2g}, where {failure[0]} makes the objective unbounded"
