"""What decisions are held to: the target that a model was trained for, or else four-fifths."""

from dataclasses import dataclass

from fairexp.metrics.constraint import Constraint
from fairexp.metrics.groups import conditions_of
from fairexp.metrics.ratios import FOUR_FIFTHS
from fairexp.runs.record import RunInfo

_FOUR_FIFTHS = Constraint(ratio=FOUR_FIFTHS)


@dataclass(frozen=True)
class Target:
    """`verdict` is training's, and None for a model with no target of its own. It speaks of the groups `covered`.

    `is_void` says that the audited decisions are not those of the model and cut-off that it is about.
    """

    constraint: Constraint = _FOUR_FIFTHS
    criterion: str = "dp"
    verdict: str | None = None
    covered: tuple[str, ...] = ()
    unjudged: tuple[str, ...] = ()
    is_void: bool = False

    @property
    def is_own(self) -> bool:
        return self.verdict is not None

    def __str__(self) -> str:
        titles = " and ".join(condition.title for condition in conditions_of(self.criterion))
        return str(self.constraint) if self.criterion == "dp" else f"{self.constraint} in {titles}"


def target_of(info: RunInfo, lam: float, is_moved: bool) -> Target:
    config, choice = info.config, info.choice
    covered = tuple(name for name in info.data.groups if name not in info.unjudged)
    if choice is None or (config["tolerance"], config["ratio"]) == (None, None):
        return Target(covered=covered, unjudged=tuple(info.unjudged))
    constraint = Constraint(config["tolerance"], config["ratio"], config["confidence"])
    verdict = "not_met" if not choice.met else "promised" if constraint.confidence else "met"
    is_void = is_moved or lam != choice.lam
    return Target(constraint, config["criterion"], verdict, covered, tuple(info.unjudged), is_void)
