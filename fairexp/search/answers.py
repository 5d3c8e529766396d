"""One model for a constraint, with what can be said of it."""

from dataclasses import dataclass

from scipy.special import ndtr

from fairexp.errors import listing, setting
from fairexp.learners.base import Part
from fairexp.metrics.constraint import Constraint
from fairexp.metrics.decisions import MISTAKES
from fairexp.metrics.probable import CONDITIONS, ProbableCounts
from fairexp.metrics.status import OK, Verdict
from fairexp.search.chance import Room, could_be_equal, room_for_chance
from fairexp.search.optimism import past_optimism
from fairexp.search.problem import Candidate, Problem
from fairexp.search.promise import Refusal, promise
from fairexp.search.ranking import best, front
from fairexp.search.strategies import Strategy
from fairexp.search.wording import Names, describe, notes

MOST_TIMES_TO_STATE = 1000
SHARE_IS_FAR_OFF = (
    0.05,
    0.25,
)  # from the one that was asked for: by this much, or by this part of the rarer decision


@dataclass(frozen=True)
class Answer:
    """If the constraint was not met, `model` is the nearest useful one."""

    model: Candidate
    verdict: Verdict
    message: str

    @property
    def met(self) -> bool:
        return self.verdict in (Verdict.MET, Verdict.PROMISED)


def best_meeting(strategy: Strategy, constraint: Constraint, names: Names) -> Answer:
    """The least costly useful model that was found to meet the constraint, with room for chance if there is any."""
    problem = strategy.problem
    room = room_for_chance(constraint, problem.comparison, problem.baseline.counts, problem.learner.task.rule)
    found = strategy.towards(room.aim)
    if (model := best(problem, room.aim, found)) is not None:
        if room.spares and constraint.floor and constraint.is_surely_broken(problem.comparison, model.counts):
            return _not_met(problem, constraint, model, names)
        if room.spares or room.times_the_rows > 1:
            return _cannot_tell(problem, constraint, model, room, names)
        if (safer := past_optimism(problem, constraint, room.aim, model)) is None:
            return _cannot_tell(problem, constraint, model, room, names)
        return _met(problem, constraint, safer, names)
    if room.aim is not constraint:
        if best(problem, constraint, found) is None and (room.times_the_rows == 1 or constraint.floor):
            found += strategy.towards(constraint)
        model = best(problem, constraint, found)
        is_luck = constraint.floor is None and could_be_equal(problem.comparison, problem.baseline.counts)
        if model or (is_luck and problem.is_useful(problem.baseline)):
            return _cannot_tell(problem, constraint, model or problem.baseline, room, names)
    if not (ranked := front(problem, constraint, found)):
        return _nothing_useful(problem, constraint)
    return _not_met(problem, constraint, ranked[0], names)


def _not_met(problem: Problem, constraint: Constraint, model: Candidate, names: Names) -> Answer:
    nearest = f"{describe(problem, model, problem.selection)}.{notes(problem, constraint, model, names)}"
    return Answer(
        model,
        Verdict.NOT_MET,
        f"The search found no useful model with {constraint}. The nearest is {nearest}",
    )


def checked(answer: Answer, problem: Problem, constraint: Constraint, test: Part | None) -> Answer:
    """Withdraw a verdict that the share selected, the test rows or a small group contradict. The model stays."""
    model, rule, comparison = answer.model, problem.rule, problem.comparison
    if answer.verdict == Verdict.NOT_MET:
        return answer
    share = model.counts.decisions[rule.wanted] / model.counts.table.sum()
    points, part = SHARE_IS_FAR_OFF
    is_far_off = rule.select and abs(share - rule.select) > min(
        points, part * min(rule.select, 1 - rule.select)
    )
    if rule.select and is_far_off and abs(share - rule.select) * model.counts.n > 2:
        why = f"{share:.1%} are selected where {rule.select:.1%} was asked for, as too many rows have the same score"
    elif test is not None and constraint.is_surely_broken(comparison, counts := problem.counts(model, test)):
        gap = comparison.gap(counts)
        why = (
            f"the test rows break it by more than chance explains, with a gap of {gap.value:.3f} "
            f"({gap.low:.3f} to {gap.high:.3f}) and a ratio of {gap.ratio:.3f}"
        )
    elif comparison.unjudged and constraint.is_surely_broken(comparison.with_every_group(), model.counts):
        return Answer(
            model,
            Verdict.CANNOT_TELL,
            f"Among the groups that are large enough to judge, the answer is {answer.verdict.replace('_', ' ')}. But "
            f"one of {listing(comparison.unjudged)}, which are not, is outside the target by more than chance "
            f"explains. Lower min_group_rows to hold it too. {answer.message}",
        )
    else:
        return answer
    chosen = describe(problem, model, problem.selection)
    return Answer(
        model, Verdict.NOT_MET, f"The target, {constraint}, is not met: {why}. The model is {chosen}."
    )


def _met(problem: Problem, constraint: Constraint, model: Candidate, names: Names) -> Answer:
    which = "most accurate" if problem.rule.costs == MISTAKES else "least costly"
    odds = ndtr(constraint.margin)
    often = "9 times in 10" if round(odds, 2) == 0.9 else f"{odds:.0%} of the time"
    caution = f"It leaves room for chance, so on new rows it should hold about {often}."
    if not constraint.margin:
        caution = "It leaves no room for chance, so new rows may well miss it."
    caution += f" That is no promise about new rows: ask for one with {setting('confidence', 0.95)}."
    if isinstance(model.counts, ProbableCounts):
        caution = CONDITIONS
    found = f"{describe(problem, model, problem.selection)}.{notes(problem, constraint, model, names)}"
    return Answer(model, Verdict.MET, f"The {which} model found with {constraint} is {found} {caution}")


def _cannot_tell(
    problem: Problem, constraint: Constraint, model: Candidate, room: Room, names: Names
) -> Answer:
    comparison = problem.comparison
    if constraint.excess(comparison, model.counts) <= 0:
        which = "The best model that was found within it is"
    else:
        which = "Chance alone would explain by how much it is missed, so that is not chased. The model is"
    # Where the aim was out of reach, or not worth chasing, halving the errors should settle it.
    times = room.times_the_rows if room.times_the_rows > 1 else 4
    rows = float(f"{times * len(problem.selection.ids):.2g}")
    needed = f"about {rows:,.0f} rows to choose on, {times:.1f} times as many"
    if times > MOST_TIMES_TO_STATE:
        needed = f"over {MOST_TIMES_TO_STATE:,} times as many rows, if any number would do"
    message = (
        f"These rows cannot tell whether a model has {constraint} on new rows. That would take {needed}. "
        f"{which} {describe(problem, model, problem.selection)}.{notes(problem, constraint, model, names)}"
    )
    return Answer(model, Verdict.CANNOT_TELL, message)


def promised(strategy: Strategy, constraint: Constraint, certification: Part, names: Names) -> Answer:
    assert constraint.confidence is not None
    problem = strategy.problem
    if (outcome := promise(strategy, constraint, certification)) is None:
        return _nothing_useful(problem, constraint)
    model, refusal = outcome
    rows = len(certification.ids)
    found = describe(problem, model, certification, f"{rows:,} rows that were held out")
    confidence = f"{100 * constraint.confidence:g}% confidence"
    claim, more = (
        f"{constraint} on new rows from the same source, with {confidence}",
        notes(problem, constraint, model, names),
    )
    if refusal is None:
        return Answer(model, Verdict.PROMISED, f"This model has {claim}: {found}.{more}")
    advice = _advice(refusal, rows, confidence)
    return Answer(
        model,
        Verdict.NOT_MET,
        f"The data cannot promise {claim}. The safest model is {found}.{more} {advice}",
    )


def _advice(refusal: Refusal, rows: int, confidence: str) -> str:
    provable = f"It has {refusal.provable}, with {confidence}. " if refusal.provable else ""
    if refusal.rows_needed is None:
        return (
            f"{provable}More rows may not help: no useful model was found "
            "that clears the target on the rows that chose it."
        )
    if refusal.rows_needed > 1.1 * rows:
        return (
            f"{provable}The target would take about {refusal.rows_needed:,} held-out rows, "
            f"{refusal.rows_needed / rows:.1f} times as many as there are."
        )
    return f"{provable}Its gap is wider there than on the rows that chose it. Try {2 * rows:,} held-out rows or more."


def _nothing_useful(problem: Problem, constraint: Constraint) -> Answer:
    baseline = problem.baseline
    negative, positive = baseline.counts.decisions
    fault = baseline.status if baseline.status != OK else "all but constant"
    message = (
        f"The search found no useful model with {constraint}: even the unconstrained model is {fault}, with "
        f"{positive:,.0f} positive and {negative:,.0f} negative decisions. "
        "For a rare label, decide with select or threshold."
    )
    return Answer(baseline, Verdict.NOT_MET, message)
