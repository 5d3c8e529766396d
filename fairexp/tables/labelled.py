"""A table with its roles assigned: the label, the groups, and the columns that a model may see."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairexp.errors import FairexpError, listing, setting, warn
from fairexp.metrics.groups import MAX_GROUPS, UNKNOWN, Groups, TooManyGroupsError, as_text, encode_groups
from fairexp.metrics.sample import Sample
from fairexp.tables.cells import as_text_column, without_words
from fairexp.tables.copies import copied_rows
from fairexp.tables.cuts import Cut, bands, cuts_by_column
from fairexp.tables.group_names import is_no_answer, without_sentinels
from fairexp.tables.labels import Labels
from fairexp.tables.reading import find_column, find_columns
from fairexp.tables.repeats import repeated_id
from fairexp.tables.row_roles import (
    NO_PERSON,
    RowColumns,
    columns_named,
    date_formats,
    read_date_column,
    read_membership,
    read_offsets,
    read_partition,
    read_people,
    read_times,
    read_weights,
)
from fairexp.tables.splits import Splitter
from fairexp.tables.target import read_labels
from fairexp.tables.units import units_of

DECISION = "decision"


@dataclass(frozen=True)
class LabelledTable:
    """Rows that have a label. `features` and `sensitive` keep the row numbers of the file as their index.

    `sensitive` holds names of groups, with numbers in the bands of `cuts`. With `membership` it has no columns.
    `features` holds numbers and text; those in `dates` are days, read from the format given there. `units` has
    what numbers were written with, and `allow` the columns to use whatever they look like.
    `within` has the columns inside whose levels groups are compared, and `offsets` another model's scores.
    Unless the table `has_outcomes`, its labels only hold a place.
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
    units: dict[str, str] = field(default_factory=dict)
    allow: tuple[str, ...] = ()
    within: pd.DataFrame | None = None
    offsets: NDArray[np.float64] | None = None
    offset_column: str | None = None
    has_outcomes: bool = True

    @cached_property
    def groups(self) -> Groups:
        """The intersections of the sensitive columns or, with `membership`, its names and no known row."""
        if self.membership is not None:
            return Groups(self.probable_groups, np.full(len(self.features), UNKNOWN))
        try:
            return encode_groups(answered(self.sensitive))
        except TooManyGroupsError as error:
            raise FairexpError(f"{error} For example, {setting('data.cut', 40)}.") from error

    @cached_property
    def attributes(self) -> dict[str, Groups]:
        """Each sensitive column's own groups."""
        if self.sensitive.shape[1] < 2:
            return {" & ".join(self.group_columns): self.groups}
        return {str(name): encode_groups(column) for name, column in answered(self.sensitive).items()}

    @cached_property
    def strata(self) -> Groups | None:
        try:
            return None if self.within is None else encode_groups(self.within)
        except TooManyGroupsError as error:
            raise FairexpError(f"Check {setting('data.within')}. {error}") from error

    @property
    def strata_columns(self) -> list[str]:
        return [] if self.within is None else list(self.within)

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
        unanswered = [name for _, column in self.sensitive.items() for name in _no_answers(column)]
        among = f", with {listing(dict.fromkeys(unanswered), 5)}" if unanswered else ""
        share = np.average(self.labels.codes, weights=self.weights)
        return [
            f"Rows: {len(self.features):,}{people}{notes}",
            f"Label: {self.target}; positive is {self.labels.positive!r} "
            f"({share:.1%} of {'rows' if self.weights is None else 'the weight'}), "
            f"negative is {self.labels.negative!r}",
            f"Groups by {' & '.join(self.group_columns)}: {describe_groups(self.groups, self.membership)}{among}",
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
    allow: object = None,
    within: object = None,
    suspects_repeats: bool = False,
    needs_label: bool = True,
) -> LabelledTable:
    """Split a table into label, groups and features. Arguments are the keys of `data`, as docs/files.md has them.

    `suspects_repeats` looks for people with several rows, unless `row_columns` names them. Unless it `needs_label`,
    the table may have no `target`, and its labels are then all 0. Nor does one with an offset need any.
    """
    row_columns = row_columns or RowColumns()
    needed = {
        "data.target": target or not needs_label or row_columns.offset,
        "data.sensitive": sensitive or row_columns.membership,
    }
    for key, is_given in needed.items():
        if not is_given:
            raise FairexpError(f"Name a column as {setting(key)}. The columns are: {listing(table.columns)}.")
    if row_columns.membership and (sensitive or cut is not None):
        raise FairexpError(
            f"{setting('data.membership')} takes the place of {setting('data.sensitive')} and "
            f"{setting('data.cut')}. Give one or the other."
        )
    target = find_column(table, str(target)) if target else ""
    sensitive_columns, named = find_columns(table, sensitive or ()), row_columns.found_in(table)
    if target in sensitive_columns:
        raise FairexpError(f"Column {target!r} cannot be both the label and the groups.")
    for key, names in named.items():
        if target in names:
            raise FairexpError(f"Column {target!r} cannot be both the label and {setting(f'data.{key}')}.")
    allowed = columns_named(table, "data.allow", allow)
    strata = columns_named(table, "data.within", within)
    if taken := [name for name in strata if name in (target, *sensitive_columns)]:
        raise FairexpError(
            f"{setting('data.within')} cannot name the label or the groups, as {taken[0]!r} is."
        )
    dropped = dict.fromkeys(find_columns(table, drop), f"named in {setting('data.drop')}")
    roles = row_columns.purposes(table) | dict.fromkeys(sensitive_columns, "it gives the groups")
    labels, used = Labels("0", "1", np.zeros(len(table), dtype=np.int64)), np.ones(len(table), dtype=bool)
    unlabelled = 0
    if target:
        roles[target] = "it is the label"
        labels, used = read_labels(table[target], positive, negative)
        unlabelled = int(table[target].isna().sum())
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
        unlabelled_rows=unlabelled,
        other_label_rows=int((~used).sum()) - unlabelled,
        cuts=cuts,
        dates=found_formats,
        units=units_of(table),
        allow=tuple(allowed),
        within=rows[strata] if strata else None,
        has_outcomes=bool(target),
        **_of_rows(rows, named, formats),
    )
    if not target and needs_label and labelled.offsets is not None:
        labelled = replace(labelled, target=DECISION, labels=placeholder_labels(labelled.offsets))
    if suspects_repeats and labelled.people is None:
        return with_found_people(labelled, rows, roles, is_waived=row_columns.person is not None)
    return labelled


def placeholder_labels(offsets: NDArray[np.float64]) -> Labels:
    """For scores that come without outcomes."""
    return Labels("0", "1", (offsets > np.median(offsets)).astype(np.int64))


def with_found_people(
    table: LabelledTable, columns: pd.DataFrame, roles: Collection[str] = (), is_waived: bool = False
) -> LabelledTable:
    """Count as one person the rows that share an id or, failing that, that are copies of each other.

    `columns` are all that came with the rows. One that is dropped is looked at too, since leaving an id out does
    not make its rows independent; but none of the `roles` is an id.
    """
    if table.membership is None:
        groups = table.sensitive.groupby(list(table.sensitive)).ngroup().fillna(UNKNOWN).to_numpy(dtype=int)
    else:
        groups = table.membership.argmax(axis=1)
    waiver = f"If the rows are independent, give {setting('data.person', NO_PERSON)}."
    suspect = repeated_id(columns.drop(columns=[*roles, *table.dates]), groups)
    if suspect is not None and (suspect.by_name or not is_waived):
        features = table.features.drop(columns=suspect.column, errors="ignore")
        table = replace(
            table, features=features, left_out={suspect.column: "it is a repeated id"} | table.left_out
        )
        if not is_waived:
            warn(
                f"Column {suspect.column!r} is taken to say who a row is about: {suspect.people:,} people in "
                f"{suspect.rows:,} rows. Splits and intervals count people. {waiver}"
            )
            return replace(table, people=read_people(columns[suspect.column]))
    if is_waived or (people := copied_rows(columns)) is None:
        return table
    warn(
        f"The {len(people):,} rows are copies of {people.max() + 1:,}, far beyond what chance gives. Equal rows "
        f"count as one person in splits and intervals. {waiver}"
    )
    return replace(table, people=people)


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
            named[column.name] = bands(without_sentinels(column), own)
    return named


def answered(sensitive: pd.DataFrame) -> pd.DataFrame:
    """With a blank for 'Not stated' and the like, unless that would leave a column nothing to compare."""
    known = sensitive.copy()
    for name, column in sensitive.items():
        known[name] = column.mask(column.isin(_no_answers(column)))
    return known


def _no_answers(column: pd.Series) -> list[Any]:
    values = column.dropna().unique()
    found = [each for each in values[: 2 * MAX_GROUPS] if is_no_answer(as_text(each))]
    return found if len(values) - len(found) >= 2 else []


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
        drift = (
            f"With {setting('data.time')} the held-out rows are later than the training rows, and new rows are "
            "later still: they give evidence, but no promise against drift."
        )
        fields.update(times=read_times(rows[named["time"][0]], dates), doubts=(drift,))
    if "split" in named:
        fields.update(partition=read_partition(rows[named["split"][0]]))
    if "offset" in named:
        fields.update(offsets=read_offsets(rows[named["offset"][0]]), offset_column=named["offset"][0])
    if "membership" in named:
        names, shares = read_membership(rows[named["membership"]])
        fields.update(membership=shares, probable_groups=names, membership_columns=named["membership"])
    return fields
