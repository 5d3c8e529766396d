"""Turn a column of labels into 0 and 1, without ever guessing which one is positive."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairexp.errors import FairexpError, listing, unknown_choice
from fairexp.metrics.groups import as_text

# Pairs whose positive member goes without saying, as (negative, positive).
_PLAIN_PAIRS = [("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes")]


@dataclass(frozen=True)
class Labels:
    negative: str
    positive: str
    codes: NDArray[np.int64]


def encode_labels(values: Any, positive: object = None, option: str = "pos_label") -> Labels:
    """Encode labels as 0 and 1. Letter case and a final full stop are ignored.

    `option` is the name under which the caller takes `positive`, for use in error messages.
    """
    column = np.asarray(values, dtype=object) if isinstance(values, list | tuple) else np.asarray(values)
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1:
        raise FairexpError(f"The labels must be one column, not an array of shape {column.shape}.")
    codes, levels = pd.factorize(column)
    if (codes < 0).any():
        raise FairexpError(f"{(codes < 0).sum():,} labels are missing. Leave those rows out.")
    spellings = {label_key(level): as_text(level).removesuffix(".") for level in levels[::-1]}
    if len(spellings) != 2:
        raise FairexpError(
            f"The labels must have exactly two values, but they have {len(spellings):,}: "
            f"{listing(sorted(spellings.values()), 12)}."
        )
    if positive is None:
        positive = next((pair[1] for pair in _PLAIN_PAIRS if set(pair) == set(spellings)), None)
    if positive is None:
        raise FairexpError(
            f"Say which label is positive with {option}: {listing(sorted(spellings.values()))}."
        )
    if label_key(positive) not in spellings:
        raise unknown_choice("label", positive, sorted(spellings.values()))
    is_positive = np.array([label_key(level) == label_key(positive) for level in levels], dtype=np.int64)
    positive_name = spellings.pop(label_key(positive))
    return Labels(spellings.popitem()[1], positive_name, is_positive[codes])


def label_key(value: object) -> str:
    """Normalise a label's letter case and final full stop, so that its spellings compare equal."""
    return as_text(value).removesuffix(".").casefold()
