"""A one-sided test that scale * rate_1 - rate_2 is under an allowance. docs/promise.md gives its size."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from fairexp.arrays import Floats

HALVINGS = 30


def margin_of_proof(
    first: tuple[Any, Any], second: tuple[Any, Any], scale: Any, allowance: Any, risk: float
) -> Floats:
    """By how many standard errors the test passes; under 0 it fails. Each group is (hits, rows).

    It is Farrington and Manning's score test, whose variance is that of the likeliest rates that just break
    the rule. Two corrections keep it valid on few rows and near 0 or 1: for whole numbers, and for skew.
    """
    (hits_1, rows_1), (hits_2, rows_2) = first, second
    allowance = np.minimum(allowance, scale - 1e-9)
    low = np.zeros(np.broadcast(hits_1, hits_2, scale, allowance).shape)
    high = low + scale - allowance
    for _ in range(HALVINGS):
        rate_2 = (low + high) / 2
        rate_1 = ((rate_2 + allowance) / scale).clip(max=1 - 1e-15)
        rise = (hits_1 - rows_1 * rate_1) / (scale * rate_1 * (1 - rate_1))
        rise += (hits_2 - rows_2 * rate_2) / (rate_2 * (1 - rate_2))
        low, high = np.where(rise > 0, rate_2, low), np.where(rise > 0, high, rate_2)
    variance_1, variance_2 = scale**2 * rate_1 * (1 - rate_1) / rows_1, rate_2 * (1 - rate_2) / rows_2
    spread = np.sqrt(variance_1 + variance_2)
    skew = (
        variance_2 * (1 - 2 * rate_2) / rows_2 - scale * variance_1 * (1 - 2 * rate_1) / rows_1
    ) / spread**3
    room = allowance - scale * hits_1 / rows_1 + hits_2 / rows_2 - (scale / rows_1 + 1 / rows_2) / 2
    z = -ndtri(risk)
    return room / spread - z - np.maximum(skew * (z**2 - 1) / 6, 0)
