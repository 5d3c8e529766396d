"""Which models meet a constraint on the selection rows, and which of them are worth keeping."""

from fairexp.metrics.constraint import Constraint
from fairexp.metrics.status import OK
from fairexp.search.problem import Candidate, Problem


def meets(problem: Problem, constraint: Constraint, candidate: Candidate) -> bool:
    return candidate.status == OK and constraint.excess(problem.comparison, candidate.counts) <= 0


def front(problem: Problem, constraint: Constraint, candidates: list[Candidate]) -> list[Candidate]:
    """The Pareto front: the useful models, safest first, each less costly than all before it."""
    ranked = sorted(
        filter(problem.is_useful, candidates),
        key=lambda model: (
            constraint.excess(problem.comparison, model.counts),
            problem.rule.cost(model.counts),
        ),
    )
    kept: list[Candidate] = []
    for candidate in ranked:
        if not kept or problem.rule.cost(candidate.counts) < problem.rule.cost(kept[-1].counts) - 1e-12:
            kept.append(candidate)
    return kept


def best(problem: Problem, constraint: Constraint, candidates: list[Candidate]) -> Candidate | None:
    """The least costly useful model that meets the constraint."""
    meeting = [model for model in front(problem, constraint, candidates) if meets(problem, constraint, model)]
    return meeting[-1] if meeting else None
