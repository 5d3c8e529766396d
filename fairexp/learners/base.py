"""What the search asks of a learner, and what a run asks of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from fairexp.arrays import Floats, Ids
from fairexp.errors import FairexpError
from fairexp.fairness.multipliers import Multipliers, Penalty
from fairexp.learners.column_settings import InputColumns
from fairexp.metrics.decisions import DecisionRule
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.sample import Sample

if TYPE_CHECKING:
    from fairexp.runs.folder import RunFolder

# A table as numbers and indicators; a table with its levels as codes and its blanks as NaN; a DataModule's batches.
Reads = Literal["encoded", "native", "batches"]


@dataclass(frozen=True, eq=False)
class Part:
    """Some rows of a data set, by id. `name` is what messages call them."""

    name: str
    ids: Ids
    sample: Sample

    def take(self, name: str, rows: NDArray[Any]) -> "Part":
        return Part(name, self.ids[rows], self.sample.take(rows))


@dataclass(frozen=True)
class Task:
    """What a learner is given. It fits `train`; `selection` steers it and ranks its models, and may be `train`.

    `inputs` gives the rows with some ids in the form that the learner reads. `categories` are the columns of
    the native form that hold codes. `label_values` are the negative and the positive label as the user has them.
    `columns` says which of the user's columns each input comes from, unless the estimator gets those as they are.
    `directions` is empty, or has for each input 1 if the logit may only rise with it, -1 if only fall, and else 0.
    """

    inputs: Callable[[Ids], Any]
    train: Part
    selection: Part
    comparison: Comparison
    rule: DecisionRule = field(default_factory=DecisionRule)
    seed: int = 0
    categories: Sequence[int] = ()
    label_values: tuple[Any, Any] = (0, 1)
    columns: InputColumns | None = None
    directions: Sequence[int] = ()


class Model(ABC):
    """It gives logits, and is stored as data. `kind` names its class in a run's folder."""

    kind: ClassVar[str]
    reads: ClassVar[Reads] = "encoded"

    @abstractmethod
    def logits(self, inputs: Any) -> Floats:
        """The log-odds of the positive label."""

    @classmethod
    @abstractmethod
    def save(cls, models: Sequence[Self], folder: "RunFolder") -> None:
        """A run's models together, so that what they share is stored once."""

    @classmethod
    @abstractmethod
    def load(cls, folder: "RunFolder", position: int) -> Self: ...

    def on(self, device: str) -> Self:
        """The same model, scoring on this device. Only a network has a choice."""
        return self

    def contributions(self, inputs: Any) -> tuple[Any, float]:
        """By row and input column, parts that add up to the logit with the constant that comes second."""
        raise FairexpError(
            f"A {self.kind} model cannot give reasons: its score is no sum over columns. "
            "Linear models, scorecards and trees can."
        )


@dataclass(frozen=True)
class Fit:
    """A model and the penalty that it was fitted under. A learner may add what it has summed on the training rows."""

    model: Any
    penalty: Penalty
    converged: bool = True
    nll: float = np.nan
    mean_penalty: float = np.nan
    objective: float = np.nan


class Learner(ABC):
    """A constructor takes a Task, then the keys of its YAML file.

    One that `memorises` its training rows closes a gap there alone, so other rows must select its models.
    One that `is_costly` takes long even to score a blend of two models, so the search tries few.
    One that cannot diverge may give probabilities of 0 and 1.
    One that `takes_offsets` adds a sample's offsets to its logits, and its model gives the correction alone.
    One that `takes_directions` obeys the task's exactly.
    """

    reads: ClassVar[Reads] = "encoded"
    memorises: ClassVar[bool] = True
    is_costly: ClassVar[bool] = False
    can_diverge: ClassVar[bool] = True
    takes_any_surrogate: ClassVar[bool] = True
    takes_offsets: ClassVar[bool] = False
    takes_directions: ClassVar[bool] = False

    def __init__(self, task: Task) -> None:
        self.task = task
        # The arguments that it chose from the data. Given these, another learner need not choose again.
        self.settled: dict[str, Any] = {}
        self._inputs: dict[Part, Any] = {}

    @abstractmethod
    def fit(self, penalty: Penalty, near: Sequence[Fit] = ()) -> Fit:
        """The first call has no penalty. `near` are sound fits to start from, nearest first, on one line with this."""

    def logits(self, fit: Fit, part: Part) -> Floats:
        return fit.model.logits(self.inputs(part))

    def inputs(self, part: Part) -> Any:
        if part not in self._inputs:
            self._inputs[part] = self.task.inputs(part.ids)
        return self._inputs[part]

    def threads(self) -> AbstractContextManager[object]:
        """Held around a search, by a learner that has a wish about threads."""
        return nullcontext()


# What a learner may offer besides. The search uses each where it finds it.


class Steering(Protocol):
    """Answers the logits of the selection rows with the penalty for the next steps."""

    def __call__(self, logits: Floats, lag: float) -> Penalty:
        """`lag` is about how many calls the learner takes to answer a new penalty."""

    @property
    def average(self) -> Penalty: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


@runtime_checkable
class Steerable(Protocol):
    def steer(self, steering: Steering) -> Fit:
        """Train once, on from the unconstrained model, and ask for a new penalty between steps."""


@runtime_checkable
class Blending(Protocol):
    def blend(self, first: Fit, second: Fit, share: float) -> Any:
        """The model that lies this share of the way between two, for far less than a training."""


@runtime_checkable
class Layered(Protocol):
    def last_layer(self) -> Learner:
        """A learner of the unconstrained network's last layer alone, which is solved exactly and cheaply."""


@runtime_checkable
class Differentiable(Protocol):
    def logit_shift(self, fit: Fit, nudge: Multipliers) -> Floats:
        """About how the training logits would move if the nudge were added to a fit's multipliers."""

    def left_out_logits(self, fit: Fit) -> Floats:
        """About what each training row's logit would be, had it not been trained on."""

    def between(self, first: Fit, second: Fit, share: float) -> Fit:
        """The weights that lie this share of the way between two fits'. They are no optimum of any penalty."""

    def minimise(self, term: Callable[[Floats], tuple[float, Floats]], start: Fit, steps: int) -> Fit:
        """Descend on the plain objective plus a term, given as its value and gradient by the training logits."""
