"""A table with its roles assigned: the label, the groups, and the columns that a model may see."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairexp.errors import FairexpError, listing, warn
from fairexp.metrics.groups import UNKNOWN, Groups, TooManyGroupsError, encode_groups
from fairexp.metrics.sample import Sample
from fairexp.tables.cells import as_text_column, without_words
from fairexp.tables.cuts import Cut, bands, cuts_by_column
from fairexp.tables.labels import Labels
from fairexp.tables.reading import find_column, find_columns
from fairexp.tables.repeats import period_columns, repeated_id
from fairexp.tables.row_roles import (
    RowColumns,
    date_formats,
    read_date_column,
    read_membership,
    read_partition,
    read_people,
    read_times,
    read_weights,
)
from fairexp.tables.splits import Splitter
from fairexp.tables.target import read_labels

DRIFT = (
    "With data.time the held-out rows are later than the training rows, and new rows are later still: they "
    "give evidence, but no promise against drift."
)


@dataclass(frozen=True)
class LabelledTable:
    """Rows that have a label. `features` and `sensitive` keep the row numbers of the file as their index.

    `sensitive` holds names of groups, with numbers in the bands of `cuts`. With `membership` it has no columns.
    `features` holds numbers and text; those in `dates` are days, read from the format given there.
    Sample explains `weights`, `people` and `membership`; Splitter `times` and `partition`; and Rows `doubts`.
    """

    features: pd.DataFrame
    sensitive: pd.DataFrame
    target: str
    labels: Labels
    left_out: dict[str, str] = field(default_factory=dict)
    unlabelled_rows: int = 0
    other_label_rows: int = 0
    cuts: dict[str, list[float]] = field(default_factory=dict)
    dates: dict[str, str] = field(default_factory=dict)
    weights: NDArray[np.float64] | None = None
    people: NDArray[np.int64] | None = None
    times: NDArray[np.float64] | None = None
    partition: NDArray[np.int64] | None = None
    membership: NDArray[np.float64] | None = None
    membership_columns: list[str] = field(default_factory=list)
    probable_groups: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()

    @cached_property
    def groups(self) -> Groups:
        """The intersections of the sensitive columns or, with `membership`, its names and no known row."""
        if self.membership is not None:
            return Groups(self.probable_groups, np.full(len(self.features), UNKNOWN))
        try:
            return encode_groups(self.sensitive)
        except TooManyGroupsError as error:
            raise FairexpError(f"{error} data.cut does that, as in data.cut=40.") from error

    @property
    def group_columns(self) -> list[str]:
        return self.membership_columns or list(self.sensitive)

    @property
    def sample(self) -> Sample:
        return Sample(self.labels.codes, self.groups, self.weights, self.people, self.membership)

    @property
    def splitter(self) -> Splitter:
        return Splitter(len(self.features), self.people, self.times, self.partition)

    def describe(self) -> list[str]:
        """What was understood of the rows, the label and the groups, for the user to check."""
        skipped = {"no label": self.unlabelled_rows, "another label": self.other_label_rows}
        notes = "".join(
            f" ({rows:,} more have {what} and are left out)" for what, rows in skipped.items() if rows
        )
        people = "" if self.people is None else f", of {self.people.max() + 1:,} people"
        share = np.average(self.labels.codes, weights=self.weights)
        return [
            f"Rows: {len(self.features):,}{people}{notes}",
            f"Label: {self.target}; positive is {self.labels.positive!r} "
            f"({share:.1%} of {'rows' if self.weights is None else 'the weight'}), "
            f"negative is {self.labels.negative!r}",
            f"Groups by {' & '.join(self.group_columns)}: {describe_groups(self.groups, self.membership)}",
        ]


def describe_groups(groups: Groups, membership: NDArray[np.float64] | None = None) -> str:
    if membership is None:
        sizes, about = np.bincount(groups.codes[groups.codes != UNKNOWN], minlength=len(groups.names)), ""
    else:
        sizes, about = membership.sum(axis=0), "about "
    known = ", ".join(f"{name} ({about}{size:,.0f})" for name, size in zip(groups.names, sizes, strict=True))
    return f"{known}; unknown ({round(len(groups) - sizes.sum()):,})"


def assign_roles(
    table: pd.DataFrame,
    *,
    target: str | None,
    sensitive: str | Sequence[str] | None,
    positive: object = None,
    drop: str | Sequence[str] = (),
    cut: Cut = None,
    negative: object = None,
    row_columns: RowColumns | None = None,
    dates: object = None,
    suspects_repeats: bool = False,
) -> LabelledTable:
    """Split a table into label, groups and features. Arguments are the keys of `data`, as docs/files.md has them.

    `suspects_repeats` looks for an id of people with several rows, unless `row_columns` names one.
    """
    row_columns = row_columns or RowColumns()
    for key, value in (("data.target", target), ("data.sensitive", sensitive or row_columns.membership)):
        if not value:
            raise FairexpError(f"Name a column as {key}. The columns are: {listing(table.columns)}.")
    if row_columns.membership and (sensitive or cut is not None):
        raise FairexpError(
            "data.membership takes the place of data.sensitive and data.cut. Give one or the other."
        )
    target = find_column(table, str(target))
    sensitive_columns, named = find_columns(table, sensitive or ()), row_columns.found_in(table)
    if target in sensitive_columns:
        raise FairexpError(f"Column {target!r} cannot be both the label and the groups.")
    for key, names in named.items():
        if target in names:
            raise FairexpError(f"Column {target!r} cannot be both the label and data.{key}.")
    dropped = dict.fromkeys(find_columns(table, drop), "named in data.drop")
    roles = row_columns.purposes(table) | dict.fromkeys(sensitive_columns, "it gives the groups")
    roles[target] = "it is the label"
    labels, used = read_labels(table[target], positive, negative)
    rows = table if used.all() else table[used]
    features, formats = rows.drop(columns=list(dropped | roles)), date_formats(table, dates)
    found_formats = {}
    for name in features.columns.intersection(list(formats)):
        features[name], found_formats[name] = read_date_column(rows[name], formats[name], "data.dates")
    sensitive_cells = _plain(rows[sensitive_columns])
    cuts = cuts_by_column(sensitive_cells, cut)
    labelled = LabelledTable(
        features=features,
        sensitive=named_groups(sensitive_cells, cuts),
        target=target,
        labels=labels,
        left_out=dropped | roles,
        unlabelled_rows=int(table[target].isna().sum()),
        other_label_rows=int((table[target].notna() & ~used).sum()),
        cuts=cuts,
        dates=found_formats,
        **_of_rows(rows, named, formats),
    )
    if not suspects_repeats:
        return labelled
    if labelled.people is None:
        labelled = _without_repeated_id(
            labelled, rows.drop(columns=[*roles, *found_formats]), row_columns.person
        )
    _warn_of_periods(labelled)
    return labelled


def sensitive_values(columns: pd.DataFrame, cut: Cut = None) -> pd.DataFrame:
    """Sensitive columns as the names of groups. The word 'unknown' is an unknown group, not a group."""
    return named_groups(columns, cuts_by_column(_plain(columns), cut))


def named_groups(columns: pd.DataFrame, cuts: dict[str, list[float]]) -> pd.DataFrame:
    """The same for cuts that are settled, such as a table's `cuts` on new rows, whatever their range."""
    named = _plain(columns)
    for name, column in named.items():
        if column.dtype == "str":
            named[name] = column.mask(column.str.lower() == "unknown")
    for cut_name, own in cuts.items():
        column = named[find_column(named, cut_name)]
        if column.dtype != "str":
            named[column.name] = bands(column, own)
    return named


def _plain(columns: pd.DataFrame) -> pd.DataFrame:
    """Each column as numbers or as text."""
    plain = {
        name: as_text_column(column) if column.dtype == "category" else without_words(column)
        for name, column in columns.items()
    }
    return pd.DataFrame(plain, index=columns.index)


def _of_rows(rows: pd.DataFrame, named: dict[str, list[str]], dates: dict[str, str | None]) -> dict[str, Any]:
    """The fields of a LabelledTable that the columns of RowColumns fill."""
    fields: dict[str, Any] = {}
    if "weight" in named:
        fields.update(weights=read_weights(rows[named["weight"][0]]))
    if "person" in named:
        fields.update(people=read_people(rows[named["person"][0]]))
    if "time" in named:
        fields.update(times=read_times(rows[named["time"][0]], dates), doubts=(DRIFT,))
    if "split" in named:
        fields.update(partition=read_partition(rows[named["split"][0]]))
    if "membership" in named:
        names, shares = read_membership(rows[named["membership"]])
        fields.update(membership=shares, probable_groups=names, membership_columns=named["membership"])
    return fields


def _without_repeated_id(table: LabelledTable, columns: pd.DataFrame, waiver: str | None) -> LabelledTable:
    """A dropped column is looked at too: leaving an id out does not make its rows independent."""
    if table.membership is None:
        groups = table.sensitive.groupby(list(table.sensitive)).ngroup().fillna(UNKNOWN).to_numpy(dtype=int)
    else:
        groups = table.membership.argmax(axis=1)
    suspect = repeated_id(columns, groups)
    if suspect is None or (waiver and not suspect.by_name):
        return table
    if not waiver:
        warn(f"{suspect} Until then it is no feature, intervals are too narrow, and no promise is made.")
    return replace(
        table,
        features=table.features.drop(columns=suspect.column, errors="ignore"),
        left_out={suspect.column: _REPEATED_ID} | table.left_out,
        doubts=table.doubts if waiver else (*table.doubts, str(suspect)),
    )


_REPEATED_ID = "it looks like a repeated id (data.person)"


def _warn_of_periods(table: LabelledTable) -> None:
    has_repeats = table.people is not None or _REPEATED_ID in table.left_out.values()
    periods = [name for name in period_columns(table.features) if name not in table.dates]
    if has_repeats and periods and table.times is None:
        warn(
            f"People have several rows, and {listing(periods)} may say when each was made. To test on the "
            f"latest rows give data.time={periods[0]}, or leave it out with data.drop."
        )
