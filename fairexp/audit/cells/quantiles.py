"""Exact quantiles of a column in an engine, without sorting it or fetching it."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from fairexp.arrays import Floats
from fairexp.audit.cells.rows import in_pandas

BANDS = 2**12
MOST_ROWS_TO_FETCH = 200_000


def distribution(rows: Any, shares: Sequence[float]) -> tuple[Floats, Floats]:
    """Values in rising order with their weights, from a frame with the columns `value` and `weight`.

    From an engine, the result is a histogram that is refined until it is exact around each share. Every other band
    appears as its two ends. So a quantile at these shares, and its neighbours, are those of all the rows.
    """
    if isinstance(rows, nw.DataFrame):
        values, places = np.unique(rows["value"].to_numpy(), return_inverse=True)
        return values, np.bincount(places, rows["weight"].to_numpy()).astype(float)
    bands = _bands(rows.with_columns(band=nw.lit(0)))
    while len(coarse := _bands_to_refine(bands, shares)):
        bands = pd.concat([bands.drop(coarse.index), _refined(rows, coarse)])
        bands = bands.sort_values("least", ignore_index=True)
    ends = pd.concat([bands.rename(columns={end: "value"}) for end in ("least", "most")])
    weights = ends.groupby("value")["weight"].sum() / 2
    return weights.index.to_numpy(), weights.to_numpy()


def quantile(values: Floats, weights: Floats, share: float) -> float:
    """Where the share falls exactly between two values, it is their mean, as a median usually is."""
    values, below = values[weights > 0], weights[weights > 0].cumsum()
    places = np.searchsorted(below, share * below[-1] * np.array([1 - 1e-13, 1 + 1e-13]))
    low, high = values[places.clip(max=len(values) - 1)]
    middle = low + (high - low) / 2
    return float(middle if middle < high else low)


def _bands(rows: Any) -> pd.DataFrame:
    value = nw.col("value")
    summed = rows.group_by("band").agg(
        least=value.min(), most=value.max(), weight=nw.col("weight").sum(), rows=nw.len()
    )
    return in_pandas(summed.drop("band")).astype(float)


def _bands_to_refine(bands: pd.DataFrame, shares: Sequence[float]) -> pd.DataFrame:
    below = bands["weight"].cumsum().to_numpy()
    places = np.unique(np.searchsorted(below, np.multiply(shares, below[-1])).clip(max=len(bands) - 1))
    holding = bands.iloc[places]
    return holding[holding["least"] < holding["most"]]


def _refined(rows: Any, coarse: pd.DataFrame) -> pd.DataFrame:
    """One pass for all the bands. They become single values if they hold few rows, and else narrower bands."""
    value = nw.col("value")
    ranges = list(zip(coarse["least"].tolist(), coarse["most"].tolist(), strict=True))
    inside = [value.is_between(least, most) for least, most in ranges]
    rows = rows.filter(nw.any_horizontal(*inside, ignore_nulls=False))
    if coarse["rows"].sum() <= MOST_ROWS_TO_FETCH:
        return _bands(rows.with_columns(band=value))
    band: nw.Expr = nw.lit(0.0)
    for number, ((least, most), is_inside) in enumerate(zip(ranges, inside, strict=True)):
        place = ((value - least) / (most - least) * BANDS).floor()
        band = nw.when(is_inside).then(place + number * 2 * BANDS).otherwise(band)
    return _bands(rows.with_columns(band=band))
