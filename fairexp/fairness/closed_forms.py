"""The built-in surrogates' values and two derivatives in NumPy, so that tables need no torch.

`fairexp.fairness.surrogates` holds the same functions in torch, and a test holds each against autograd.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairexp.arrays import Floats

# By row: the value, the slope, and a function for the curvature, which is seldom needed.
Derivatives = tuple[Floats, Floats, Callable[[], Floats]]


def softplus(x: Floats) -> Derivatives:
    """Return softplus with its derivatives. The first is the sigmoid, and all three share one exponential."""
    tail = np.abs(x)
    np.exp(np.negative(tail, out=tail), out=tail)
    value = np.log1p(tail)
    value += np.maximum(x, 0)
    slope = x - value
    return value, np.exp(slope, out=slope), lambda: tail / (1 + tail) ** 2


@dataclass(frozen=True)
class ScoredRows:
    """The logits `f` with the per-row terms of RowTerms, as NumPy arrays of shape (rows,)."""

    f: Floats
    c: Floats
    flip: Floats
    by_label: bool
    smoothing: float = 0.0

    @cached_property
    def nll(self) -> Derivatives:
        """Each row's NLL, with its derivatives with respect to flip * f."""
        return softplus(self.flip * self.f)

    def ramp(self, x: Floats) -> Derivatives:
        width = self.smoothing
        if not width:
            return np.maximum(x, 0), (x > 0).astype(np.float64), lambda: np.zeros_like(x)
        value, slope, curvature = softplus(x / width)
        return width * value, slope, lambda: curvature() / width


def linear(row: ScoredRows) -> Derivatives:
    return row.c * row.f, row.c, lambda: np.zeros_like(row.f)


def relu_diff(row: ScoredRows) -> Derivatives:
    side = row.flip if row.by_label else 1.0
    value, slope, curvature = row.ramp(side * row.f)
    return row.c * side * value, row.c * slope, lambda: row.c * side * curvature()


def logsig_diff(row: ScoredRows) -> Derivatives:
    value, slope, curvature = row.nll
    return row.c * row.flip * value, row.c * slope, lambda: row.c * row.flip * curvature()


def logsig_sum(row: ScoredRows) -> Derivatives:
    value, slope, curvature = softplus(np.sign(row.c) * row.f)
    return np.abs(row.c) * value, row.c * slope, lambda: np.abs(row.c) * curvature()


def hinge_sum(row: ScoredRows) -> Derivatives:
    value, slope, curvature = row.ramp(1 + np.sign(row.c) * row.f)
    return np.abs(row.c) * value, row.c * slope, lambda: np.abs(row.c) * curvature()


def sigmoid(row: ScoredRows) -> Derivatives:
    centred = np.tanh(row.f / 2)
    slope = row.c * (1 - centred**2) / 4
    return row.c * (1 + centred) / 2, slope, lambda: -slope * centred
