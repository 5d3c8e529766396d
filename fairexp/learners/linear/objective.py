"""The objective of a linear model, with its derivatives taken from the surrogate by autograd."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fairexp.fairness.surrogates import RowTerms, Surrogate, nll
from fairexp.learners.linear.design import DesignMatrix, Vector


@dataclass(frozen=True)
class Point:
    """`slopes` holds the derivative of the objective by each row's logit."""

    theta: Vector
    logits: Vector
    value: float
    nll: float
    penalty: float
    slopes: Vector


@dataclass(frozen=True)
class Objective:
    """mean(weight * NLL + R) + l2 / 2 * |theta|^2, with lam folded into the terms' c."""

    design: DesignMatrix
    l2: float
    terms: RowTerms
    surrogate: Surrogate | None = None
    weights: Tensor | None = None

    def at(self, theta: Vector, logits: Vector | None = None) -> Point:
        logits = self.design.logits(theta) if logits is None else logits
        with torch.enable_grad():
            f = torch.from_numpy(logits).requires_grad_()
            total, likelihood, penalty = self._loss(f)
            (slopes,) = torch.autograd.grad(total, f)
        value = total.item() + self.l2 / 2 * float(theta @ theta)
        return Point(theta, logits, value, likelihood.item(), penalty.item(), slopes.numpy())

    def gradient(self, point: Point) -> Vector:
        return self.design.pull_back(point.slopes) + self.l2 * point.theta

    def curvatures(self, point: Point) -> Vector:
        """The second derivative by each row's logit. Rows are independent, so one more pass gives them all."""
        with torch.enable_grad():
            f = torch.from_numpy(point.logits).requires_grad_()
            (slopes,) = torch.autograd.grad(self._loss(f)[0], f, create_graph=True)
            return torch.autograd.grad(slopes.sum(), f)[0].numpy()

    def _loss(self, f: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The objective less the ridge, then the plain mean NLL and the mean penalty."""
        losses = nll(f, self.terms.flip)
        likelihood, penalty = losses.mean(), f.new_zeros(())
        if self.surrogate is not None:
            penalty = self.surrogate.penalty(f, replace(self.terms, known_nll=losses)).mean()
        weighted = likelihood if self.weights is None else (self.weights * losses).mean()
        return weighted + penalty, likelihood, penalty
