"""DataModules for tables: the bundled ones, the toy data, and a file of the user's own."""

from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from fairexp.data.base import FairDataModule
from fairexp.tables.dataset import Dataset
from fairexp.tables.encoding import Matrix, dense
from fairexp.tables.prepared import AdultTable, CompasTable, GermanTable, OwnTable, ToyTable
from fairexp.tables.rows import DataContext, Rows


class TabularData(Dataset, FairDataModule):
    """A Dataset that also gives batches. A subclass supplies `check`, `fingerprint` and `read`."""

    def __init__(self, context: DataContext, val: float = 0.0, test: float = 0.0) -> None:
        FairDataModule.__init__(self, context)
        Dataset.__init__(self, context, val, test)

    def load(self) -> Rows:
        return self.rows

    def inputs(self, rows: NDArray[np.int64]) -> torch.Tensor:
        places, matrix = self._used
        return torch.from_numpy(dense(matrix[places[rows]]))

    @cached_property
    def _used(self) -> tuple[NDArray[np.int64], Matrix]:
        """Return each row id's position in one encoded matrix of all the splits, and that matrix."""
        ids = np.concatenate(list(self.rows.splits.values()))
        places = np.zeros(len(self.rows.groups), dtype=np.int64)
        places[ids] = np.arange(len(ids))
        return places, self.encoded(ids).astype(np.float32)


class Toy(ToyTable, TabularData):
    pass


class Adult(AdultTable, TabularData):
    pass


class Compas(CompasTable, TabularData):
    pass


class German(GermanTable, TabularData):
    pass


class Table(OwnTable, TabularData):
    pass
