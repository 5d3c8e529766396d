"""Surrogates in torch, as functions of the logit. One that is written here alone works everywhere, by autograd.

A row's `c` is its group's multiplier over that group's share of the training set. A surrogate must be 0
where c is 0 and grow in proportion when c is scaled up, so that lam can be folded into c.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from fairexp.arrays import Floats
from fairexp.fairness.closed_forms import Derivatives, ScoredRows
from fairexp.fairness.names import BUILT_IN, taken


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


InTorch = Callable[..., Tensor]
DECLARED: dict[str, InTorch] = {}


def surrogate(
    bound: Callable[[float], float] | None = None, kinked: bool = False, convex: bool = False
) -> Callable[[InTorch], InTorch]:
    """Register a function of (f, row, *hyperparameters) as a surrogate, under its own name.

    Args:
        bound: Turns the mean penalty into an upper bound on the gap, if there is one.
        kinked: Whether it uses `row.ramp`, which Newton's method must then round off.
        convex: Whether it is convex in f, as `solver=searchfair` requires.
    """

    def declare(penalty: InTorch) -> InTorch:
        # The same module may declare a name again, as when a notebook's cell is run twice.
        name = penalty.__name__
        owner = DECLARED.get(penalty.__name__, penalty).__module__
        if name in BUILT_IN or owner != penalty.__module__:
            raise taken(name, "fairexp" if name in BUILT_IN else owner)
        vars(penalty)["declared"] = {"bound": bound, "kinked": kinked, "convex": convex}
        DECLARED[name] = penalty
        return penalty

    return declare


def by_autograd(penalty: InTorch, rows: ScoredRows) -> Derivatives:
    """Differentiate a surrogate. Rows are independent, so each backward pass gives one derivative for all rows."""

    def differentiated(times: int) -> list[Floats]:
        with torch.inference_mode(False), torch.enable_grad():
            terms = RowTerms(torch.tensor(rows.c), torch.tensor(rows.flip), rows.by_label, rows.smoothing)
            f = torch.tensor(rows.f, requires_grad=True)
            derivatives = [penalty(f, terms)]
            for _ in range(times):
                # Adding 0 * f keeps a straight line's constant slope in the graph.
                derivatives += torch.autograd.grad((derivatives[-1] + 0 * f).sum(), f, create_graph=True)
        return [derivative.detach().numpy() for derivative in derivatives]

    value, slope = differentiated(1)
    return value, slope, lambda: differentiated(2)[2]


def nll(f: Tensor, flip: Tensor) -> Tensor:
    return softplus(flip * f)


# The built-in ones are registered, with their closed forms, in `fairexp.fairness.registry`.


def linear(f: Tensor, row: RowTerms) -> Tensor:
    return row.c * f


def relu_diff(f: Tensor, row: RowTerms) -> Tensor:
    # Among positive rows alone the mistakes lie below 0, so the ramp is mirrored to min(0, f).
    side = row.flip if row.by_label else 1.0
    return row.c * side * row.ramp(side * f)


def logsig_diff(f: Tensor, row: RowTerms) -> Tensor:
    return row.c * row.flip * row.nll(f)


def logsig_sum(f: Tensor, row: RowTerms) -> Tensor:
    return row.c.abs() * softplus(row.c.sign() * f)


def hinge_sum(f: Tensor, row: RowTerms) -> Tensor:
    return row.c.abs() * row.ramp(1 + row.c.sign() * f)


def sigmoid(f: Tensor, row: RowTerms) -> Tensor:
    return row.c * torch.sigmoid(f)
