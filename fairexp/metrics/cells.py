"""Rows by cell, which is a group and a label, with their weights and people."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fairexp.arrays import Floats
from fairexp.metrics.counts import cells_of
from fairexp.metrics.groups import Groups


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """`people` numbers who each row is about. `membership`, of shape (rows, groups), holds the probability of
    each group where groups are not known: every row of `groups` is then unknown, and only its names count.
    `attributes` has each sensitive column's own groups, where there are several, and `strata` the levels to compare
    within. `offsets` are the logits of a model that is being corrected.
    """

    labels: NDArray[np.int64]
    groups: Groups
    weights: Floats | None = None
    people: NDArray[np.int64] | None = None
    membership: Floats | None = None
    attributes: Mapping[str, Groups] = field(default_factory=dict)
    strata: Groups | None = None
    offsets: Floats | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: NDArray[Any]) -> Self:
        optional = (self.weights, self.people, self.membership)
        taken: list[Any] = [None if each is None else each[rows] for each in optional]
        attributes = {name: groups.take(rows) for name, groups in self.attributes.items()}
        strata = None if self.strata is None else self.strata.take(rows)
        offsets = None if self.offsets is None else self.offsets[rows]
        apart: list[Any] = [attributes, strata, offsets]
        return type(self)(self.labels[rows], self.groups.take(rows), *taken, *apart)

    @cached_property
    def cells(self) -> NDArray[np.int64]:
        return cells_of(self.labels, self.groups)

    @cached_property
    def flip(self) -> Floats:
        """1 for a negative row and -1 for a positive one, so that flip * logit > 0 is a mistake."""
        return 1.0 - 2.0 * self.labels

    @cached_property
    def relative_weights(self) -> Floats | None:
        """The weights with a mean of 1, so that a weighted count still reads as a number of rows."""
        return None if self.weights is None else self.weights / self.weights.mean()

    @cached_property
    def sizes(self) -> Floats:
        """The relative weight by group and label, of shape (groups + 1, 2). The unknown group is last."""
        return self.by_cell(self.relative_weights)

    @cached_property
    def rows_by_cell(self) -> Floats:
        """The same for rows, each of which counts once unless it has no weight."""
        return self.by_cell(None if self.weights is None else self.weights > 0)

    def by_cell(self, values: NDArray[Any] | None) -> Floats:
        """Sum a value, by default 1, by group and label. A row of probable group is shared out."""
        if self.membership is None:
            sums: NDArray[Any] = np.bincount(self.cells, values, 2 * len(self.groups.names) + 2)
            return sums.reshape(-1, 2)
        by_label = np.eye(2)[self.labels] * (1.0 if values is None else values[:, None])
        known = self.membership.T @ by_label
        return np.vstack([known, (by_label.sum(axis=0) - known.sum(axis=0)).round(6).clip(min=0)])

    def weighted(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self.relative_weights is None else values * self.relative_weights

    def mean(self, values: NDArray[Any]) -> float:
        return float(self.weighted(values).mean())
