"""A model, and what it did to the groups, in words."""

import numpy as np
from scipy.special import expit

from fairexp.arrays import Floats
from fairexp.errors import listing, setting
from fairexp.learners.base import Part
from fairexp.metrics.constraint import Constraint
from fairexp.metrics.counts import GroupCounts
from fairexp.metrics.decisions import MISTAKES, decide
from fairexp.metrics.probable import ProbableCounts
from fairexp.search.problem import Candidate, Problem

MOST_NAMED = 6
LEVELLING_DOWN = 1 / 3  # of the gap that was closed, at most this came from lifting the lowest group
Names = tuple[str, str]


def describe(problem: Problem, model: Candidate, part: Part, rows: str = "") -> str:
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
        f"on the {rows or part.name}{left_out}{_by_view(problem, counts)}"
    )


def _by_view(problem: Problem, counts: GroupCounts) -> str:
    comparison = problem.comparison
    gaps = [
        f"{view.title} {abs(comparison.within(view).gap(counts).value):.4f}"
        for view in comparison.views[:MOST_NAMED]
    ]
    more = f" and {len(comparison.views) - MOST_NAMED} more" if len(comparison.views) > MOST_NAMED else ""
    return f". That is the widest of the gaps by: {'; '.join(gaps)}{more}" if len(gaps) > 1 else ""


def notes(problem: Problem, constraint: Constraint, model: Candidate, names: Names) -> str:
    """Each sentence starts with a space."""
    return (
        _direction_note(problem, constraint, names)
        + _floor_note(problem, constraint, model)
        + _changes_note(problem, model, names)
    )


def _floor_note(problem: Problem, constraint: Constraint, model: Candidate) -> str:
    comparison = problem.comparison
    if constraint.floor is not None:
        rates = (
            comparison.wanted_rates(model.counts)
            if comparison.criterion == "dp"
            else comparison.rates(model.counts)
        )
        worst = np.nanmax(rates) if comparison.criterion == "eo_fpr" else np.nanmin(rates)
        return f" The worst group's rate is {worst:.4f}."
    if problem.rule.select is not None:  # with a fixed share, one group's gain is always another's loss
        return ""
    before, after = (comparison.wanted_rates(each.counts) for each in (problem.baseline, model))
    for condition, old, new in zip(comparison.conditions, before, after, strict=True):
        high, low, names = np.nanargmax(old), np.nanargmin(old), comparison.names_in(condition)
        fall, rise = old[high] - new[high], new[low] - old[low]
        if fall > 0.005 and rise < LEVELLING_DOWN * (fall + rise):
            return (
                f" It got there mostly by pulling {names[high]!r} down: their rate of the wanted decision fell by "
                f"{100 * fall:.1f} points, while that of {names[low]!r} moved by {100 * rise:+.1f}. "
                f"{setting('floor')} lifts the worst group instead."
            )
    return ""


def _changes_note(problem: Problem, model: Candidate, names: Names) -> str:
    """For a correction, on the rows that chose it."""
    if problem.selection.sample.offsets is None:
        return ""
    gained, lost = changed_decisions(problem, model, problem.selection)
    groups = zip(problem.comparison.names[:MOST_NAMED], gained, lost, strict=False)
    counted = "; ".join(f"{name!r}, {gain:,.0f} gain and {loss:,.0f} lose" for name, gain, loss in groups)
    share = (gained + lost).sum() / len(problem.selection.ids)
    wanted = names[problem.rule.wanted]
    return f" It changes {share:.1%} of the old model's decisions there. Of the decision {wanted!r}: in {counted}."


def changed_decisions(problem: Problem, model: Candidate, part: Part) -> tuple[Floats, Floats]:
    """By group, with the unknown one last: the rows that gain the wanted decision, and those that lose it."""
    old, new = (
        decide(problem.logits(each, part), each.cutoff) == problem.rule.wanted
        for each in (problem.baseline, model)
    )
    gained, lost = (part.sample.by_cell(rows.astype(float)).sum(axis=1) for rows in (new & ~old, old & ~new))
    return gained, lost


def _direction_note(problem: Problem, constraint: Constraint, names: Names) -> str:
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
