"""A table as a fit sees it: split, screened and encoded. A file and a DataFrame both become one."""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fairexp.storage import write_json
from fairexp.tables.encoding import Matrix, TableEncoder
from fairexp.tables.labelled import LabelledTable
from fairexp.tables.rows import DataContext, Rows
from fairexp.tables.schema import Schema
from fairexp.tables.screening import screen, tell_of
from fairexp.tables.splits import TEST, thinned

ENCODING_FILE = "encoding.json"
SHARE_SET_ASIDE = 0.3


class Dataset(ABC):
    """A subclass supplies `check`, `fingerprint` and `read`. The encoding sees the training rows alone."""

    kind: ClassVar[str] = "table"
    scales_numbers: ClassVar[bool] = True
    screens_columns: bool = False

    def __init__(self, context: DataContext, val: float = 0.0, test: float = 0.0) -> None:
        self.context, self.val, self.test = context, val, test

    @abstractmethod
    def check(self) -> None:
        """Say at once, without reading them, if the files are missing."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A digest of the data's content. It does not depend on where the files lie, nor on the seed."""

    @abstractmethod
    def read(self) -> LabelledTable: ...

    def prepare_data(self) -> None:  # noqa: B027
        """A table has no cache to fill."""

    @cached_property
    def table(self) -> LabelledTable:
        return self.read()

    @cached_property
    def rows(self) -> Rows:
        table, context = self.table, self.context
        spare = SHARE_SET_ASIDE * (1 if table.splitter.has_own(TEST) else 1 - self.test)
        splits = context.splits(table.splitter, table.sample, self.val, self.test, spare)
        return Rows(
            table.target,
            table.labels,
            table.group_columns,
            table.groups,
            thinned(splits, context.max_rows),
            table.weights,
            table.people,
            table.membership,
            table.doubts,
            table.attributes,
            table.strata,
            table.strata_columns,
            table.offsets,
            table.offset_column,
            table.has_outcomes,
        )

    @cached_property
    def left_out(self) -> dict[str, str]:
        """The features that screening leaves out, each with its reason."""
        if not self.screens_columns:
            return {}
        tell_of(left_out := screen(self.table, self.rows.splits["train"]), self.table.schema)
        return left_out

    @cached_property
    def schema(self) -> Schema:
        """With nothing left open, so that a table which is read by it needs no inference."""
        return self.table.schema.with_roles(self.left_out, self.table.features.columns)

    @cached_property
    def encoder(self) -> TableEncoder:
        table, train = self.table, self.rows.splits["train"]
        features = table.features.drop(columns=list(self.left_out))
        if not self.screens_columns:
            return TableEncoder.fit(features, train, self.scales_numbers)
        people = np.arange(len(features)) if table.people is None else table.people
        encoder = TableEncoder.fit_robustly(
            features,
            train,
            table.weights,
            schema=table.schema,
            people=people,
            warn_of_wild=False,
        )
        encoder.warn_of_wild_cells(features)
        encoder.warn_of_new_cells(features, np.concatenate(list(self.rows.splits.values()))[len(train) :])
        return encoder

    @property
    def offered_columns(self) -> list[str]:
        """Those that the user gave no other role, in order, whether or not the model may use them."""
        entries = self.table.schema.columns
        features = self.table.features.columns
        return [
            name for name, entry in entries.items() if name in features or "role" in entry.reasons
        ] or list(features)

    @property
    def width(self) -> int:
        return len(self.encoder.feature_names)

    def encoded(self, ids: NDArray[np.int64]) -> Matrix:
        """These rows as numbers and indicators, sparse if most entries are zero."""
        return self.encoder.transform(self.table.features, ids, warn_of_new=False)

    def native(self, ids: NDArray[np.int64]) -> NDArray[np.float64]:
        """These rows as trees take them."""
        return self.encoder.native(self.table.features, ids)

    @property
    def label_values(self) -> tuple[Any, Any]:
        """The negative and the positive label, as a user's estimator should see them."""
        names = self.table.labels.negative, self.table.labels.positive
        return (int(names[0]), int(names[1])) if all(each.lstrip("-").isdigit() for each in names) else names

    def describe(self) -> list[str]:
        """What was understood, for the user to check."""
        if not self.screens_columns:
            return self.rows.describe()
        left_out = self.table.left_out | self.left_out
        return [
            *self.table.describe(),
            *(f"Column {name!r} is used: {how}" for name, how in self.encoder.describe().items()),
            *(f"Column {name!r} is left out: {why}" for name, why in left_out.items()),
        ]

    def save_reader(self, folder: Path) -> None:
        write_json(folder / ENCODING_FILE, self.encoder.to_json())
