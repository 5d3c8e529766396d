"""The one search, which the command line and the library both call, and its answer in words."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairexp.errors import FairexpError
from fairexp.fairness.multipliers import Multipliers, Penalty
from fairexp.fairness.names import REWEIGH
from fairexp.fairness.registry import SurrogateChoice, surrogate_of
from fairexp.learners.base import Learner, Part
from fairexp.metrics.constraint import Constraint
from fairexp.metrics.sample import Sample
from fairexp.search.answers import Answer, best_meeting, promised
from fairexp.search.curve import GRID_POINTS, at_lams, to_parity
from fairexp.search.problem import Candidate, Problem
from fairexp.search.searchfair import search_fair


@dataclass(frozen=True)
class Request:
    """One model for a `constraint`, those at `lams`, SearchFair's if it `halves`, or else a curve of `points`.

    `label_names`, negative and positive, are for the messages.
    """

    surrogate: SurrogateChoice = "logsig_diff"
    constraint: Constraint | None = None
    lams: Sequence[float] | None = None
    points: int = GRID_POINTS
    halves: bool = False
    label_names: tuple[str, str] = ("0", "1")
    title: str = ""


@dataclass(frozen=True)
class Found:
    problem: Problem
    models: list[Candidate]
    answer: Answer | None = None

    def direction_of(self, model: Candidate) -> Multipliers:
        """Its multipliers for a lam of 1."""
        push = model.fit.penalty.lam
        return (model.multipliers / push).round(12) if push else self.direction

    @property
    def direction(self) -> Multipliers:
        last = max(self.models, key=lambda each: each.fit.penalty.lam)
        return self.direction_of(last) if last.fit.penalty.lam else self.problem.direction


def check_promise(sample: Sample, doubts: Sequence[str] = ()) -> None:
    """Refuse, before any training, a promise whose assumptions do not hold."""
    if sample.membership is not None:
        doubts = [
            *doubts,
            "The groups are only probable, and no rows can show that the estimates bound the true gap.",
        ]
    if doubts:
        raise FairexpError(f"No promise can be made for these rows. {' '.join(doubts)}")


def search(learner: Learner, request: Request, certification: Part | None = None) -> Found:
    found = _search(learner, request, certification)
    found.problem.comparison.warn_of_hidden_groups(found.models[0].counts)
    return found


def _search(learner: Learner, request: Request, certification: Part | None) -> Found:
    name, constraint = request.surrogate, request.constraint
    is_off_centre = not learner.task.rule.is_at_even_odds
    if constraint and name == "logsig_diff" and is_off_centre and learner.takes_any_surrogate:
        name = "sigmoid"  # away from even odds, logsig_diff has no lower bound long before the gap closes
    with learner.threads():
        problem = Problem(learner, None if name == REWEIGH else surrogate_of(name))
        if name == REWEIGH:
            fit = learner.fit(Penalty(0 * problem.direction, reweighs=True))
            return Found(problem, [problem.judged(fit)])
        if request.halves:
            return Found(problem, [search_fair(problem)])
        if constraint is None:
            lams = request.lams
            return Found(
                problem,
                to_parity(problem, request.points) if lams is None else at_lams(problem, lams, request.title),
            )
        if constraint.confidence is None:
            answer = best_meeting(problem, constraint, request.label_names)
        else:
            assert certification is not None
            answer = promised(problem, constraint, certification, request.label_names)
        return Found(problem, [answer.model], answer)
