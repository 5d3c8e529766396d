"""The user's own pictures or texts: a table that lists them, or a `datasets` data set."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from fairexp.data.hub import HubData, is_hub_name
from fairexp.data.roles import Roles
from fairexp.errors import FairexpError, listing, setting
from fairexp.tables.cells import Tidying
from fairexp.tables.cuts import Cut
from fairexp.tables.labelled import assign_roles
from fairexp.tables.reading import find_column, read_table
from fairexp.tables.row_roles import RowColumns, as_names
from fairexp.tables.splits import TRAIN


@dataclass(frozen=True)
class OwnRows:
    """`used` are the positions in `source` of the rows that `roles` describes."""

    roles: Roles
    source: pd.DataFrame | HubData
    used: list[int]


@dataclass(frozen=True)
class OwnData:
    """The options that `data=images` and `data=texts` have in common. `column` holds the inputs."""

    path: str | Path | None
    subset: str | None
    column: str | None
    target: str | None
    positive: object
    sensitive: str | Sequence[str] | None
    cut: Cut
    sheet: str | None
    decimal: str | None
    negative: str | list[str] | None = None
    row_columns: RowColumns = field(default_factory=RowColumns)

    @property
    def place(self) -> Path:
        return Path(str(self.path)).expanduser()

    def check(self) -> None:
        if self.path is None:
            raise FairexpError(
                f"Give {setting('data.path')}: a table, or a `datasets` data set by its folder or Hub name."
            )
        if not (self.place.exists() or is_hub_name(str(self.path))):
            raise FairexpError(f"There is no file or folder {self.place}. Check {setting('data.path')}.")

    def read(self, cache_dir: Path) -> OwnRows:
        return self._read_table() if self.place.is_file() else self._read_dataset(cache_dir)

    def _read_table(self) -> OwnRows:
        sheet = None if self.sheet is None else str(self.sheet)
        table = read_table(
            self.place,
            sheet=sheet,
            decimal=self.decimal,
            as_written=[str(self.column)],
            groups=as_names(self.sensitive),
            categories=as_names(self.row_columns.person),
        )
        column, _, _ = self._columns(list(table.columns))
        filled = table[column].fillna("").astype("str").str.strip() != ""
        if not filled.any():
            raise FairexpError(f"Column {column!r} of {self.place} is empty. Check {setting('data.column')}.")
        roles, used = self._roles(table[filled], column, np.full(len(table), TRAIN))
        if not filled.all():
            roles.notes.append(f"{(~filled).sum():,} more rows have an empty {column!r} and are left out.")
        return OwnRows(roles, table, used)

    def _read_dataset(self, cache_dir: Path) -> OwnRows:
        data = HubData.open(self.place, self.subset, cache_dir)
        column, target, sensitive = self._columns(data.dataset.column_names)
        named = self.row_columns.found_in(pd.DataFrame(columns=data.dataset.column_names))
        table = data.table(list(dict.fromkeys([target, *sensitive, *chain(*named.values())])))
        Tidying(self.decimal, categories=named.get("person", ()), groups=sensitive).apply(table)
        roles, used = self._roles(table, column, data.partition)
        return OwnRows(roles, data, used)

    def _columns(self, columns: list[str]) -> tuple[str, str, list[str]]:
        """The data's own spellings of the input, label and group columns."""
        for key in ("column", "target", *(["sensitive"] if not self.row_columns.membership else [])):
            if getattr(self, key) in (None, "", []):
                raise FairexpError(
                    f"Name a column as {setting(f'data.{key}')}. The columns are: {listing(columns)}."
                )
        named = as_names(self.sensitive)
        header = pd.DataFrame(columns=columns)
        column, target, *sensitive = (find_column(header, str(n)) for n in (self.column, self.target, *named))
        if column in (target, *sensitive):
            raise FairexpError(f"Column {column!r} holds the inputs, so it cannot give the label or groups.")
        return column, target, sensitive

    def _roles(self, table: pd.DataFrame, column: str, partition: np.ndarray) -> tuple[Roles, list[int]]:
        _, target, sensitive = self._columns(list(dict.fromkeys([column, *table.columns])))
        labelled = assign_roles(
            table.drop(columns=column, errors="ignore"),
            target=target,
            sensitive=sensitive,
            positive=self.positive,
            cut=self.cut,
            negative=self.negative,
            row_columns=self.row_columns,
            suspects_repeats=True,
        )
        used = labelled.sensitive.index.tolist()
        skipped = {"no label": labelled.unlabelled_rows, "another label": labelled.other_label_rows}
        roles = Roles(
            target,
            labelled.labels,
            labelled.group_columns,
            labelled.groups,
            partition[used] if labelled.partition is None else labelled.partition,
            column,
            [f"{rows:,} more rows have {what} and are left out." for what, rows in skipped.items() if rows],
            labelled.weights,
            labelled.people,
            labelled.times,
            labelled.membership,
            labelled.doubts,
            labelled.attributes,
        )
        return roles, used


def spellings(column: object) -> list[str]:
    """The headers that `find_column` would take for this name, letter case apart."""
    name = str(column)
    return [name, name.replace("_", " "), name.replace(" ", "_")]
