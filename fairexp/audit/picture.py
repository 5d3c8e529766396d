"""The two-axis picture of repair. It is a smoothed density by group, so that the page holds no one's row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from fairexp.audit.outcomes import Yardstick

GRID = 36
MAX_GROUPS_DRAWN = 6
MIN_ROWS_TO_DRAW = 20


@dataclass(frozen=True)
class Picture:
    """`enclosed[level, group, y, x]` is the percentage of the group that lies in places as dense or denser.

    So the contour at 50 rings the half of a group that sits closest together.
    """

    x: NDArray[np.float64]
    y: NDArray[np.float64]
    groups: list[int]
    enclosed: NDArray[np.int64]


def draw_picture(across: NDArray[Any], up: NDArray[Any], yardstick: Yardstick) -> Picture:
    """`across` and `up` hold, by level and row, the decision values of the group and of the outcome."""
    sizes = yardstick.sizes.sum(axis=1)
    drawn = [code for code in yardstick.largest(MAX_GROUPS_DRAWN) if sizes[code] >= MIN_ROWS_TO_DRAW]
    x_edges, y_edges = _edges(across), _edges(up)
    enclosed = np.empty((len(across), len(drawn), GRID, GRID), dtype=np.int64)
    for place, code in enumerate(drawn):
        members = yardstick.groups.codes == code
        for level, (x, y) in enumerate(zip(across[:, members], up[:, members], strict=True)):
            enclosed[level, place] = _enclosed_shares(x, y, x_edges, y_edges)
    return Picture((x_edges[1:] + x_edges[:-1]) / 2, (y_edges[1:] + y_edges[:-1]) / 2, drawn, enclosed)


def _edges(values: NDArray[Any]) -> NDArray[np.float64]:
    """One range for all levels, so that before and after can be compared by eye."""
    lows, highs = np.quantile(values[[0, -1]], [0.01, 0.99], axis=1)
    margin = 0.15 * (highs.max() - lows.min()) or 1.0
    return np.linspace(float(lows.min() - margin), float(highs.max() + margin), GRID + 1)


def _enclosed_shares(
    x: NDArray[Any], y: NDArray[Any], x_edges: NDArray[np.float64], y_edges: NDArray[np.float64]
) -> NDArray[np.int64]:
    counts = np.histogram2d(y, x, [y_edges, x_edges])[0]
    # Scott's bandwidth, in cells, and never under one cell.
    spreads = np.array([y.std() / np.diff(y_edges)[0], x.std() / np.diff(x_edges)[0]])
    density = gaussian_filter(counts, np.maximum(spreads * len(x) ** (-1 / 6), 1), mode="constant").ravel()
    densest_first = np.argsort(-density, kind="stable")
    shares = np.empty_like(density)
    shares[densest_first] = density[densest_first].cumsum() / len(x)
    return np.rint(100 * shares).astype(np.int64).reshape(GRID, GRID)
