"""What each of the user's columns adds to a row's logit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairexp.learners.base import Model
from fairexp.terminal import progress

AVERAGE = "(average)"
BLOCK_CELLS = 2**22
BLOCK_ROWS = 50_000


def contributions_by_column(model: Model, inputs: Any, sources: Sequence[str]) -> pd.DataFrame:
    """Sum the inputs' contributions by the user's column, which `sources` names for each input.

    Together with the base value in the column AVERAGE, each row of the result sums to that row's logit.
    """
    places, names = pd.factorize(pd.Series(sources))
    gather = sparse.csr_array((np.ones(len(places)), (np.arange(len(places)), places)))
    step = max(1, BLOCK_CELLS // len(places))
    blocks = [np.zeros((0, len(names)))]
    average = 0.0
    step = min(step, BLOCK_ROWS)
    with progress("Finding reasons", inputs.shape[0], shown=inputs.shape[0] > BLOCK_ROWS) as advance:
        for start in range(0, inputs.shape[0], step):
            parts, average = model.contributions(inputs[start : start + step])
            blocks.append((parts.toarray() if sparse.issparse(parts) else parts) @ gather)
            advance(len(blocks[-1]))
    return pd.DataFrame(np.vstack(blocks), columns=names).assign(**{AVERAGE: average})
