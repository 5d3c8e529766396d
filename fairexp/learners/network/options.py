"""How a network is trained. No torch, so that a command can check these before it waits for that."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from fairexp.configuration.sections import Section

TRAINED_FILE = "trained.safetensors"  # in a training's folder, once it is whole
PACE_FILE = "pace.json"  # there too, once its first steps are timed


class Train(Section):
    epochs: PositiveInt
    max_steps: PositiveInt | None
    batch_size: PositiveInt
    lr: PositiveFloat
    weight_decay: NonNegativeFloat
    schedule: Literal["constant", "linear", "plateau"]
    warmup: Annotated[float, Field(ge=0, lt=1)]
    check_every: PositiveInt
    patience: NonNegativeInt
    clip: PositiveFloat | None
    precision: Literal["auto", "bf16", "float32"]
    finetune_epochs: PositiveInt
    finetune_lr: PositiveFloat
    adversarial: NonNegativeFloat | None = None
    augment: list[Literal["flip", "crop"]] = Field(default_factory=list)

    @field_validator("adversarial")
    @classmethod
    def _zero_is_none(cls, epsilon: float | None) -> float | None:
        """So that a sweep over 0 finds the plain runs that are there already."""
        return epsilon or None


class Compute(Section):
    """How the work is done, as opposed to what is computed. None of it names a run."""

    accelerator: Literal["auto", "cpu", "gpu"]
    devices: PositiveInt
    nodes: PositiveInt
    workers: NonNegativeInt
    checkpoint_every: PositiveInt
    log_every: PositiveInt

    def alone(self) -> Self:
        """For work that one process does by itself."""
        return self.model_copy(update={"devices": 1, "nodes": 1})


@dataclass(frozen=True)
class NetworkOptions:
    """With `group_output`, a second output learns the group. One that `mirrors` starts with its logit negated.

    `batch_method` holds the `name`, `_target_` and hyperparameters of one that takes the surrogate's place.
    """

    backbone: dict[str, Any]
    train: Train
    compute: Compute
    seed: int
    l2: float | None
    starts_from_baseline: bool = False
    group_output: bool = False
    keeps_features: bool = False
    mirrors: bool = False
    batch_method: dict[str, Any] | None = None
