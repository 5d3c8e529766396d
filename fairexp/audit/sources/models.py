"""Models that score a table as it is, and the standard one that the audit trains where it needs one."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from fairexp.arrays import Floats
from fairexp.audit.sources.folds import Rows
from fairexp.errors import FairexpError, warn
from fairexp.fairness.multipliers import Penalty
from fairexp.fairness.row_loss import RowLoss
from fairexp.learners.base import Model
from fairexp.learners.linear import newton
from fairexp.learners.linear.design import DesignMatrix
from fairexp.learners.linear.model import LinearModel
from fairexp.learners.linear.objective import Objective
from fairexp.learners.stored import table_inputs
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.groups import Groups
from fairexp.metrics.sample import Sample
from fairexp.tables.columns import NumberColumn
from fairexp.tables.encoding import Matrix, TableEncoder
from fairexp.tables.robust import RobustColumn

# A linear model gains little from more rows, and the audit trains dozens of them.
MAX_TRAINING_ROWS = 20_000
TOLERANCE = 1e-7
FORMAT_1_LIMIT = 2.5


@dataclass(frozen=True)
class TableModel:
    """Any learner's model with its encoding."""

    encoder: TableEncoder
    model: Model

    def logits(self, features: pd.DataFrame) -> Floats:
        return self.model.logits(table_inputs(self.model, self.encoder, features))

    def scores(self, features: pd.DataFrame) -> Floats:
        return expit(self.logits(features))

    def to_json(self) -> dict[str, Any]:
        """A linear model, under the names that a run gives its encoding and its weights."""
        assert isinstance(self.model, LinearModel)
        return {"encoding": self.encoder.to_json()} | {
            key: own.tolist() for key, own in self.model.head.items()
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        if "encoding" in stored:
            return cls(TableEncoder.from_json(stored["encoding"]), LinearModel.of_head(stored))
        columns = TableEncoder.from_json(stored["columns"]).columns
        encoder = TableEncoder([_held(each) if isinstance(each, NumberColumn) else each for each in columns])
        return cls(encoder, LinearModel(np.append(stored["weights"], stored["intercept"])))


def _held(column: NumberColumn) -> RobustColumn:
    """Format 1 of saved thresholds held each scaled number within a fixed limit."""
    floor, ceiling = (column.low + side * FORMAT_1_LIMIT * column.span for side in (-1, 1))
    return RobustColumn(**asdict(column), floor=floor, ceiling=ceiling, least=floor, most=ceiling)


class LinearRefits:
    """Plain logistic regressions of one sample's labels, each started from the last. The ridge is 1 / rows."""

    def __init__(self, sample: Sample, l2: float | None = None) -> None:
        if not sample.sizes.sum(axis=0).all():
            raise FairexpError(
                "One of the two labels is so rare that some training rows hold none of it. Audit more rows."
            )
        everyone = replace(
            sample, groups=Groups(("everyone",), np.zeros_like(sample.labels)), membership=None
        )
        comparison = Comparison("dp", everyone.groups.names, np.ones((1, 1), dtype=bool))
        self._loss = RowLoss.of(Penalty(np.zeros((1, 1))), everyone, comparison)
        self._l2 = 1 / len(sample) if l2 is None else l2

    def fit(self, matrix: Matrix, start: Floats | None = None) -> LinearModel:
        design = DesignMatrix(matrix)
        start = np.zeros(design.width) if start is None else start
        solution = newton.solve(Objective(design, self._l2, self._loss), start, None, TOLERANCE)
        if not solution.converged:
            warn("One of the audit's standard models ran out of steps, so it may be a little weak.")
        return LinearModel(solution.anchor)


def reference_encoder(
    training: pd.DataFrame, sample: Sample, dates: dict[str, str] | None = None
) -> TableEncoder:
    return TableEncoder.fit_robustly(training, weights=sample.weights, dates=dates, warn_of_wild=False)


def fit_reference(
    features: pd.DataFrame, sample: Sample, rows: Rows, seed: int, dates: dict[str, str] | None = None
) -> TableModel:
    rows = at_most(rows, MAX_TRAINING_ROWS, seed)
    training, own = features.iloc[rows], sample.take(rows)
    encoder = reference_encoder(training, own, dates)
    return TableModel(encoder, LinearRefits(own).fit(encoder.transform(training, warn_of_new=False)))


def at_most(rows: Rows, most: int, seed: int) -> Rows:
    return (
        rows if len(rows) <= most else np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))
    )
