"""Surrogates by name. Torch is imported only for one that has no closed form, or to train a network."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from math import log
from typing import TYPE_CHECKING

from fairexp.errors import FairexpError, unknown_choice
from fairexp.fairness import closed_forms
from fairexp.fairness.closed_forms import Derivatives, ScoredRows

if TYPE_CHECKING:
    from torch import Tensor

    from fairexp.fairness.surrogates import RowTerms

REWEIGH = "reweigh"
# Other people's methods. On the command line they take a surrogate's place, so no surrogate may have their names.
REDUCTIONS, THRESHOLDS, PREDICTIONS = "fairlearn_reductions", "fairlearn_thresholds", "predictions"
BATCH_PENALTIES = ADVERSARY, SQUARED_GAP = "adversary", "squared_gap"
BASELINES = (REDUCTIONS, THRESHOLDS, PREDICTIONS, *BATCH_PENALTIES)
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
        """Without `bound`, which may be a lambda."""
        return surrogate_of, (self.in_torch or self.name,)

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


BUILT_IN = (*SURROGATES, REWEIGH, *BASELINES)
# A name; or a function of the logits and the rows' terms, perhaps a `functools.partial` that sets its hyperparameters.
SurrogateChoice = str | Surrogate | Callable[..., "Tensor"]


def register(new: Surrogate) -> None:
    """The same definition may come again, as when a notebook's cell is run twice."""
    old = SURROGATES.get(new.name)
    if new.name in BUILT_IN or (old and _home(old) != _home(new)):
        raise taken(new.name, _home(old) if old else "fairexp")
    SURROGATES[new.name] = new


def taken(name: str, owner: str = "fairexp") -> FairexpError:
    return FairexpError(f"The surrogate name {name} is taken by {owner}. Choose another.")


def _home(surrogate: Surrogate) -> str:
    return surrogate.in_torch.__module__ if surrogate.in_torch else "fairexp"


def surrogate_of(choice: SurrogateChoice) -> Surrogate:
    """Any but a built-in one is held to the contract first."""
    if callable(choice):
        function = choice.func if isinstance(choice, partial) else choice
        name = getattr(function, "__name__", type(function).__name__)
        if name in BUILT_IN and function.__module__ != _IN_TORCH:
            raise taken(name)
        declared = SURROGATES.get(name)
        is_declared = declared is not None and (name in BUILT_IN or declared.in_torch is function)
        found = replace(declared, in_torch=choice) if declared and is_declared else Surrogate(name, choice)
    else:
        found = choice if isinstance(choice, Surrogate) else surrogate_named(choice)
    if found.in_torch is not None:
        import_module("fairexp.fairness.contract").check_contract(found)
    return found


def surrogate_named(name: str) -> Surrogate:
    if name not in SURROGATES:
        import_module(_IN_TORCH)  # it may be defined there in torch alone
    if name not in SURROGATES:
        raise unknown_choice("surrogate", name, SURROGATES)
    return SURROGATES[name]
