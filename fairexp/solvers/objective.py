"""The objective of a linear model, with its derivatives taken from the surrogate by autograd."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fairexp.fairness.surrogates import RowTerms, Surrogate, nll
from fairexp.solvers.design import Design, Vector


@dataclass(frozen=True)
class Point:
    """`slopes` holds the derivative of the objective by each row's logit."""

    theta: Vector
    logits: Vector
    value: float
    nll: float
    slopes: Vector


@dataclass(frozen=True)
class Objective:
    """mean(weight * NLL + R) + l2 / 2 * |theta|^2, with lam folded into the terms' c."""

    design: Design
    l2: float
    terms: RowTerms
    surrogate: Surrogate | None = None
    weights: Tensor | None = None

    def at(self, theta: Vector, logits: Vector | None = None) -> Point:
        logits = self.design.logits(theta) if logits is None else logits
        with torch.enable_grad():
            f = torch.from_numpy(logits).requires_grad_()
            total, likelihood = self._loss(f)
            (slopes,) = torch.autograd.grad(total, f)
        return Point(
            theta,
            logits,
            total.item() + self.l2 / 2 * float(theta @ theta),
            likelihood.item(),
            slopes.numpy(),
        )

    def gradient(self, point: Point) -> Vector:
        return self.design.pull_back(point.slopes) + self.l2 * point.theta

    def curvatures(self, point: Point) -> Vector:
        """The second derivative by each row's logit. Rows are independent, so one more pass gives them all."""
        with torch.enable_grad():
            f = torch.from_numpy(point.logits).requires_grad_()
            (slopes,) = torch.autograd.grad(self._loss(f)[0], f, create_graph=True)
            return torch.autograd.grad(slopes.sum(), f)[0].numpy()

    def _loss(self, f: Tensor) -> tuple[Tensor, Tensor]:
        losses = nll(f, self.terms.flip)
        likelihood = losses.mean()
        total = likelihood if self.weights is None else (self.weights * losses).mean()
        if self.surrogate is not None:
            total = total + self.surrogate.penalty(f, self.terms).mean()
        return total, likelihood
