"""Labelled rows with their weights and people. A cell is one combination of a group and a label."""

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
    """The labels and groups of some rows. Every array has the shape (n_rows,), except `membership`.

    - `people`: the number of the person that each row is about.
    - `membership`: the probability of each group, of shape (n_rows, n_groups), if the groups are not observed.
      Every row of `groups` is then unknown, and only its names are used.
    - `attributes`: the groups of each sensitive column, if there are several columns.
    - `strata`: the levels within which groups are compared.
    - `offsets`: the logits of a model that is being corrected.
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
        def at_rows(values: NDArray[Any] | None) -> NDArray[Any] | None:
            return None if values is None else values[rows]

        return type(self)(
            labels=self.labels[rows],
            groups=self.groups.take(rows),
            weights=at_rows(self.weights),
            people=at_rows(self.people),
            membership=at_rows(self.membership),
            attributes={name: groups.take(rows) for name, groups in self.attributes.items()},
            strata=None if self.strata is None else self.strata.take(rows),
            offsets=at_rows(self.offsets),
        )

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
        """The number of rows with a nonzero weight, by group and label, of shape (groups + 1, 2)."""
        return self.by_cell(None if self.weights is None else self.weights > 0)

    def by_cell(self, values: NDArray[Any] | None) -> Floats:
        """Sum `values`, or count the rows, by group and label. The result has the shape (groups + 1, 2).

        With `membership`, a row is shared among the groups by its probabilities.
        """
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
