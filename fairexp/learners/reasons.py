"""Which of the user's columns held a row back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from fairexp.learners.base import Model
from fairexp.terminal import progress

AVERAGE = "(average)"
BLOCK_CELLS, BLOCK_ROWS = 2**22, 50_000


def contributions_by_column(model: Model, inputs: Any, sources: Sequence[str]) -> pd.DataFrame:
    """`sources` names the user's column behind each input. With AVERAGE, each row sums to its logit."""
    places, names = pd.factorize(pd.Series(sources))
    gather = sparse.csr_array((np.ones(len(places)), (np.arange(len(places)), places)))
    step, blocks, average = max(1, BLOCK_CELLS // len(places)), [np.zeros((0, len(names)))], 0.0
    step = min(step, BLOCK_ROWS)
    with progress("Finding reasons", inputs.shape[0], shown=inputs.shape[0] > BLOCK_ROWS) as advance:
        for start in range(0, inputs.shape[0], step):
            parts, average = model.contributions(inputs[start : start + step])
            blocks.append((parts.toarray() if sparse.issparse(parts) else parts) @ gather)
            advance(len(blocks[-1]))
    return pd.DataFrame(np.vstack(blocks), columns=names).assign(**{AVERAGE: average})


def reasons(effects: pd.DataFrame, wanted: int, most: int) -> dict[str, NDArray[Any]]:
    """For each row, the columns that pull hardest away from the wanted decision, and by how much logit."""
    names, values = effects.columns.to_numpy(dtype=object), effects.to_numpy()
    ranked = np.argsort((2 * wanted - 1) * values, axis=1, kind="stable")
    columns: dict[str, Any] = {}
    for rank, places in enumerate(ranked.T[:most], start=1):
        effect = values[np.arange(len(values)), places]
        holds_back = (2 * wanted - 1) * effect < 0
        columns[f"reason_{rank}"] = np.where(holds_back, names[places], None)
        columns[f"reason_{rank}_logit"] = np.where(holds_back, effect, np.nan)
    return columns
