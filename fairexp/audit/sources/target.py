"""What decisions are held to: the target that a model was trained for, or else four-fifths."""

from dataclasses import dataclass

from fairexp.metrics.constraint import Constraint
from fairexp.metrics.groups import conditions_of
from fairexp.metrics.ratios import FOUR_FIFTHS
from fairexp.metrics.status import Verdict
from fairexp.runs.record import RunInfo

_FOUR_FIFTHS = Constraint(ratio=FOUR_FIFTHS)


@dataclass(frozen=True)
class Target:
    """`verdict` is training's, and None for a model with no target of its own. It speaks of the groups `covered`.

    `is_void` says that the audited decisions are not those of the model and cut-off that it is about.
    It holds for the intersections, each column or both, as `constrain` says, and perhaps `is_within` each level.
    """

    constraint: Constraint = _FOUR_FIFTHS
    criterion: str = "dp"
    verdict: Verdict | None = None
    covered: tuple[str, ...] = ()
    unjudged: tuple[str, ...] = ()
    is_void: bool = False
    constrain: str = "joint"
    is_within: bool = False

    @property
    def is_own(self) -> bool:
        return self.verdict is not None

    def __str__(self) -> str:
        titles = " and ".join(condition.title for condition in conditions_of(self.criterion))
        return str(self.constraint) if self.criterion == "dp" else f"{self.constraint} in {titles}"


def target_of(info: RunInfo, lam: float, is_moved: bool) -> Target:
    config, unjudged = info.config, tuple(info.unjudged)
    covered = tuple(name for name in info.data.groups if name not in unjudged)
    if info.choice is None or (constraint := Constraint.of(config)) is None:
        return Target(covered=covered, unjudged=unjudged)
    is_void, is_within = is_moved or lam != info.choice.lam, bool(config["data"].get("within"))
    constrain = config.get("constrain", "joint") if len(info.data.sensitive) > 1 else "joint"
    return Target(
        constraint, config["criterion"], info.verdict, covered, unjudged, is_void, constrain, is_within
    )
