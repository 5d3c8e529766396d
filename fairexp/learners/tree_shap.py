"""The Shapley values that LightGBM gives for its trees (TreeSHAP), worked out by leaf and not by row.

What a leaf adds depends only on which features of its path a row satisfies. So it is computed once for each
such pattern that occurs, and rows look it up, as in Fast TreeSHAP (Yang, 2021).
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from math import ceil
from typing import Any

import numpy as np
from joblib import Parallel, cpu_count, delayed
from numpy.typing import NDArray
from scipy import sparse

from fairexp.arrays import Floats

Node = Mapping[str, Any]  # as Booster.dump_model writes it
# For each feature on the way to a leaf: the share of training rows that its splits let through, and which rows pass.
Path = dict[int, tuple[float, NDArray[np.bool_]]]

_SIDES = ("left_child", "right_child")
ZERO = float(np.float32(1e-35))  # LightGBM reads anything no larger than this as 0
MAX_FEATURES_OF_A_PATH = 20  # a leaf's patterns are counted in an array of 2 to this power
BLOCK_CELLS = 2**21  # rows times leaves


def is_shallow(root: Node, features: frozenset[int] = frozenset()) -> bool:
    if "leaf_value" in root:
        return len(features) <= MAX_FEATURES_OF_A_PATH
    return all(is_shallow(root[side], features | {root["split_feature"]}) for side in _SIDES)


def shapley_values(trees: Sequence[tuple[Node, float]], rows: Floats) -> Floats:
    """Return the TreeSHAP values of a weighted sum of trees, of shape (rows, features)."""
    cells = len(rows) * max(_leaf_count(root) for root, _ in trees)
    threads = cpu_count()
    blocks = np.array_split(
        rows, 1 if 4 * cells < BLOCK_CELLS else threads * ceil(cells / BLOCK_CELLS / threads)
    )
    return np.vstack(
        Parallel(threads, prefer="threads")(delayed(_block_values)(trees, block) for block in blocks)
    )


def _leaf_count(node: Node) -> int:
    return 1 if "leaf_value" in node else sum(_leaf_count(node[side]) for side in _SIDES)


def _block_values(trees: Sequence[tuple[Node, float]], rows: Floats) -> Floats:
    total = np.zeros(rows.shape)
    columns = np.asfortranarray(np.where(np.abs(rows) <= ZERO, 0.0, rows))
    for root, weight in trees:
        if "leaf_value" in root:
            continue
        leaves = list(_leaves(root, columns, {}))
        used = sorted({feature for _, path in leaves for feature in path})
        tables = []
        places = np.empty((len(leaves), len(rows)), dtype=np.int32)
        start = 0
        for leaf, (value, path) in enumerate(leaves):
            patterns, place = _distinct_patterns([passes for _, passes in path.values()])
            shares = np.array([share for share, _ in path.values()])
            table = np.zeros((len(patterns), len(used)))
            tables.append(table)
            table[:, np.searchsorted(used, list(path))] = weight * value * _leaf_values(patterns, shares)
            places[leaf] = place + start
            start = start + len(patterns)
        starts = np.arange(0, places.size + 1, len(leaves))
        picks = sparse.csr_array((np.ones(places.size), places.T.ravel(), starts), shape=(len(rows), start))
        total[:, used] += picks @ np.vstack(tables)
    return total


def _leaves(node: Node, rows: Floats, path: Path) -> Iterator[tuple[float, Path]]:
    if "leaf_value" in node:
        yield node["leaf_value"], path
        return
    feature = node["split_feature"]
    left = _goes_left(node, rows[:, feature])
    for side, goes in zip(_SIDES, (left, ~left), strict=True):
        share = node[side].get("leaf_count", node[side].get("internal_count")) / node["internal_count"]
        if feature in path:
            share = share * path[feature][0]
            goes = goes & path[feature][1]
        yield from _leaves(node[side], rows, path | {feature: (share, goes)})


def _goes_left(node: Node, values: Floats) -> NDArray[np.bool_]:
    blank = np.isnan(values)
    if node["decision_type"] == "==":
        codes = np.where(blank, -1, values).astype(np.int64)
        return np.isin(codes, [int(code) for code in node["threshold"].split("||")])
    if node["missing_type"] == "Zero":
        blank |= values == 0
    return np.where(blank, blank_goes_left(node), values <= node["threshold"])


def blank_goes_left(node: Node) -> bool:
    """Whether a missing value goes left at a numeric split. If training had none, LightGBM treats it as 0."""
    return bool(node["threshold"] >= 0 if node["missing_type"] == "None" else node["default_left"])


def _distinct_patterns(passes: Sequence[NDArray[np.bool_]]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the distinct 0/1 patterns, of shape (patterns, features), and each row's index into them."""
    codes = np.zeros(len(passes[0]), dtype=np.min_scalar_type(2 ** len(passes) - 1))
    for passes_feature in reversed(passes):
        codes += codes
        codes += passes_feature.view(np.uint8)
    wide = codes.astype(np.intp)
    occurs = np.zeros(2 ** len(passes), dtype=bool)
    occurs[wide] = True
    patterns = np.flatnonzero(occurs)[:, None] >> np.arange(len(passes)) & 1
    return patterns, (occurs.cumsum(dtype=np.int32) - 1).take(wide)


def _leaf_values(patterns: NDArray[Any], shares: Floats) -> Floats:
    """Feature i gets (o_i - z_i) times the integral over [0, 1] of the product of o_j t + z_j (1 - t), j != i.

    o is the pattern and z the shares. Gauss-Legendre quadrature is exact for that polynomial.
    """
    points, weights = _quadrature(len(shares) // 2 + 1)
    factors = patterns * points[:, None, None] + shares * (1 - points[:, None, None])
    others = factors.prod(axis=2, keepdims=True) / np.where(factors > 0, factors, 1.0)
    return (patterns - shares) * np.tensordot(weights, others, 1)


@cache
def _quadrature(count: int) -> tuple[Floats, Floats]:
    points, weights = np.polynomial.legendre.leggauss(count)
    return (points + 1) / 2, weights / 2
