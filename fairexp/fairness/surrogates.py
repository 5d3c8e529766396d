"""Each surrogate, written once as a function of the logit. Every solver differentiates it by autograd.

A row's `c` is its group's multiplier over that group's share of the training set. A surrogate must be 0
where c is 0 and grow in proportion when c is scaled up, so that lam can be folded into c.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import log

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from fairexp.errors import unknown_choice

REWEIGH = "reweigh"


def softplus(x: Tensor) -> Tensor:
    # torch's own softplus turns into x above 20, which leaves a step of 2e-9 in the objective.
    return -logsigmoid(-x)


@dataclass(frozen=True)
class RowTerms:
    """All that a surrogate may know of a row besides its logit.

    `flip` is 1 for a negative row and -1 for a positive one, so that flip * f > 0 is a mistake.
    `by_label` says whether the criterion looks at each label apart.
    """

    c: Tensor
    flip: Tensor
    by_label: bool
    smoothing: float = 0.0
    known_nll: Tensor | None = None

    def nll(self, f: Tensor) -> Tensor:
        """Each row's NLL at its logit. A caller that has just computed it passes it on as `known_nll`."""
        return nll(f, self.flip) if self.known_nll is None else self.known_nll

    def ramp(self, x: Tensor) -> Tensor:
        """max(0, x), with the corner rounded off when Newton's method asks for it."""
        return self.smoothing * softplus(x / self.smoothing) if self.smoothing else torch.relu(x)


Penalty = Callable[[Tensor, RowTerms], Tensor]


@dataclass(frozen=True)
class Surrogate:
    """`bound` turns the mean penalty into an upper bound on the gap. A `kinked` surrogate uses `ramp`."""

    name: str
    penalty: Penalty
    bound: Callable[[float], float] | None = None
    kinked: bool = False
    convex: bool = False


SURROGATES: dict[str, Surrogate] = {}


def surrogate(
    bound: Callable[[float], float] | None = None, kinked: bool = False, convex: bool = False
) -> Callable[[Penalty], Penalty]:
    """Register a surrogate under its function's name."""

    def register(penalty: Penalty) -> Penalty:
        SURROGATES[penalty.__name__] = Surrogate(penalty.__name__, penalty, bound, kinked, convex)
        return penalty

    return register


def surrogate_named(name: str) -> Surrogate:
    if name not in SURROGATES:
        raise unknown_choice("surrogate", name, SURROGATES)
    return SURROGATES[name]


def nll(f: Tensor, flip: Tensor) -> Tensor:
    return softplus(flip * f)


@surrogate(convex=True)
def linear(f: Tensor, row: RowTerms) -> Tensor:
    return row.c * f


@surrogate(kinked=True)
def relu_diff(f: Tensor, row: RowTerms) -> Tensor:
    # Among positive rows alone the mistakes lie below 0, so the ramp is mirrored to min(0, f).
    side = row.flip if row.by_label else 1.0
    return row.c * side * row.ramp(side * f)


@surrogate()
def logsig_diff(f: Tensor, row: RowTerms) -> Tensor:
    return row.c * row.flip * row.nll(f)


@surrogate(bound=lambda mean: mean / log(2) - 1, convex=True)
def logsig_sum(f: Tensor, row: RowTerms) -> Tensor:
    return row.c.abs() * softplus(row.c.sign() * f)


@surrogate(bound=lambda mean: mean - 1, kinked=True, convex=True)
def hinge_sum(f: Tensor, row: RowTerms) -> Tensor:
    return row.c.abs() * row.ramp(1 + row.c.sign() * f)


@surrogate(bound=lambda mean: 2 * mean + 1)
def sigmoid(f: Tensor, row: RowTerms) -> Tensor:
    return row.c * torch.sigmoid(f)
