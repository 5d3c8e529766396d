"""A measured value with its confidence interval."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% confidence interval. NaN means that it is undefined."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan
