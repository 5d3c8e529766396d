"""Find models that meet a constraint on the selection rows, in whichever way the learner makes cheapest."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from fairexp.errors import FairexpError
from fairexp.learners.base import Blending, Differentiable, Steerable
from fairexp.metrics.constraint import Constraint
from fairexp.metrics.status import OK
from fairexp.search.ascent import ascend
from fairexp.search.lagrangian import Lagrangian
from fairexp.search.path import LambdaPath
from fairexp.search.problem import Candidate, Problem
from fairexp.search.steering import Steering, refits

HALVINGS, MAX_HALVINGS = 6, 14
NEAR_MISSES, STEPS_TO_A_MISS = 4, 12
# A steered training aims inside the constraint, by these shares of its room in turn, and is then blended back.
AIMS = (0.6, 0.3, 0.05)


def models_towards(problem: Problem, constraint: Constraint) -> list[Candidate]:
    """Every model that was made on the way, the unconstrained one included."""
    learner = problem.learner
    if undefined := problem.comparison.why_undefined(problem.baseline.counts):
        raise FairexpError(f"The rows that are to judge the tolerance cannot, as {undefined}.")
    if meets(problem, constraint, problem.baseline):
        return [problem.baseline]
    if isinstance(learner, Steerable):
        return _blended_back(problem, constraint, steered(problem, constraint))
    if problem.comparison.is_one_pair:
        found = _along(path := path_to_close(problem), path.scan(), constraint)
        if not isinstance(learner, Differentiable) or any(
            meets(problem, constraint, each) and _keeps_its_worth(problem, each) for each in found
        ):
            return found
    elif isinstance(learner, Differentiable):
        found = ascend(problem, constraint)
    else:
        return _blended_back(problem, constraint, refits(problem, constraint.tightened(AIMS[0])))
    found += Lagrangian(problem).towards(constraint)
    return [*found, *_using_the_room(problem, constraint, found)]


def meets(problem: Problem, constraint: Constraint, candidate: Candidate) -> bool:
    return candidate.status == OK and constraint.excess(problem.comparison, candidate.counts) <= 0


def _using_the_room(problem: Problem, constraint: Constraint, found: list[Candidate]) -> Iterator[Candidate]:
    """True rates move in jumps, so the best model stops short. Try those between it and the near misses."""
    assert isinstance(problem.learner, Differentiable)
    ranked = front(problem, constraint, found)
    if inside := sum(meets(problem, constraint, each) for each in ranked):
        for miss, share in product(
            ranked[inside : inside + NEAR_MISSES], np.arange(1, STEPS_TO_A_MISS) / STEPS_TO_A_MISS
        ):
            yield problem.judged(problem.learner.between(ranked[inside - 1].fit, miss.fit, share))


def _keeps_its_worth(problem: Problem, candidate: Candidate) -> bool:
    """A surrogate may close a gap only as its model collapses, and gives up most of its lead on guessing."""
    rule, plain = problem.rule, problem.baseline.counts
    blind = (plain.labels @ np.array(rule.costs)).min() / plain.table.sum()
    return problem.is_useful(candidate) and 2 * rule.cost(candidate.counts) <= rule.cost(plain) + blind


def front(problem: Problem, constraint: Constraint, candidates: list[Candidate]) -> list[Candidate]:
    """The useful models, safest first, each less costly than all before it."""
    ranked = sorted(
        filter(problem.is_useful, candidates),
        key=lambda each: (constraint.excess(problem.comparison, each.counts), problem.rule.cost(each.counts)),
    )
    kept: list[Candidate] = []
    for candidate in ranked:
        if not kept or problem.rule.cost(candidate.counts) < problem.rule.cost(kept[-1].counts) - 1e-12:
            kept.append(candidate)
    return kept


def path_to_close(problem: Problem) -> LambdaPath:
    """Selection rows may give the higher rate to the other group than the training rows do."""
    path = LambdaPath(problem, problem.direction)
    return path if path.lead(problem.baseline) >= 0 else LambdaPath(problem, -problem.direction)


def steered(problem: Problem, constraint: Constraint, beyond: float = 0.0) -> Iterator[Candidate]:
    """Steered trainings, each aimed further in than the last and starting from its multipliers."""
    assert isinstance(problem.learner, Steerable)
    lasting = 0 * problem.shares
    for aim in AIMS:
        steering = Steering(problem, constraint.tightened(aim), beyond)
        steering.lasting = lasting
        yield (latest := problem.judged(problem.learner.steer(steering)))
        lasting = steering.lasting * (not latest.has_failed)


def _blended_back(
    problem: Problem, constraint: Constraint, trainings: Iterator[Candidate]
) -> list[Candidate]:
    """Train until a model, or a blend on the way to it, meets the constraint."""
    found = [problem.baseline]
    for trained in trainings:
        found.append(trained)
        if trained.lam and isinstance(problem.learner, Blending):
            found += _along(LambdaPath.through(problem, trained), iter([trained]), constraint)
        if any(meets(problem, constraint, each) and problem.is_useful(each) for each in found):
            break
    return found


def _along(path: LambdaPath, steps: Iterator[Candidate], constraint: Constraint) -> list[Candidate]:
    """The gap need not be monotone in lam, so the whole path is walked, and halved only within one step."""
    previous = path.problem.baseline

    def is_met(candidate: Candidate) -> bool:
        return meets(path.problem, constraint, candidate)

    for candidate in steps:
        side = np.sign(path.lead(previous))

        def is_past(candidate: Candidate, side: float = side) -> bool:
            return is_met(candidate) or candidate.has_failed or np.sign(path.lead(candidate)) != side

        if is_past(candidate) and _halve(path, previous.lam, candidate.lam, is_past, is_met):
            break
        previous = candidate
    return list(path.found.values())


def _halve(
    path: LambdaPath,
    low: float,
    high: float,
    is_past: Callable[[Candidate], bool],
    is_met: Callable[[Candidate], bool],
) -> bool:
    """Close in on the first lam that `is_past`. Returns whether a model met the constraint."""
    found = is_met(path.at(high))
    for halving in range(MAX_HALVINGS):
        if found and halving >= HALVINGS:
            break
        candidate = path.at(float(f"{(low + high) / 2:.6g}"))
        low, high = (low, candidate.lam) if is_past(candidate) else (candidate.lam, high)
        found = found or is_met(candidate)
    return found
