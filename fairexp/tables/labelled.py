"""A table with its roles assigned: the label, the groups, and the columns that a model may see."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from fairexp.errors import FairexpError, listing
from fairexp.groups import UNKNOWN, Groups, as_text, encode_groups
from fairexp.labels import Labels, encode_labels
from fairexp.tables.reading import find_column, find_columns


@dataclass(frozen=True)
class LabelledTable:
    """Rows that have a label. `features` and `sensitive` keep the row numbers of the file as their index."""

    features: pd.DataFrame
    sensitive: pd.DataFrame
    target: str
    labels: Labels
    left_out: dict[str, str] = field(default_factory=dict)
    unlabelled_rows: int = 0

    @property
    def groups(self) -> Groups:
        """The intersections of the sensitive columns."""
        return encode_groups(self.sensitive)

    def describe(self) -> list[str]:
        """What was understood of the rows, the label and the groups, for the user to check."""
        skipped = f" ({self.unlabelled_rows:,} more have no label and are left out)" * bool(
            self.unlabelled_rows
        )
        return [
            f"Rows: {len(self.features):,}{skipped}",
            f"Label: {self.target}; positive is {self.labels.positive!r} ({self.labels.codes.mean():.1%} of rows), "
            f"negative is {self.labels.negative!r}",
            f"Groups by {' & '.join(self.sensitive)}: {describe_groups(self.groups)}",
        ]


def describe_groups(groups: Groups) -> str:
    sizes = np.bincount(groups.codes[groups.codes != UNKNOWN], minlength=len(groups.names))
    known = ", ".join(f"{name} ({size:,})" for name, size in zip(groups.names, sizes, strict=True))
    return f"{known}; unknown ({(groups.codes == UNKNOWN).sum():,})"


def assign_roles(
    table: pd.DataFrame,
    *,
    target: str | None,
    sensitive: str | Sequence[str] | None,
    positive: object = None,
    drop: str | Sequence[str] = (),
    cut: float | None = None,
) -> LabelledTable:
    """Split a table into label, groups and features. `cut` divides each sensitive number in two."""
    for key, value in (("data.target", target), ("data.sensitive", sensitive)):
        if not value:
            raise FairexpError(f"Name a column as {key}. The columns are: {listing(table.columns)}.")
    target = find_column(table, str(target))
    sensitive_columns = find_columns(table, sensitive or ())
    if target in sensitive_columns:
        raise FairexpError(f"Column {target!r} cannot be both the label and the groups.")
    left_out = dict.fromkeys(find_columns(table, drop), "named in data.drop")
    left_out |= dict.fromkeys(sensitive_columns, "it gives the groups") | {target: "it is the label"}
    has_label = table[target].notna()
    rows = table if has_label.all() else table[has_label]
    return LabelledTable(
        features=rows.drop(columns=list(left_out)),
        sensitive=sensitive_values(rows[sensitive_columns], cut),
        target=target,
        labels=encode_labels(rows[target], positive, option="data.positive"),
        left_out=left_out,
        unlabelled_rows=int((~has_label).sum()),
    )


def sensitive_values(columns: pd.DataFrame, cut: float | None = None) -> pd.DataFrame:
    """Sensitive columns as the names of groups. The word 'unknown' is an unknown group, not a group."""
    named = columns.copy()
    # A column of codes such as 0 and 1 already names its groups.
    numbers = [name for name in columns if is_numeric_dtype(columns[name]) and columns[name].nunique() != 2]
    if cut is not None:
        divided = [name for name in numbers if columns[name].min() < cut <= columns[name].max()]
        if len(divided) != 1:
            raise FairexpError(
                f"data.cut={as_text(cut)} must fall within the range of exactly one sensitive column of numbers, "
                f"but of {listing(columns)} it divides: {listing(divided)}."
            )
        named[divided[0]] = cut_in_two(columns[divided[0]], cut)
    for name, column in columns.items():
        if column.dtype == "str":
            named[name] = column.mask(column.str.lower() == "unknown")
    return named


def cut_in_two(column: pd.Series, cut: float) -> pd.Series:
    sides = np.where(column < cut, f"under {as_text(cut)}", f"{as_text(cut)} or over")
    return pd.Series(sides, index=column.index, dtype="str").where(column.notna())
