"""What decisions are held to: the target that the user gives, the one that a model was trained for, or four-fifths."""

from dataclasses import dataclass
from typing import Literal

from fairexp.metrics.constraint import Constraint
from fairexp.metrics.groups import conditions_of
from fairexp.metrics.ratios import FOUR_FIFTHS
from fairexp.metrics.status import Verdict
from fairexp.runs.record import RunInfo

_FOUR_FIFTHS = Constraint(ratio=FOUR_FIFTHS)


@dataclass(frozen=True)
class Target:
    """A fairness target for the `attributes` with these names. Groups that were `unjudged` in training need not
    pass.

    If the target `is_within` levels, it applies to each level and to the standardised rates, and not to the
    pooled rates.
    """

    attributes: tuple[str, ...]
    constraint: Constraint = _FOUR_FIFTHS
    criterion: str = "dp"
    source: Literal["user", "run", "default"] = "default"
    unjudged: tuple[str, ...] = ()
    is_within: bool = False

    @property
    def limits(self) -> dict[str, float | None]:
        return {name: getattr(self.constraint, name) for name in ("ratio", "tolerance", "floor")}

    def __str__(self) -> str:
        titles = " and ".join(condition.title for condition in conditions_of(self.criterion))
        return str(self.constraint) if self.criterion == "dp" else f"{self.constraint} in {titles}"


@dataclass(frozen=True)
class Training:
    """A run's target, and its `verdict` on that if it had one of its own.

    That verdict `is_void` where the audited decisions are not those of the model and cut-off that it is about.
    """

    target: Target
    verdict: Verdict | None = None
    is_void: bool = False


def training_of(info: RunInfo, lam: float, is_moved: bool, attributes: list[str]) -> Training:
    """The first of `attributes` is the one that the run was trained on, and any others are its columns."""
    config = info.config
    unjudged = tuple(info.unjudged)
    constraint = Constraint.of(config)
    if info.choice is None or constraint is None:
        return Training(Target(tuple(attributes[:1]), unjudged=unjudged))
    by_setting = {"joint": attributes[:1], "each": attributes[1:], "both": attributes}
    constrained = by_setting[config.get("constrain", "joint")]
    is_within = bool(config["data"].get("within"))
    target = Target(
        tuple(constrained or attributes), constraint, config["criterion"], "run", unjudged, is_within
    )
    return Training(target, info.verdict, is_void=is_moved or lam != info.choice.lam)
