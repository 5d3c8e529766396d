"""How often each column is empty, by group."""

import numpy as np
import pandas as pd

from fairexp.audit.outcomes import CONFIDENCE
from fairexp.audit.subject import Attribute, Subject
from fairexp.metrics.counts import GroupCounts
from fairexp.metrics.intervals import wilson

COLUMNS = ["column", "group", "n", "empty", "share", "share_low", "share_high"]


def missing_by_group(subject: Subject, attribute: Attribute) -> pd.DataFrame:
    """One row per group for each column that has an empty cell, the most uneven column first."""
    if subject.table is None:
        return pd.DataFrame(columns=COLUMNS)
    # The whole table, so that an absent score, or a blank in another sensitive column, shows as well.
    columns = [*subject.table.features.items(), *subject.table.sensitive.items()]
    parts = []
    for name, column in columns:
        if name in attribute.columns or not column.hasnans:
            continue
        counts = GroupCounts.of(column.isna().to_numpy(), subject.labels.codes, attribute.groups)
        filled, empty = counts.table[:-1].sum(axis=1).T
        rows = filled + empty
        limits = wilson(empty, rows, (1 - CONFIDENCE) / 2)
        values = [name, counts.names, rows, empty, empty / np.where(rows > 0, rows, np.nan), *limits]
        parts.append(pd.DataFrame(dict(zip(COLUMNS, values, strict=True))))
    # By the distance between the intervals, so that a tiny group's noise does not come first.
    parts.sort(key=lambda part: part["share_high"].min() - part["share_low"].max())
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=COLUMNS)
