"""Surrogates by name. Torch is imported only for one that has no closed form, or to train a network."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from math import log
from typing import TYPE_CHECKING

from fairexp.errors import unknown_choice
from fairexp.fairness import closed_forms
from fairexp.fairness.closed_forms import Derivatives, ScoredRows

if TYPE_CHECKING:
    from torch import Tensor

    from fairexp.fairness.surrogates import RowTerms

REWEIGH = "reweigh"
_IN_TORCH = "fairexp.fairness.surrogates"


@dataclass(frozen=True)
class Surrogate:
    """`bound` turns the mean penalty into an upper bound on the gap. A `kinked` surrogate uses `ramp`."""

    name: str
    in_torch: "Callable[[Tensor, RowTerms], Tensor] | None" = None
    bound: Callable[[float], float] | None = None
    kinked: bool = False
    convex: bool = False
    closed_form: Callable[[ScoredRows], Derivatives] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        """By name, as `bound` may be a lambda."""
        return surrogate_named, (self.name,)

    def penalty(self, f: "Tensor", row: "RowTerms") -> "Tensor":
        return (self.in_torch or getattr(import_module(_IN_TORCH), self.name))(f, row)

    def derivatives(self, rows: ScoredRows) -> Derivatives:
        if self.closed_form is not None:
            return self.closed_form(rows)
        return import_module(_IN_TORCH).by_autograd(self, rows)


SURROGATES = {
    form.__name__: Surrogate(form.__name__, None, bound, kinked, convex, form)
    for form, bound, kinked, convex in (
        (closed_forms.linear, None, False, True),
        (closed_forms.relu_diff, None, True, False),
        (closed_forms.logsig_diff, None, False, False),
        (closed_forms.logsig_sum, lambda mean: mean / log(2) - 1, False, True),
        (closed_forms.hinge_sum, lambda mean: mean - 1, True, True),
        (closed_forms.sigmoid, lambda mean: 2 * mean + 1, False, False),
    )
}


def surrogate_named(name: str) -> Surrogate:
    if name not in SURROGATES:
        import_module(_IN_TORCH)  # it may be defined there in torch alone
    if name not in SURROGATES:
        raise unknown_choice("surrogate", name, SURROGATES)
    return SURROGATES[name]
