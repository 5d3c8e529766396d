"""Names for the kinds of array that every part passes around."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ids = NDArray[np.int64]  # of rows
