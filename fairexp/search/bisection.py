"""The first model on a path that meets a constraint: bracket it by walking the path, then bisect."""

from collections.abc import Callable, Iterator

import numpy as np

from fairexp.metrics.constraint import Constraint
from fairexp.search.path import LambdaPath
from fairexp.search.problem import Candidate
from fairexp.search.ranking import meets

HALVINGS = 6
MAX_HALVINGS = 14


def bracket_and_bisect(
    path: LambdaPath, steps: Iterator[Candidate], constraint: Constraint
) -> list[Candidate]:
    """Walk `steps` until one meets the constraint or overshoots, and bisect that step. Return every model made.

    The gap need not be monotone in lam, so the walk goes on if the bisection finds nothing.
    """
    previous = path.problem.baseline

    def is_met(candidate: Candidate) -> bool:
        return meets(path.problem, constraint, candidate)

    for candidate in steps:
        side = np.sign(path.lead(previous))

        def is_past(candidate: Candidate, side: float = side) -> bool:
            return is_met(candidate) or candidate.has_failed or np.sign(path.lead(candidate)) != side

        if is_past(candidate) and _bisect(path, previous.lam, candidate.lam, is_past, is_met):
            break
        previous = candidate
    return list(path.models.values())


def _bisect(
    path: LambdaPath,
    low: float,
    high: float,
    is_past: Callable[[Candidate], bool],
    is_met: Callable[[Candidate], bool],
) -> bool:
    """Close in on the first lam that `is_past`. Returns whether a model met the constraint."""
    has_met = is_met(path.at(high))
    for halving in range(MAX_HALVINGS):
        if has_met and halving >= HALVINGS:
            break
        candidate = path.at(float(f"{(low + high) / 2:.6g}"))
        low, high = (low, candidate.lam) if is_past(candidate) else (candidate.lam, high)
        has_met = has_met or is_met(candidate)
    return has_met
