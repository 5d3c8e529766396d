"""A table as a job sees it: split, screened and encoded. Its DataModule wraps this, and only networks need that."""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fairexp.storage import digest, write_json
from fairexp.tables.bundled import toy
from fairexp.tables.cuts import Cut
from fairexp.tables.encoding import Matrix, TableEncoder
from fairexp.tables.labelled import LabelledTable
from fairexp.tables.rows import DataContext, Rows
from fairexp.tables.screening import screen_columns
from fairexp.tables.sources import load_table, table_file, table_fingerprint
from fairexp.tables.splits import TEST, thinned

ENCODING_FILE = "encoding.json"
SHARE_SET_ASIDE = 0.3


class PreparedTable(ABC):
    """A subclass supplies `check`, `fingerprint` and `read`. The encoding sees the training rows alone."""

    kind: ClassVar[str] = "table"
    scales_numbers: ClassVar[bool] = True
    screens_columns: ClassVar[bool] = False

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
        )

    @cached_property
    def left_out(self) -> dict[str, str]:
        if not self.screens_columns:
            return {}
        table = self.table
        return screen_columns(table.features, table.labels.codes, self.rows.splits["train"], table.dates)

    @cached_property
    def encoder(self) -> TableEncoder:
        table, train = self.table, self.rows.splits["train"]
        features = table.features.drop(columns=list(self.left_out))
        if not self.screens_columns:
            return TableEncoder.fit(features, train, self.scales_numbers)
        encoder = TableEncoder.fit_robustly(
            features, train, table.weights, dates=table.dates, warn_of_wild=False
        )
        encoder.warn_of_wild_cells(features, of_a_file=True)
        encoder.warn_of_new_cells(features, np.concatenate(list(self.rows.splits.values()))[len(train) :])
        return encoder

    @property
    def width(self) -> int:
        return len(self.encoder.feature_names)

    def encoded(self, ids: NDArray[np.int64]) -> Matrix:
        """These rows as numbers and indicators, sparse if most entries are zero."""
        return self.encoder.transform(self.table.features, ids, warn_of_new=False)

    def native(self, ids: NDArray[np.int64]) -> NDArray[np.float64]:
        """These rows as trees take them."""
        return self.encoder.native(self.table.features, ids)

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


class ToyTable(PreparedTable):
    scales_numbers = False

    def __init__(self, context: DataContext, outlier: bool = False, val: float = 0.0) -> None:
        super().__init__(context, val)
        self.outlier = outlier

    def check(self) -> None:
        """The points are drawn from the seed."""

    def fingerprint(self) -> str:
        return digest(toy(0, self.outlier).features.round(9).to_numpy().tolist())

    def read(self) -> LabelledTable:
        return toy(self.context.seed, self.outlier)


class TableFile(PreparedTable):
    """A table that `fairexp.tables.sources` reads, under the name `source`."""

    source: ClassVar[str]

    def __init__(
        self,
        context: DataContext,
        sensitive: str | list[str] | None = None,
        path: str | None = None,
        cut: Cut = None,
        val: float = 0.0,
        test: float = 0.33,
        *,
        drop: str | list[str] | None = None,
    ) -> None:
        super().__init__(context, val, test)
        self.options: dict[str, Any] = {"name": self.source, "sensitive": sensitive, "path": path, "cut": cut}
        self.options.update(drop=drop)

    def check(self) -> None:
        table_file(self.options)

    def fingerprint(self) -> str:
        return table_fingerprint(self.options)

    def read(self) -> LabelledTable:
        return load_table(self.options)


class AdultTable(TableFile):
    source = "adult"

    def __init__(
        self,
        context: DataContext,
        sensitive: str | list[str] | None = None,
        path: str | None = None,
        cut: Cut = None,
        val: float = 0.0,
        test: float = 0.33,
        weight: str | None = None,
        drop: str | list[str] | None = None,
    ) -> None:
        super().__init__(context, sensitive, path, cut, val, test, drop=drop)
        self.options.update(weight=weight)


class CompasTable(TableFile):
    source = "compas"


class GermanTable(TableFile):
    source = "german"


class OwnTable(TableFile):
    source = "table"
    screens_columns = True

    def __init__(
        self,
        context: DataContext,
        path: str | None = None,
        target: str | None = None,
        positive: str | None = None,
        sensitive: str | list[str] | None = None,
        drop: str | list[str] | None = None,
        cut: Cut = None,
        sheet: str | None = None,
        decimal: str | None = None,
        missing: str | list[str] | dict[str, Any] | None = None,
        val: float = 0.2,
        test: float = 0.2,
        *,
        negative: str | list[str] | None = None,
        weight: str | None = None,
        person: str | None = None,
        time: str | None = None,
        split: str | None = None,
        membership: str | list[str] | None = None,
        categorical: str | list[str] | None = None,
        dates: str | list[str] | dict[str, str | None] | None = None,
        header: int | None = None,
    ) -> None:
        super().__init__(context, sensitive, path, cut, val, test)
        self.options.update(target=target, positive=positive, negative=negative, drop=drop)
        self.options.update(weight=weight, person=person, time=time, split=split, membership=membership)
        self.options.update(
            sheet=sheet, header=header, decimal=decimal, missing=missing, categorical=categorical, dates=dates
        )


# What lies beneath each DataModule that a config names, so that a job can have it without importing Lightning.
BENEATH: dict[str, type[PreparedTable]] = {
    "fairexp.data.tabular.Adult": AdultTable,
    "fairexp.data.tabular.Compas": CompasTable,
    "fairexp.data.tabular.German": GermanTable,
    "fairexp.data.tabular.Table": OwnTable,
    "fairexp.data.tabular.Toy": ToyTable,
}
