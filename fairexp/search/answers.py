"""One model for a constraint, with what can be said of it."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from fairexp.errors import listing
from fairexp.learners.base import Part
from fairexp.metrics.constraint import Constraint
from fairexp.metrics.counts import GroupCounts
from fairexp.metrics.decisions import MISTAKES
from fairexp.metrics.probable import CONDITIONS, ProbableCounts
from fairexp.metrics.status import OK
from fairexp.search.problem import Candidate, Problem
from fairexp.search.promise import Refusal, promise
from fairexp.search.ranking import front, meets
from fairexp.search.strategies import Strategy

MOST_GROUPS_NAMED = 6
Names = tuple[str, str]


@dataclass(frozen=True)
class Answer:
    """If the constraint was not `met`, `model` is the nearest useful one."""

    model: Candidate
    met: bool
    message: str


def best_meeting(strategy: Strategy, constraint: Constraint, names: Names) -> Answer:
    """The least costly useful model that was found to meet the constraint on the selection rows."""
    problem = strategy.problem
    ranked = front(problem, constraint, strategy.towards(constraint))
    if not ranked:
        return _nothing_useful(problem, constraint)
    meeting = [each for each in ranked if meets(problem, constraint, each)]
    model = meeting[-1] if meeting else ranked[0]
    found, notes = _describe(problem, model, problem.selection), _notes(problem, constraint, model, names)
    if not meeting:
        return Answer(
            model,
            False,
            f"The search found no useful model with {constraint}. The nearest is {found}.{notes}",
        )
    best = "most accurate" if problem.rule.costs == MISTAKES else "least costly"
    caution = "That is no promise about new rows: ask for one with confidence=0.95."
    if isinstance(model.counts, ProbableCounts):
        caution = CONDITIONS
    unsure = _unsure_groups(problem, constraint, model.counts)
    return Answer(
        model, True, f"The {best} model found with {constraint} is {found}.{notes} {caution}{unsure}"
    )


def promised(strategy: Strategy, constraint: Constraint, certification: Part, names: Names) -> Answer:
    assert constraint.confidence is not None
    problem = strategy.problem
    if (outcome := promise(strategy, constraint, certification)) is None:
        return _nothing_useful(problem, constraint)
    model, refusal = outcome
    rows = len(certification.ids)
    found = _describe(problem, model, certification, f"{rows:,} rows that were held out")
    confidence = f"{100 * constraint.confidence:g}% confidence"
    claim, notes = (
        f"{constraint} on new rows from the same source, with {confidence}",
        _notes(problem, constraint, model, names),
    )
    if refusal is None:
        return Answer(model, True, f"This model has {claim}: {found}.{notes}")
    advice = _advice(refusal, rows, confidence)
    return Answer(
        model, False, f"The data cannot promise {claim}. The safest model is {found}.{notes} {advice}"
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
    return Answer(baseline, False, message)


def _describe(problem: Problem, model: Candidate, part: Part, rows: str = "") -> str:
    counts, comparison, rule = problem.counts(model, part), problem.comparison, problem.rule
    gap = comparison.gap(counts)
    seen = gap.undefined or f"gap {gap.value:.4f} ({gap.low:.3f} to {gap.high:.3f}), ratio {gap.ratio:.3f}"
    if isinstance(counts, ProbableCounts):
        seen += f" by the linear estimate, and {comparison.gap(counts.weighted_estimate).value:.4f} by the weighted one"
    cost = f"cost {rule.cost(counts):.4g} a row, " if rule.costs != MISTAKES else ""
    threshold = f" and a threshold of {expit(model.cutoff):.4g}" if not rule.is_at_even_odds else ""
    left_out = (
        f"; this leaves out {listing(comparison.unjudged)}, too small to judge" if comparison.unjudged else ""
    )
    return (
        f"at lam={model.lam:g}{threshold}: {cost}accuracy {counts.accuracy:.4f}, {seen}, "
        f"on the {rows or part.name}{left_out}"
    )


def _notes(problem: Problem, constraint: Constraint, model: Candidate, names: Names) -> str:
    rule = problem.rule
    if constraint.ratio is None and rule.select is None:
        return ""
    about = " and ".join(
        (["ratio"] if constraint.ratio is not None else [])
        + (["share selected"] if rule.select is not None else [])
    )
    note = f" The {about} {'are' if 'and' in about else 'is'} of the decision {names[rule.wanted]!r}"
    if rule.favourable is None:
        return f"{note}, which is assumed to be the one that people want: if it is a harm, set favourable to negative."
    return f"{note}, which people want."


def _unsure_groups(problem: Problem, constraint: Constraint, counts: GroupCounts) -> str:
    """The groups whose own margin of error is wider than the room that the constraint leaves."""
    comparison, named = problem.comparison, []
    room = constraint.room(np.nanmax(comparison.wanted_rates(counts)))
    for condition, judged in zip(comparison.conditions, comparison.judged, strict=True):
        (low, high), rates = counts.limits(condition, 0.025), counts.rates(condition)
        named += [
            f"{comparison.names[group]!r}, {condition.title} {rates[group]:.3f} ({low[group]:.3f} to {high[group]:.3f})"
            for group in np.argsort(low - high)
            if judged[group] and high[group] - low[group] > 2 * room
        ]
    more = f"; and {len(named) - MOST_GROUPS_NAMED} more" if len(named) > MOST_GROUPS_NAMED else ""
    opening = " These groups are small enough to meet it here and miss it on new rows: "
    return f"{opening}{'; '.join(named[:MOST_GROUPS_NAMED])}{more}." if named else ""
