"""The one table of counts from which every rate and gap is derived."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairexp.groups import FALSE_POSITIVE, SELECTION, TRUE_POSITIVE, Condition, Groups
from fairexp.metrics.intervals import wilson

UNKNOWN_NAME = "(unknown)"


def cells_of(labels: NDArray[Any], groups: Groups) -> NDArray[np.int64]:
    """Each row's place in a flattened table by group and label, whose last group is the unknown one."""
    return (groups.codes % (len(groups.names) + 1)) * 2 + labels


def cell_sizes(labels: NDArray[Any], groups: Groups) -> NDArray[np.int64]:
    """Rows by group and label, of shape (groups + 1, 2)."""
    return np.bincount(cells_of(labels, groups), minlength=2 * len(groups.names) + 2).reshape(-1, 2)


def share(part: NDArray[Any], whole: NDArray[Any]) -> NDArray[np.float64]:
    """part / whole, and NaN where there is no whole: an undefined rate is never 0."""
    return np.divide(part, whole, out=np.full(np.shape(part), np.nan), where=whole > 0)


@dataclass(frozen=True)
class GroupCounts:
    """Rows by group, label and decision, of shape (groups + 1, 2, 2). The unknown group is last."""

    names: tuple[str, ...]
    table: NDArray[np.int64]

    @classmethod
    def of(cls, decisions: NDArray[Any], labels: NDArray[Any], groups: Groups) -> "GroupCounts":
        return cls.of_cells(decisions, cells_of(labels, groups), groups.names)

    @classmethod
    def of_cells(cls, decisions: NDArray[Any], cells: NDArray[Any], names: tuple[str, ...]) -> "GroupCounts":
        flat = np.bincount(cells * 2 + decisions, minlength=4 * len(names) + 4)
        return cls(names, flat.reshape(-1, 2, 2))

    def __add__(self, other: "GroupCounts") -> "GroupCounts":
        if self.names != other.names:
            raise ValueError(f"Counts of {self.names} cannot be added to counts of {other.names}.")
        return GroupCounts(self.names, self.table + other.table)

    @property
    def n(self) -> int:
        return int(self.table.sum())

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.table.sum(axis=0)) / self.n)

    @property
    def majority_accuracy(self) -> float:
        """What always giving the commoner label would score."""
        return float(self.table.sum(axis=(0, 2)).max() / self.n)

    @property
    def decisions(self) -> NDArray[np.int64]:
        """How many negative and how many positive decisions were made."""
        return self.table.sum(axis=(0, 1))

    def fraction(self, condition: Condition) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each known group: its positive decisions, and its rows, among those the condition looks at."""
        looked_at = self.table[:-1, list(condition.labels)].sum(axis=1)
        return looked_at[:, 1], looked_at.sum(axis=1)

    def rates(self, condition: Condition) -> NDArray[np.float64]:
        return share(*self.fraction(condition))

    def by_group(self, confidence: float = 0.95, before: "GroupCounts | None" = None) -> pd.DataFrame:
        """Every group's size and rates, with Wilson intervals. Unknown rows are shown and have no rates.

        `before` adds the rates of another model on the same rows.
        """
        return pd.DataFrame(self.columns_by_group(confidence, before))

    def columns_by_group(
        self, confidence: float = 0.95, before: "GroupCounts | None" = None
    ) -> dict[str, NDArray[Any]]:
        known = self.table[:-1]
        fractions = {each.rate: self.fraction(each) for each in (SELECTION, TRUE_POSITIVE, FALSE_POSITIVE)}
        fractions["ppv"] = known[:, 1, 1], known[:, :, 1].sum(axis=1)
        fractions["accuracy"] = known[:, 0, 0] + known[:, 1, 1], known.sum(axis=(1, 2))
        columns = {"group": np.array([*self.names, UNKNOWN_NAME]), "n": self.table.sum(axis=(1, 2))}
        for rate, (part, whole) in fractions.items():
            low, high = wilson(part, whole, (1 - confidence) / 2)
            for name, values in ((rate, share(part, whole)), (f"{rate}_low", low), (f"{rate}_high", high)):
                columns[name] = np.append(values, np.nan)
        if before is not None:
            earlier = before.columns_by_group(confidence)
            columns |= {f"{rate}_before": earlier[rate] for rate in fractions}
        shown = len(self.names) + bool(self.table[-1].any())
        return {name: values[:shown] for name, values in columns.items()}
