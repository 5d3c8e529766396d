"""Some rows' labels, groups, weights and people: all that a constraint knows of the data."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairexp.arrays import Floats
from fairexp.metrics.cells import LabelledRows
from fairexp.metrics.counts import GroupCounts
from fairexp.metrics.groups import Condition, View
from fairexp.metrics.probable import ProbableCounts, loadings
from fairexp.metrics.views import regrouped
from fairexp.metrics.weighted import WeightedCounts


class Sample(LabelledRows):
    """It turns decisions into counts, and multipliers into each row's c."""

    def seen_by(self, view: View | None) -> tuple["Sample", Floats | float]:
        """These rows under a view's groups, and by what it multiplies their weights."""
        if view is None:
            return self, 1.0
        if view not in (seen := vars(self).setdefault("_seen", {})):
            groups, factors = regrouped(self, view)
            weights = self.weights if factors is None else self.weighted(factors)
            seen[view] = (
                Sample(self.labels, groups, weights, self.people),
                1.0 if factors is None else factors,
            )
        return seen[view]

    def counts(self, decisions: NDArray[Any]) -> GroupCounts:
        """`decisions` says which rows get the positive decision, or holds each row's chance of it."""
        if not (self.attributes or self.strata):
            return self._counts(decisions)
        return replace(
            self._counts(decisions), in_view=cache(lambda view: self.seen_by(view)[0].counts(decisions))
        )

    def _counts(self, decisions: NDArray[Any]) -> GroupCounts:
        names = self.groups.names
        is_plain = self.weights is None and self.people is None and self.membership is None
        if is_plain and decisions.dtype.kind != "f":
            flat = np.bincount(2 * self.cells + decisions, minlength=4 * len(names) + 4)
            return GroupCounts(names, flat.reshape(-1, 2, 2))
        positive = self.by_cell(self.weighted(decisions.astype(float)))
        table = np.stack([self.by_cell(self.weighted(1.0 - decisions)), positive], axis=-1)
        if is_plain:
            return GroupCounts(names, table)
        return (WeightedCounts if self.membership is None else ProbableCounts)(names, table, self, decisions)

    def rates(self, values: Floats, conditions: Sequence[Condition]) -> Floats:
        """The mean of any value, by condition and group, estimated as a rate is. It is 0 with no rows."""
        if conditions[0].view is not None:
            return np.vstack([seen.rates(values, own) for seen, _, own in self._apart(conditions)])
        if self.membership is not None:
            weighted = self.weighted(values) / len(self)
            return np.array([weighted @ loadings(self, self, each.labels) for each in conditions])
        sums = over_conditions(self.by_cell(self.weighted(values)), conditions)
        return sums / np.maximum(over_conditions(self.sizes, conditions), 1e-300)

    def shares(self, conditions: Sequence[Condition]) -> Floats:
        """Each condition's and group's share of all rows, unknown ones included."""
        if conditions[0].view is not None:
            return np.vstack([seen.shares(own) for seen, _, own in self._apart(conditions)])
        return over_conditions(self.sizes, conditions) / len(self)

    def row_multipliers(
        self, multipliers: Floats, conditions: Sequence[Condition], rows: "Sample | None" = None
    ) -> Floats:
        """Each row's c: mean(weight * c * decision) is the sum of each multiplier times its rate.

        The shares are this sample's, also when c is wanted for other `rows`.
        """
        rows = self if rows is None else rows
        if conditions[0].view is not None:
            views = zip(self._apart(conditions), rows._apart(conditions), multipliers, strict=True)
            return sum(
                factors * seen.row_multipliers(each[None], own, theirs)
                for (seen, _, own), (theirs, factors, _), each in views
            )  # type: ignore[return-value]
        if self.membership is not None:
            parts = zip(conditions, multipliers, strict=True)
            return np.sum([loadings(self, rows, each.labels) @ own for each, own in parts], axis=0)
        return self.cell_multipliers(multipliers, conditions).ravel().take(rows.cells)

    def cell_multipliers(self, multipliers: Floats, conditions: Sequence[Condition]) -> Floats:
        """c by group and label, of shape (groups + 1, 2). It is 0 for the unknown group."""
        table, shares = np.zeros(self.sizes.shape), self.shares(conditions)
        for condition, values in zip(conditions, multipliers / np.where(shares > 0, shares, 1), strict=True):
            table[:-1, list(condition.labels)] = values[:, None]
        return table

    def _apart(
        self, conditions: Sequence[Condition]
    ) -> list[tuple["Sample", Floats | float, list[Condition]]]:
        return [(*self.seen_by(each.view), [replace(each, view=None)]) for each in conditions]

    def evenly(self, part: float) -> NDArray[np.bool_]:
        """Mark this part of the people, spread evenly from the first on. It looks at nothing else."""
        places = np.arange(len(self)) if self.people is None else pd.factorize(self.people)[0]
        return np.ceil((places + 1) * part) > np.ceil(places * part)


def over_conditions(by_cell: NDArray[Any], conditions: Sequence[Condition]) -> NDArray[Any]:
    """Sum a table by group and label over the labels of each condition."""
    return np.array([by_cell[:-1, list(each.labels)].sum(axis=1) for each in conditions])
