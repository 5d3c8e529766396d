"""The interfaces that the search expects of a learner, and that a run expects of a model."""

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

# The input format: a one-hot encoded table, a table with category codes and NaN for missing values, or the
# batches of a DataModule.
Reads = Literal["encoded", "native", "batches"]


@dataclass(frozen=True, eq=False)
class Part:
    """A subset of a data set's rows, given by row id. Messages refer to the subset by `name`."""

    name: str
    ids: Ids
    sample: Sample

    def take(self, name: str, rows: NDArray[Any]) -> "Part":
        return Part(name, self.ids[rows], self.sample.take(rows))


@dataclass(frozen=True)
class Task:
    """The data and settings that a learner is given.

    The learner fits the `train` rows. The `selection` rows are used to update the multipliers and to rank the
    models, and may be the training rows. `inputs` maps row ids to inputs in the format that the learner
    reads. `categories` lists the columns of the native format that hold category codes. `label_values` are
    the user's negative and positive label.

    `columns` maps each input to the user's column that it comes from, and is None if the estimator gets the
    user's columns unchanged. `directions` is empty, or holds a monotone constraint for each input: 1 for
    increasing, -1 for decreasing and 0 for none.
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
    """A fitted model, which computes logits and is stored without code. `kind` names its class in run.json."""

    kind: ClassVar[str]
    reads: ClassVar[Reads] = "encoded"

    @abstractmethod
    def logits(self, inputs: Any) -> Floats:
        """Return the log-odds of the positive label, of shape (rows,)."""

    @classmethod
    @abstractmethod
    def save(cls, models: Sequence[Self], folder: "RunFolder") -> None:
        """Save all the models of a run together, so that shared parts are stored once."""

    @classmethod
    @abstractmethod
    def load(cls, folder: "RunFolder", position: int) -> Self: ...

    def on(self, device: str) -> Self:
        """Return this model set to score on `device`. Models other than networks ignore the device."""
        return self

    def contributions(self, inputs: Any) -> tuple[Any, float]:
        """Return feature contributions of shape (rows, inputs) and a base value, which sum to each row's logit."""
        raise FairexpError(
            f"A {self.kind} model cannot give reasons: its score is no sum over columns. "
            "Linear models, scorecards and trees can."
        )


@dataclass(frozen=True)
class Fit:
    """A model and the penalty that it was fitted under.

    A learner may also fill in `nll`, `mean_penalty` and `objective`, as measured on the training rows.
    """

    model: Any
    penalty: Penalty
    converged: bool = True
    nll: float = np.nan
    mean_penalty: float = np.nan
    objective: float = np.nan


class Learner(ABC):
    """Fits models under fairness penalties. The constructor takes a Task, then the keys of its YAML file.

    `memorises` means that the learner can overfit enough to close a gap on the training rows only, so its
    models must be selected on held-out rows.

    `is_costly` means that even scoring a blend of two models is slow, so the search tries few blends.

    `can_diverge` is False if probabilities of 0 and 1 are normal output, and not a sign of divergence.

    `takes_offsets` means that the learner adds a sample's offsets to its logits. Its model then returns only
    the correction.

    `takes_directions` means that the learner enforces the task's monotone constraints exactly.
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
        # The hyperparameters that were tuned on the data. Another learner can reuse them and skip tuning.
        self.settled: dict[str, Any] = {}
        self._inputs: dict[Part, Any] = {}

    @abstractmethod
    def fit(self, penalty: Penalty, near: Sequence[Fit] = ()) -> Fit:
        """Fit a model under `penalty`. The first call is always unconstrained.

        `near` holds earlier successful fits for a warm start, nearest first. Their multipliers lie on one
        line with those of `penalty`.
        """

    def logits(self, fit: Fit, part: Part) -> Floats:
        return fit.model.logits(self.inputs(part))

    def inputs(self, part: Part) -> Any:
        if part not in self._inputs:
            self._inputs[part] = self.task.inputs(part.ids)
        return self._inputs[part]

    def threads(self) -> AbstractContextManager[object]:
        """Return a context manager that the search enters, through which a learner can limit its threads."""
        return nullcontext()


# Optional capabilities of a learner. The search uses each one that a learner implements.


class Steering(Protocol):
    """Updates the penalty during training, from the current logits of the selection rows."""

    def __call__(self, logits: Floats, lag: float) -> Penalty:
        """Return the next penalty. The learner needs about `lag` calls to respond to a new penalty."""

    @property
    def average(self) -> Penalty: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


@runtime_checkable
class Steerable(Protocol):
    def steer(self, steering: Steering) -> Fit:
        """Continue training the unconstrained model, and ask `steering` for a new penalty between steps."""


@runtime_checkable
class Blending(Protocol):
    def blend(self, first: Fit, second: Fit, share: float) -> Any:
        """Interpolate between two models without training. `share` is the weight of the second."""


@runtime_checkable
class Layered(Protocol):
    def last_layer(self) -> Learner:
        """Return a learner that refits only the unconstrained network's last layer, exactly and cheaply."""


@runtime_checkable
class Differentiable(Protocol):
    def logit_shift(self, fit: Fit, nudge: Multipliers) -> Floats:
        """Approximate the change in the training logits if `nudge` were added to the fit's multipliers."""

    def left_out_logits(self, fit: Fit) -> Floats:
        """Approximate the leave-one-out logit of each training row."""

    def between(self, first: Fit, second: Fit, share: float) -> Fit:
        """Interpolate linearly between two fits' weights. The result is not the optimum of any penalty."""

    def minimise(self, term: Callable[[Floats], tuple[float, Floats]], start: Fit, steps: int) -> Fit:
        """Minimise the unconstrained objective plus `term`, which maps training logits to a value and gradient."""
