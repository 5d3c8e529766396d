"""From the arrays and Series that a caller passes to a Sample."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairexp.errors import FairexpError
from fairexp.metrics.groups import UNKNOWN, Groups, check_rows_are_paired, encode_groups
from fairexp.metrics.sample import Sample

EVERYONE = "everyone"
ROUNDING = 0.02


def check_given_rows(**inputs: Any) -> None:
    """An input that only turns into an array has no length of its own."""
    given = {name: rows for name, rows in inputs.items() if rows is not None}
    sized = {
        name: rows if hasattr(rows, "shape") or hasattr(rows, "__len__") else np.asarray(rows)
        for name, rows in given.items()
    }
    check_rows_are_paired(**sized)


def sample_of(
    labels: NDArray[np.int64],
    sensitive_features: Any,
    sample_weight: Any = None,
    person: Any = None,
    membership: Any = None,
) -> Sample:
    """With no groups given, every row is in one."""
    weights = None if sample_weight is None else _weights(sample_weight)
    people = None if person is None else _people(person)
    if membership is None and sensitive_features is None:
        return Sample(labels, Groups((EVERYONE,), np.zeros_like(labels)), weights, people)
    if membership is None:
        return Sample(labels, encode_groups(sensitive_features), weights, people)
    if sensitive_features is not None:
        raise FairexpError("Give sensitive_features or membership, not both.")
    names, chances = _membership(membership)
    return Sample(labels, Groups(names, np.full(len(labels), UNKNOWN)), weights, people, chances)


def _weights(given: Any) -> NDArray[np.float64]:
    try:
        weights = np.array(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise FairexpError("sample_weight must hold a number for every row.") from error
    if weights.ndim != 1:
        raise FairexpError(f"sample_weight must be one column, not of shape {weights.shape}.")
    if (faulty := ~np.isfinite(weights) | (weights < 0)).any():
        raise FairexpError(
            f"sample_weight is negative, blank or infinite in {faulty.sum():,} rows, "
            f"first at position {faulty.argmax()}."
        )
    if not weights.any():
        raise FairexpError("sample_weight is zero in every row. At least one weight must be non-zero.")
    return weights


def _people(given: Any) -> NDArray[np.int64]:
    codes = pd.factorize(pd.Series(np.ravel(np.asarray(given, dtype=object))))[0]
    if (codes < 0).any():
        raise FairexpError(f"person is blank in {(codes < 0).sum():,} rows. Give each of those an id.")
    return codes


def _membership(given: Any) -> tuple[tuple[str, ...], NDArray[np.float64]]:
    """One column is the chance of one group, against all others."""
    table = pd.DataFrame(given)
    names = tuple(name if isinstance(name, str) else f"group {name}" for name in table)
    chances = table.to_numpy(dtype=float, na_value=np.nan)
    if len(names) == 1:
        names, chances = (names[0], f"not {names[0]}"), np.hstack([chances, 1 - chances])
    known, totals = ~np.isnan(chances).all(axis=1), chances.sum(axis=1, keepdims=True)
    if (faulty := known & ~((chances >= 0).all(axis=1) & (np.abs(totals[:, 0] - 1) <= ROUNDING))).any():
        raise FairexpError(
            f"membership must hold probabilities that sum to 1, and {faulty.sum():,} rows do not, "
            f"first at position {faulty.argmax()}."
        )
    if not known.any() or np.linalg.matrix_rank(chances[known]) < len(names):
        raise FairexpError("membership does not vary enough between rows to tell the groups apart.")
    return names, np.nan_to_num(chances / totals)
