"""A method's model at a given gap, chosen without the test rows, and its results on them.

Grids differ between methods and seeds, so no stored model need have that very gap. Two neighbours on a path
then share the rows by lot, in the proportion that gives it. Accuracy and each group's rate mix linearly.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairexp.arrays import Floats
from fairexp.metrics.decisions import decide
from fairexp.metrics.status import OK
from fairexp.runs.folder import HeldOut
from fairexp.runs.inventory import StoredRun


@dataclass(frozen=True)
class TestRows:
    """Whether each test row was decided rightly, or its chance of that. `units` says who it is about."""

    __test__ = False  # for pytest, which would take it for tests

    ids: NDArray[np.int64]
    units: NDArray[np.int64]
    weights: Floats
    correct: Floats


@dataclass(frozen=True)
class Curve:
    """One seed's sound models, from the least constrained on. Gaps are signed alike, where they have a sign.

    `points` has the columns `run`, `position`, `chosen_gap`, and the test rows' `accuracy` and `gap`.
    """

    runs: list[StoredRun]
    points: pd.DataFrame
    chosen_on: str

    @classmethod
    def of(cls, runs: list[StoredRun], favoured: str | None, choose_on: str = "auto") -> "Curve":
        if choose_on == "auto":
            choose_on = "val" if all("val" in run.record.info.data.rows for run in runs) else "train"
        parts = []
        for number, run in enumerate(runs):
            info, test = run.record.info, run.record.rows("test")
            sign = 1 if info.favoured in (None, favoured) else -1
            parts.append(
                test[["lam", "accuracy", "status"]].assign(
                    run=number,
                    position=test.index,
                    gap=sign * test["gap"],
                    chosen_gap=sign * run.record.rows(choose_on)["gap"],
                    slack=(info.config["tolerance"] or 0) - (info.config["ratio"] or 0),
                )
            )
        points = pd.concat(parts).sort_values(["slack", "lam"], ascending=[False, True], kind="stable")
        points = points[points["status"] == OK].dropna(subset=["gap", "chosen_gap"])
        return cls(runs, points.reset_index(drop=True), choose_on)

    def shares_at(self, gap: float) -> Floats | None:
        """Each model's share of the rows where the gap first comes within `gap`, or None if it never does."""
        gaps, shares = self.points["chosen_gap"].to_numpy(), np.zeros(len(self.points))
        if not len(gaps):
            return None
        gaps = gaps * (np.sign(gaps[0]) or 1)
        if not len(within := np.flatnonzero(gaps <= gap)):
            return None
        if (first := within[0]) == 0:
            shares[0] = 1
        else:
            shares[first] = (gaps[first - 1] - gap) / (gaps[first - 1] - gaps[first])
            shares[first - 1] = 1 - shares[first]
        return shares

    @property
    def span(self) -> tuple[float, float]:
        """The first model's gap, and the smallest that the curve comes to, on the rows that choose."""
        gaps = self.points["chosen_gap"] * (np.sign(self.points["chosen_gap"][0]) or 1)
        return float(gaps[0]), max(float(gaps.min()), 0.0)

    def result(self, shares: Floats) -> Floats:
        """The test rows' accuracy and gap."""
        return shares @ self.points[["accuracy", "gap"]].to_numpy()

    def test_rows(self, shares: Floats) -> TestRows:
        correct = np.zeros(len((first := self._held_out[0]).rows))
        for point in np.flatnonzero(shares):
            number, position = self.points.loc[point, ["run", "position"]].astype(int)
            held, cutoff = self._held_out[number], self.runs[number].record.info.cutoffs[position]
            correct += shares[point] * (decide(held.logits[position], cutoff) == held.labels)
        weights = np.ones(len(correct)) if first.weights is None else first.weights
        units = first.rows if first.people is None else first.people
        return TestRows(first.rows, units, weights / weights.sum(), correct)

    @cached_property
    def _held_out(self) -> list[HeldOut]:
        return [run.folder.held_out()["test"] for run in self.runs]
