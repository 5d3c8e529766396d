"""The label column of a table, which may have blanks and more than two values."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairexp.errors import FairexpError, listing, unknown_choice
from fairexp.metrics.groups import as_text
from fairexp.tables.labels import Labels, encode_labels, label_key
from fairexp.tables.row_roles import as_names

REST = "rest"


def read_labels(column: pd.Series, positive: object, negative: object) -> tuple[Labels, NDArray[np.bool_]]:
    """The labels, and which rows have one. `negative` is one value, several, or the word rest."""
    codes, levels = pd.factorize(column)
    keys = [label_key(level) for level in levels]
    spellings = {label_key(level): as_text(level).removesuffix(".") for level in levels[::-1]}
    negatives = as_names(negative)
    if not negatives or (negative == REST and len(spellings) <= 2):
        if len(spellings) > 2:
            raise _too_many(str(column.name), sorted(spellings.values()))
        return encode_labels(column[codes >= 0], positive, option="data.positive"), codes >= 0
    for given in (*([] if negative == REST else negatives), *as_names(positive)):
        if label_key(given) not in spellings:
            raise unknown_choice("label", given, sorted(spellings.values()))
    against = set() if negative == REST else set(map(label_key, negatives))
    candidates = set(spellings) - against if positive is None else {label_key(positive)}
    if len(candidates) != 1:
        raise FairexpError(
            f"Say which label is positive with data.positive: {listing(sorted(spellings.values()))}."
        )
    (wanted,) = candidates
    if wanted in against:
        raise FairexpError(f"{spellings[wanted]!r} cannot be both data.positive and data.negative.")
    name = " or ".join(sorted(spellings[key] for key in against)) or f"not {spellings[wanted]}"
    by_level = [1 if key == wanted else 0 if key in against or not against else -1 for key in keys]
    by_row = np.array([*by_level, -1], dtype=np.int64)[codes]
    return Labels(name, spellings[wanted], by_row[by_row >= 0]), by_row >= 0


def _too_many(name: str, values: list[str]) -> FairexpError:
    unknown = next((value for value in values if value.startswith("-")), "VALUE")
    return FairexpError(
        f"The labels must have exactly two values, but they have {len(values):,}: {listing(values, 12)}. "
        "To set one against the others, name it as data.positive and give data.negative=rest, or the one to "
        f"compare it with. If a value means that the label is unknown, give 'data.missing={{{name}:[{unknown}]}}'."
    )
