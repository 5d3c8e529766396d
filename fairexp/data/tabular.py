"""DataModules for tables: the bundled ones, the toy data, and a file of the user's own."""

from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse

from fairexp.data.base import DataContext, FairDataModule, Rows
from fairexp.storage import digest, read_json, write_json
from fairexp.tables.bundled import toy
from fairexp.tables.encoding import LevelColumn, Matrix, TableEncoder
from fairexp.tables.labelled import LabelledTable
from fairexp.tables.reading import read_table
from fairexp.tables.screening import screen_columns
from fairexp.tables.sources import load_table, table_file, table_fingerprint
from fairexp.tables.splits import random_splits, thinned

ENCODING_FILE = "encoding.json"
SHARE_SET_ASIDE = 0.3
BATCH_ENTRIES = 2**22


class TabularData(FairDataModule):
    """A subclass supplies `read`. The encoding, and the choice of columns, see the training rows alone."""

    kind = "table"
    scales_numbers: ClassVar[bool] = True
    screens_columns: ClassVar[bool] = False

    def __init__(self, context: DataContext, val: float = 0.0, test: float = 0.0) -> None:
        super().__init__(context)
        self.val, self.test = val, test

    @abstractmethod
    def read(self) -> LabelledTable: ...

    def prepare_data(self) -> None:
        """A table has no cache to fill."""

    def load(self) -> Rows:
        table = self.read()
        val = SHARE_SET_ASIDE * (1 - self.test) if self.context.needs_validation else self.val
        splits = thinned(
            random_splits(len(table.features), val, self.test, self.context.seed), self.context.max_rows
        )
        train = splits["train"]
        left_out = screen_columns(table.features, table.labels.codes, train) if self.screens_columns else {}
        self.encoder = TableEncoder.fit(
            table.features.drop(columns=list(left_out)), train, self.scales_numbers
        )
        # Levels that fall wholly among the held-out rows are a matter of course, not a cause for warning.
        self.matrices = {
            name: self.encoder.transform(table.features, ids, False) for name, ids in splits.items()
        }
        self._description = [
            *table.describe(),
            *(f"Column {name!r} is used: {how}" for name, how in self.encoder.describe().items()),
            *(f"Column {name!r} is left out: {why}" for name, why in (table.left_out | left_out).items()),
        ]
        return Rows(table.target, table.labels, list(table.sensitive), table.groups, splits)

    def describe(self) -> list[str]:
        brief = super().describe()
        return self._description if self.screens_columns else brief

    @property
    def width(self) -> int:
        return self.matrix("train").shape[1]

    def matrix(self, split: str) -> Matrix:
        """A split's encoded rows, sparse if most entries are zero."""
        self.setup()
        return self.matrices[split]

    def inputs(self, rows: NDArray[np.int64]) -> torch.Tensor:
        batch = np.empty((len(rows), self.width), dtype=np.float32)
        for split, ids in self.rows.splits.items():
            positions = np.minimum(np.searchsorted(ids, rows), len(ids) - 1)
            if (found := ids[positions] == rows).any():
                batch[found] = dense(self.matrices[split][positions[found]])
        return torch.from_numpy(batch)

    def save_reader(self, folder: Path) -> None:
        write_json(folder / ENCODING_FILE, self.encoder.to_json())


def read_rows(
    folder: Path, source: Path, **table_options: Any
) -> tuple[pd.DataFrame, Iterator[torch.Tensor]]:
    """New rows, and their inputs in batches, under the encoding that `save_reader` stored in `folder`."""
    encoder = TableEncoder.from_json(read_json(folder / ENCODING_FILE))
    # Categories are read as text, or a file whose codes happen to be all digits would turn 01 into 1.
    levels = [column.name for column in encoder.columns if isinstance(column, LevelColumn)]
    table = read_table(source, categories=levels, keep_empty_rows=True, **table_options)
    matrix = encoder.transform(table)
    encoder.warn_of_other_scales(table)
    step = max(1, BATCH_ENTRIES // matrix.shape[1])
    return table, (
        torch.from_numpy(dense(matrix[start : start + step])) for start in range(0, len(table), step)
    )


def dense(matrix: Matrix) -> NDArray[np.float64]:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


class Toy(TabularData):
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


class TableFile(TabularData):
    """A table that `fairexp.tables.sources` reads, under the name `source`."""

    source: ClassVar[str]

    def __init__(
        self,
        context: DataContext,
        sensitive: str | list[str] | None = None,
        path: str | None = None,
        cut: float | None = None,
        val: float = 0.0,
        test: float = 0.33,
    ) -> None:
        super().__init__(context, val, test)
        self.options: dict[str, Any] = {"name": self.source, "sensitive": sensitive, "path": path, "cut": cut}

    def check(self) -> None:
        table_file(self.options)

    def fingerprint(self) -> str:
        return table_fingerprint(self.options)

    def read(self) -> LabelledTable:
        return load_table(self.options)


class Adult(TableFile):
    source = "adult"


class Compas(TableFile):
    source = "compas"


class German(TableFile):
    source = "german"


class Table(TableFile):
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
        cut: float | None = None,
        sheet: str | None = None,
        decimal: str | None = None,
        missing: list[str] | None = None,
        val: float = 0.2,
        test: float = 0.2,
    ) -> None:
        super().__init__(context, sensitive, path, cut, val, test)
        self.options.update(
            target=target, positive=positive, drop=drop, sheet=sheet, decimal=decimal, missing=missing
        )
