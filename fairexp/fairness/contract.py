"""Check a user's surrogate against the solvers' assumptions, on synthetic rows before its first use."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import torch
from torch import Tensor

from fairexp.errors import FairexpError
from fairexp.fairness.surrogates import InTorch, RowTerms

# These reach far enough to overflow a naive exponential in float32, and avoid the usual places of kinks.
LOGITS = (-100.0, -8.0, -2.2, -1.1, -0.3, -0.01, 0.01, 0.3, 1.1, 2.2, 8.0, 100.0)


Bound = Callable[[float], float]


def check_contract(name: str, penalty: InTorch, bound: Bound | None, convex: bool) -> None:
    with torch.inference_mode(False), torch.enable_grad():
        for dtype, by_label in product((torch.float64, torch.float32), (False, True)):
            f, c, flip = torch.tensor(list(product(LOGITS, (2.0, -2.0, 0.0), (1.0, -1.0))), dtype=dtype).T
            try:
                fault = _fault(penalty, bound, convex, f, RowTerms(c, flip, by_label))
            except Exception as error:
                raise FairexpError(
                    f"The surrogate {name} fails on {dtype} logits: {type(error).__name__}: {error}"
                ) from error
            if fault:
                raise FairexpError(f"The surrogate {name} {fault}.")


def _fault(penalty: InTorch, bound: Bound | None, convex: bool, f: Tensor, row: RowTerms) -> str:
    logits = f.clone().requires_grad_()
    value = penalty(logits, row)
    if not isinstance(value, Tensor) or value.shape != f.shape:
        return "must return a tensor with one value for each row. fairexp takes the mean"
    if not value.requires_grad:
        return "must be differentiable in the logit by torch"
    (slope,) = torch.autograd.grad(value.sum(), logits)
    value = value.detach()
    non_finite = f[~(value.isfinite() & slope.isfinite())]
    if len(non_finite):
        return (
            f"has no finite value and slope at a logit of {non_finite[0]:g} in {f.dtype}. "
            "Use softplus for log(1 + exp(x))"
        )
    if value[row.c == 0].any() or slope[row.c == 0].any():
        return "must be 0 where row.c is 0, as it is for rows of unknown group"
    if not _close(penalty(f, replace(row, c=3 * row.c)), 3 * value):
        return "must grow in proportion to row.c, which has lam folded into it"
    subset = torch.arange(len(f)) % 5 == 0
    if not _close(penalty(f[subset], RowTerms(row.c[subset], row.flip[subset], row.by_label)), value[subset]):
        return "must give each row a value that depends on that row alone, or batches would not add up"
    if (row.c * slope).sum() <= 0:
        return "must rise with the logit where row.c is positive, or it would widen the gap"
    if convex and (slope.reshape(len(LOGITS), -1).diff(dim=0) < -1e-5).any():
        return "is declared convex, but its slope falls somewhere"
    return _fault_of_bound(bound, f, row, value) if bound else ""


def _fault_of_bound(bound: Bound, f: Tensor, row: RowTerms, value: Tensor) -> str:
    """Check the declared bound on every two-row table that has one row from each group."""
    for a, b in product((row.c > 0).nonzero().ravel().tolist(), (row.c < 0).nonzero().ravel().tolist()):
        gap = int(f[a] > 0) - int(f[b] > 0)
        stated = bound(float(value[a] + value[b]) / 2)
        if stated < gap - 1e-5 and not (row.by_label and row.flip[a] != row.flip[b]):
            return (
                f"declares a bound that fails: with logits of {f[a]:g} and {f[b]:g} in the two groups the gap "
                f"is {gap}, and the bound {stated:.3g}"
            )
    return ""


def _close(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, rtol=1e-4, atol=1e-6)
