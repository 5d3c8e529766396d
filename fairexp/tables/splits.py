"""Seeded splits into training, validation and test rows."""

import numpy as np
from numpy.typing import NDArray

from fairexp.errors import FairexpError

Splits = dict[str, NDArray[np.int64]]


def random_splits(rows: int, val: float, test: float, seed: int) -> Splits:
    """Row positions for `train`, `val` and `test`; a split with no rows is absent.

    The split looks at nothing but the number of rows, so no label can leak through it, and the test rows
    are the same whatever `val` is.
    """
    if not (val >= 0 and test >= 0 and val + test < 1):
        raise FairexpError(f"data.val and data.test are shares that sum to under 1, not {val} and {test}.")
    order = np.random.default_rng(seed).permutation(rows)
    test_rows, val_rows, train_rows = np.split(order, [round(test * rows), round((test + val) * rows)])
    splits = {"train": train_rows, "val": val_rows, "test": test_rows}
    return {name: np.sort(part) for name, part in splits.items() if len(part) or name == "train"}


def thinned(splits: Splits, most: int | None) -> Splits:
    """At most `most` rows in all, drawn evenly from every split."""
    total = sum(map(len, splits.values()))
    if most is None or total <= most:
        return splits
    random = np.random.default_rng(0)
    sizes = {name: max(1, len(ids) * most // total) for name, ids in splits.items()}
    return {name: np.sort(random.choice(ids, sizes[name], replace=False)) for name, ids in splits.items()}
