"""The objective of a linear model: the mean row loss plus an L2 penalty."""

from dataclasses import dataclass

import numpy as np

from fairexp.arrays import Floats
from fairexp.fairness.row_loss import LossAt, RowLoss
from fairexp.learners.linear.design import DesignMatrix
from fairexp.metrics.sample import Sample


def with_offsets(logits: Floats, sample: Sample) -> Floats:
    return logits if sample.offsets is None else logits + sample.offsets


@dataclass(frozen=True)
class Point:
    theta: Floats
    logits: Floats
    value: float
    loss: LossAt


@dataclass(frozen=True)
class Objective:
    """mean(weight * NLL + R) + l2 / 2 * |theta|^2. A weight whose entry in `signs` is 1 or -1 must keep that sign."""

    design: DesignMatrix
    l2: float
    loss: RowLoss
    signs: Floats | None = None

    @property
    def is_kinked(self) -> bool:
        return self.loss.surrogate is not None and self.loss.surrogate.kinked

    def allowed(self, theta: Floats) -> Floats:
        """Project the weights onto the sign constraints."""
        return theta if self.signs is None else np.where(self.signs * theta < 0, 0.0, theta)

    def at(self, theta: Floats, logits: Floats | None = None) -> Point:
        logits = with_offsets(self.design.logits(theta), self.loss.sample) if logits is None else logits
        loss = self.loss.at(logits)
        return Point(theta, logits, loss.value + self.l2 / 2 * float(theta @ theta), loss)

    def gradient(self, point: Point) -> Floats:
        return self.design.pull_back(point.loss.slopes) / self.design.rows + self.l2 * point.theta

    def curvatures(self, point: Point) -> Floats:
        """Return the second derivative with respect to each row's logit, of shape (rows,)."""
        return (point.loss.nll_curvatures() + point.loss.penalty_curvatures()) / self.design.rows
