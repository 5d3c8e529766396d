"""The interface that every data set implements, and the data loaders that are built on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, Dataset

from fairexp.data.order import BatchPlan, TrainingOrder, scoring_batches
from fairexp.tables.rows import DataContext, Rows
from fairexp.tables.schema import Schema
from fairexp.tables.splits import thinned

# Tables: float (rows, features). Images: uint8 (rows, 3, height, width). Text: input_ids and attention_mask.
Inputs = Any


class Batch(NamedTuple):
    inputs: Inputs
    label: torch.Tensor
    group: torch.Tensor
    row: torch.Tensor


class FairDataModule(LightningDataModule, ABC):
    """A data set defines its rows and how to fetch their inputs. This class does the batching.

    The constructor takes a DataContext, then the keys of its YAML file, and must only store those options.
    """

    kind: ClassVar[str]

    def __init__(self, context: DataContext) -> None:
        super().__init__()
        self.context = context
        self.plan = BatchPlan()
        self._rows: Rows | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Drop the Trainer, which cannot be pickled. On macOS and Windows, loader workers get the data by pickle."""
        return vars(self) | {"trainer": None}

    @abstractmethod
    def check(self) -> None:
        """Check that the files exist, without reading them. The error says where to get them and where to put them."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Return a digest of the data's content, which depends on neither the files' location nor the seed."""

    @abstractmethod
    def load(self) -> Rows:
        """Read the labels, groups and splits, and make `inputs` ready, filling any cache under a lock."""

    @abstractmethod
    def inputs(self, rows: NDArray[np.int64]) -> Inputs:
        """The inputs of these row ids, as one batch."""

    @abstractmethod
    def save_reader(self, folder: Path) -> None:
        """Save in a new folder whatever `fairexp predict` needs to turn a raw row into inputs."""

    @property
    def width(self) -> int | None:
        """How many features a table has, or how many pixels a picture has along a side."""
        return None

    @property
    def schema(self) -> Schema:
        """How the user's table was read, if the rows come from one."""
        return Schema()

    @property
    def lengths(self) -> NDArray[np.int64] | None:
        """Each row's length, if rows differ in it, so that rows of like length can share a batch."""
        return None

    def prepare_data(self) -> None:
        """Fill the caches, so that later jobs find them ready."""
        self.setup()

    def setup(self, stage: str | None = None) -> None:
        if self._rows is None:
            rows = self.load()
            self._rows = replace(rows, splits=thinned(rows.splits, self.context.max_rows))

    @property
    def rows(self) -> Rows:
        self.setup()
        assert self._rows is not None
        return self._rows

    def describe(self) -> list[str]:
        """Return a summary of how the data was read, for the user to check."""
        return self.rows.describe()

    def batch(self, ids: NDArray[np.int64]) -> Batch:
        labels = self.rows.labels.codes[ids]
        groups = self.rows.groups.codes[ids]
        return Batch(self.inputs(ids), torch.from_numpy(labels), torch.from_numpy(groups), torch.tensor(ids))

    def training_order(self, first_step: Callable[[], int] = int) -> TrainingOrder:
        return TrainingOrder(
            self.rows.splits["train"], self.plan, self.context.seed, self.lengths, first_step
        )

    def train_dataloader(self) -> DataLoader[Batch]:
        return self._loader(self.training_order(lambda: self.trainer.global_step if self.trainer else 0))

    def val_dataloader(self) -> DataLoader[Batch]:
        return self.scoring_dataloader(self.tuning_rows())

    def predict_dataloader(self) -> DataLoader[Batch]:
        return self.scoring_dataloader(np.concatenate(list(self.rows.splits.values())))

    def scoring_dataloader(self, ids: NDArray[np.int64]) -> DataLoader[Batch]:
        return self._loader(scoring_batches(ids, self.plan, self.lengths))

    def tuning_rows(self) -> NDArray[np.int64]:
        """Return the half of the validation rows that may guide training. The other half stays unseen for a
        guarantee.
        """
        return self.rows.splits["val"][self.rows.sample_of("val").evenly(0.5)]

    def _loader(self, batches: Iterable[NDArray[np.int64]]) -> DataLoader[Batch]:
        # Whole batches are fetched at once, which is far faster than collating single rows.
        return DataLoader(
            _Batches(self.batch),
            batch_size=None,
            sampler=batches,
            num_workers=self.plan.workers,
            pin_memory=self.plan.pin_memory,
        )


class _Batches(Dataset[Batch]):
    def __init__(self, fetch: Callable[[NDArray[np.int64]], Batch]) -> None:
        self.fetch = fetch

    def __getitem__(self, ids: NDArray[np.int64]) -> Batch:
        return self.fetch(ids)
