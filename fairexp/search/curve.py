"""The whole trade-off: models at given lams, or on a grid that runs to the smallest gap that can be reached."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, pairwise
from math import ceil, floor, log10

import numpy as np

from fairexp.learners.base import Blending, Differentiable, Steerable
from fairexp.metrics.constraint import Constraint
from fairexp.metrics.status import OK
from fairexp.search.ascent import ascend
from fairexp.search.lagrangian import TEMPERATURES, Lagrangian
from fairexp.search.path import LambdaPath
from fairexp.search.problem import Candidate, Problem
from fairexp.search.steering import refits
from fairexp.search.tolerance import front, steered
from fairexp.terminal import progress

NEAR_PARITY = Constraint(tolerance=0.01)
GRID_POINTS = 26
MOST_TRAININGS = 6  # for a list of lams, where the learner can blend the others
STEERED_SHARES = (0.7, 0.35, 0.0)  # of the unconstrained model's gap


def at_lams(problem: Problem, lams: Sequence[float], title: str = "") -> list[Candidate]:
    """With several constraints, lam scales one direction of multipliers."""
    path, learner, rising = LambdaPath(problem, problem.direction), problem.learner, sorted(set(lams))
    if not problem.comparison.is_one_pair and isinstance(learner, Differentiable):
        tried = [each for each in ascend(problem, NEAR_PARITY) if each.status == OK and each.lam > 0]
        if nearest := min(
            tried, key=lambda each: NEAR_PARITY.excess(problem.comparison, each.counts), default=None
        ):
            path = LambdaPath(problem, nearest.multipliers / nearest.fit.penalty.lam)
    trained = rising
    # The paper trains each of a network's lams, and so do we.
    if isinstance(learner, Blending) and learner.reads != "batches" and len(rising) > MOST_TRAININGS:
        trained = [rising[round(place)] for place in np.linspace(0, len(rising) - 1, MOST_TRAININGS)]
    with progress(title, len(trained), shown=bool(title)) as advance:
        for lam in trained:
            path.train(lam)
            advance(1)
    return [path.at(lam) for lam in lams]


def to_parity(problem: Problem, points: int = GRID_POINTS) -> list[Candidate]:
    if not problem.comparison.is_one_pair:
        return _by_tightening(problem, points)
    path = LambdaPath(problem, problem.direction)
    stop = path.parity()
    if not isinstance(problem.learner, Blending):
        unit = 10.0 ** (floor(log10(stop)) - 1)
        stop = ceil(stop / unit) * unit
    return [path.at(float(f"{lam:.6g}")) for lam in np.linspace(0, stop, points)]


def models_down_to_parity(problem: Problem, points: int) -> list[Candidate]:
    """For several constraints: many models, from the unconstrained gap down to the smallest that is found."""
    widest, learner = _gap(problem, problem.baseline), problem.learner
    found = [problem.baseline]
    if not NEAR_PARITY.excess(problem.comparison, problem.baseline.counts) > 0 or not np.isfinite(widest):
        return found
    if isinstance(learner, Differentiable):
        found, lagrangian = ascend(problem, NEAR_PARITY), Lagrangian(problem)
        for gap in np.linspace(widest, 0.005, points)[1:]:
            found += lagrangian.approach(Constraint(gap), TEMPERATURES[2])
            found.append(lagrangian.step(Constraint(gap), TEMPERATURES[5]))
            if lagrangian.latest.has_failed:
                return found
        return [*found, *lagrangian.towards(NEAR_PARITY, TEMPERATURES[-2:])]
    if isinstance(learner, Steerable):
        trained = [
            next(steered(problem, Constraint(max(share * widest, 0.005)))) for share in STEERED_SHARES[:-1]
        ]
        trained += islice(steered(problem, NEAR_PARITY), 2)
    else:
        trained = list(refits(problem, NEAR_PARITY))
    found += trained
    if isinstance(learner, Blending):
        anchors = front(problem, NEAR_PARITY, found)
        shares = np.linspace(0, 1, 2 + ceil(2 * points / len(found)))[1:-1]
        found += [problem.blend(*pair, share) for pair in pairwise(anchors) for share in shares]
    return found


def _by_tightening(problem: Problem, points: int) -> list[Candidate]:
    """No one direction closes several gaps. So each point is the best model found within a tolerance."""
    safest_first = front(problem, NEAR_PARITY, models_down_to_parity(problem, points))
    curve = [problem.baseline]
    if not safest_first:
        return curve
    gaps = np.array([_gap(problem, each) for each in safest_first])
    tolerances = np.linspace(max(_gap(problem, problem.baseline), gaps[0]), gaps[0], points)[1:]
    for place in dict.fromkeys(np.searchsorted(gaps, tolerances + 1e-12) - 1):
        if (best := safest_first[place]) is not problem.baseline:
            # lam names a model, so it must rise along the curve even where the total push does not.
            curve.append(replace(best, lam=float(f"{max(best.lam, 1.01 * curve[-1].lam, 1e-6):.4g}")))
    return curve


def _gap(problem: Problem, candidate: Candidate) -> float:
    return Constraint(1.0).excess(problem.comparison, candidate.counts) + 1
