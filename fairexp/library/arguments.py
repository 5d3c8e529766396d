"""From the arrays and Series that a caller passes to the table that a file would give."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from fairexp.arrays import Floats, Ids
from fairexp.errors import FairexpError
from fairexp.metrics.groups import EVERYONE, check_rows_are_paired
from fairexp.metrics.sample import Sample
from fairexp.tables.frames import in_pandas, tidy_groups
from fairexp.tables.labelled import LabelledTable
from fairexp.tables.labels import Labels
from fairexp.tables.row_roles import NO_PERSON, read_membership, read_offsets, read_people, read_weights

# What a caller types for a key, or "" where there is nothing.
ARGUMENTS = {
    "data.positive": "pos_label", "data.sensitive": "sensitive_features", "data.weight": "sample_weight",
    "data.split": "validation", "data.val": "validation_fraction", "seed": "random_state",
    "data.within": "control_features",
    "data.drop": "", "data.missing": "", "data.categorical": "", "data.dates": "", "allow": "", "data.decimal": "",
    "decimal": "",
}  # fmt: skip


def is_waiver(person: Any) -> bool:
    """person="none" says that the rows are independent."""
    return isinstance(person, str) and person == NO_PERSON


def check_given_rows(**inputs: Any) -> None:
    """An input that only turns into an array has no length of its own."""
    given = {name: rows for name, rows in inputs.items() if rows is not None and not is_waiver(rows)}
    sized = {
        name: rows if hasattr(rows, "shape") or hasattr(rows, "__len__") else np.asarray(rows)
        for name, rows in given.items()
    }
    check_rows_are_paired(**sized)


def as_columns(values: Any, name: str) -> pd.DataFrame:
    """Columns that have no name of their own are called `name`, and numbered if there are several."""
    values = in_pandas(values)
    # dtype=object, because numpy would turn the NaN of ["f", nan] into the text "nan".
    is_typed = isinstance(values, pd.DataFrame | pd.Series | np.ndarray)
    table = pd.DataFrame(values if is_typed else np.asarray(values, dtype=object)).infer_objects()
    is_alone = table.shape[1] == 1
    names = [each if isinstance(each, str) else name if is_alone else f"{name}_{each}" for each in table]
    return table.set_axis(names, axis=1).reset_index(drop=True)


def one_column(values: Any, name: str) -> pd.Series:
    if (table := as_columns(values, name)).shape[1] != 1:
        raise FairexpError(f"{name} must be one column, not of shape {table.shape}.")
    return table.iloc[:, 0]


def weights_of(sample_weight: Any) -> Floats | None:
    if sample_weight is None:
        return None
    if np.asarray(sample_weight).ndim != 1:
        raise FairexpError("sample_weight must be one column.")
    if not (weights := one_column(sample_weight, "sample_weight")).any():
        raise FairexpError("sample_weight is zero in every row. At least one weight must be non-zero.")
    return read_weights(weights.replace([np.inf, -np.inf], np.nan))


def table_of(
    labels: Labels,
    sensitive_features: Any,
    sample_weight: Any = None,
    person: Any = None,
    membership: Any = None,
    target: str = "y",
    control_features: Any = None,
    offset: Any = None,
) -> LabelledTable:
    """As yet without features. With no groups given, every row is in one."""
    index, probable = pd.RangeIndex(len(labels.codes)), dict[str, Any]()
    if membership is None:
        given = [EVERYONE] * len(index) if sensitive_features is None else sensitive_features
        sensitive = as_columns(given, "group")
        sensitive = sensitive if sensitive_features is None else tidy_groups(sensitive)
    elif sensitive_features is None:
        sensitive, columns = pd.DataFrame(index=index), as_columns(membership, "group")
        names, chances = read_membership(columns)
        probable = {"membership": chances, "probable_groups": names, "membership_columns": list(columns)}
    else:
        raise FairexpError("Give sensitive_features or membership, not both.")
    people = None if person is None or is_waiver(person) else read_people(one_column(person, "person"))
    return LabelledTable(
        pd.DataFrame(index=index),
        sensitive,
        target,
        labels,
        weights=weights_of(sample_weight),
        people=people,
        within=None if control_features is None else tidy_groups(as_columns(control_features, "level")),
        offsets=None if offset is None else read_offsets(one_column(offset, "offset")),
        offset_column=None if offset is None else str(one_column(offset, "offset").name),
        **probable,
    )


def rows_of(table: LabelledTable, kept: Ids) -> LabelledTable:
    """Every field that has a value for each row, at these."""
    taken: dict[str, Any] = {
        name: values.iloc[kept].reset_index(drop=True) if isinstance(values, pd.DataFrame) else values[kept]
        for name in (each.name for each in fields(table))
        if isinstance(values := getattr(table, name), pd.DataFrame | np.ndarray)
    }
    return replace(table, labels=replace(table.labels, codes=table.labels.codes[kept]), **taken)


def sample_of(labels: Any, *roles: Any, **named: Any) -> Sample:
    """`table_of`, for labels that are 0 and 1."""
    return table_of(Labels("0", "1", labels), *roles, **named).sample
