"""A target as linear inequalities on the groups' rates of the wanted decision: A @ rates <= b.

The search, the room for chance, the verdict and the promise all read these rows. A new kind of target adds rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fairexp.arrays import Floats
from fairexp.metrics.counts import GroupCounts
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.intervals import wilson
from fairexp.metrics.ratios import wanted_evidence
from fairexp.metrics.score_test import margin_of_proof

Places = NDArray[np.intp]

AS_GOOD_AS_KNOWN = 1e9  # rows
# After the comparison's judged cells come two whose rates are known. A floor compares a cell with one of them.
KNOWN_RATES = np.array([0.0, 1.0])
NEVER, ALWAYS = -2, -1


@dataclass(frozen=True, eq=False)
class Inequalities:
    """Row k says that scale[k] * rate[high[k]] - rate[low[k]] <= allowance[k]. A cell is one group in one condition."""

    comparison: Comparison
    high: Places
    low: Places
    scale: Floats
    allowance: Floats

    def __len__(self) -> int:
        return len(self.allowance)

    @property
    def is_floor(self) -> NDArray[np.bool_]:
        return (self.high < 0) | (self.low < 0)

    @cached_property
    def conditions(self) -> Places:
        """The place of each row's condition."""
        return np.nonzero(self.comparison.judged)[0][np.maximum(self.high, self.low)]

    def only(self, rows: NDArray[np.bool_] | Places) -> Self:
        parts = {name: getattr(self, name)[rows] for name in ("high", "low", "scale", "allowance")}
        return replace(self, **parts)

    def matrix(self) -> Floats:
        """A, over the judged cells."""
        matrix, rows = (
            np.zeros((len(self), self.comparison.judged.sum() + len(KNOWN_RATES))),
            np.arange(len(self)),
        )
        matrix[rows, self.high], matrix[rows, self.low] = self.scale, -1.0
        return matrix[:, : -len(KNOWN_RATES)]

    def cells(self, rates: Floats) -> Floats:
        """From rates by condition and group."""
        return np.append(rates[self.comparison.judged], KNOWN_RATES)

    def slack(self, cells: Floats) -> Floats:
        """b - A @ rates. A row holds where this is 0 or more."""
        return self.allowance - self.scale * cells[..., self.high] + cells[..., self.low]

    def errors(self, variances: Floats) -> Floats:
        """Each row's standard error, from its cells' variances. The groups of one condition share no rows."""
        return np.sqrt(self.scale**2 * variances[..., self.high] + variances[..., self.low])

    def excess(self, counts: GroupCounts) -> float:
        """How far some rows are from meeting every inequality. Zero or less meets them."""
        cells = self.cells(self.comparison.wanted_rates(counts))
        # Rounded, so that 60% against 75% meets four-fifths.
        return np.inf if np.isnan(cells).any() else round(float(-self.slack(cells).min(initial=np.inf)), 12)

    def evidence(self, counts: GroupCounts) -> tuple[Floats, Floats]:
        """Each cell's wanted decisions and effective rows."""
        comparison = self.comparison
        found = [
            wanted_evidence(counts.under(each), comparison.wanted, each.rate)
            for each in comparison.conditions
        ]
        hits, rows = np.array(found, dtype=float).transpose(1, 0, 2)[:, comparison.judged]
        return np.append(hits, AS_GOOD_AS_KNOWN * KNOWN_RATES), np.append(
            rows, [AS_GOOD_AS_KNOWN] * len(KNOWN_RATES)
        )

    def margins(self, counts: GroupCounts, risk: float) -> Floats:
        """Each inequality is proved where its margin is 0 or more."""
        hits, rows = self.evidence(counts)
        if not (rows > 0).all():
            return np.full(len(self), -np.inf)
        sides = [(hits[cells], rows[cells]) for cells in (self.high, self.low)]
        return margin_of_proof(sides[0], sides[1], self.scale, self.allowance, risk)

    def are_surely_broken(self, counts: GroupCounts, risk: float) -> NDArray[np.bool_]:
        """By Newcombe's interval, with the risk shared among the rows. A cell with no rows breaks nothing."""
        hits, rows = self.evidence(counts)
        rates = hits / np.where(rows > 0, rows, np.nan)
        least, most = wilson(hits, rows, risk / len(self))
        reach = np.hypot(self.scale * (rates - least)[self.high], (most - rates)[self.low])
        return self.slack(rates) + reach < 0
