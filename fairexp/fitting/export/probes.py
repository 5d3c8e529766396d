"""Synthetic rows, which an exported file must decide as the predictor does. A saved model stores no real rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fairexp.arrays import Floats
from fairexp.errors import FairexpError
from fairexp.fitting.export.table_inputs import NEW_TEXT, Input
from fairexp.tables.columns import EMPTY_LEVEL, RARE_LEVEL, LevelColumn

ROWS = 4096
MAX_CELLS = 2**24
TOLERANCE = 1e-5


def probe_rows(inputs: Sequence[Input], splits: Mapping[str, Floats], is_plain: bool = False) -> pd.DataFrame:
    """Return rows of ordinary cells, mixed with numbers on and next to each split.

    Unless `is_plain` is set, every special cell is mixed in too.
    """
    random = np.random.default_rng(0)
    width = sum(len(input_.column.feature_names) for input_ in inputs)
    rows = int(np.clip(MAX_CELLS // width, 256, ROWS))
    table = {}
    for input_ in inputs:
        cells = _ordinary(input_, rows, random)
        edges = np.sort(splits.get(input_.column.name, np.array([])))
        edges = edges[np.abs(edges) < 1e30]
        # Blanks and the like stay few, so that most rows reach the splits far down a tree.
        for pool, share in (
            ([*edges, *np.nextafter(edges, np.inf)], 0.4),
            ([] if is_plain else _odd(input_), 0.15),
        ):
            if pool:
                places = random.permutation(rows)[: int(share * rows)]
                cells[places] = np.resize(random.permutation(np.array(pool, dtype=object)), len(places))
        table[input_.column.name] = input_.series(cells)
    return pd.DataFrame(table)


def as_read(inputs: Sequence[Input], rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows as the predictor passes them to its model, with the missing-value markers as NaN."""
    return rows.mask(rows.isin({input_.column.name: input_.blanks for input_ in inputs}))


def check_same(name: str, found: Any, expected: Any, tolerance: float = TOLERANCE) -> None:
    differs = ~np.isclose(found, expected, rtol=0, atol=tolerance, equal_nan=True)
    if differs.any():
        most = np.abs(np.subtract(found, expected, dtype=float))[differs].max()
        raise FairexpError(
            f"Nothing was written: the file's {name} would differ from the predictor's on {differs.sum():,} of "
            f"{len(differs):,} trial rows, by up to {most:.2g}. Serve this model with Predictor."
        )


def _ordinary(input_: Input, rows: int, random: np.random.Generator) -> Any:
    column = input_.column
    if isinstance(column, LevelColumn):
        levels = [level for level in column.levels if level not in (EMPTY_LEVEL, RARE_LEVEL)] or column.levels
        return random.permutation(np.resize(np.array(levels, dtype=object), rows))
    # Most numbers lie near the median, and some reach the ends of the training range. Numbers that were passed
    # to an estimator unchanged have no recorded median.
    median, ends = (0.0, (-10, 10)) if np.isnan(column.median) else (column.median, column.usual_range)
    numbers = median + (random.choice(ends, rows) - median) * random.random(rows) ** 3
    return np.where(random.random(rows) < 0.3, numbers.round(), numbers).astype(object)


def _odd(input_: Input) -> list[Any]:
    column = input_.column
    if isinstance(column, LevelColumn):
        return [
            np.nan,
            NEW_TEXT,
            f" {column.levels[-1]}  ",
            *input_.blanks[:: max(1, len(input_.blanks) // 3)],
        ]
    low, high = column.usual_range
    beyond = [low - 3 * (high - low), high + 3 * (high - low), 0.0, -0.0]
    return [*input_.special_cells, *input_.blanks, np.nan, *beyond, *([NEW_TEXT] if input_.texts else [])]
