"""SearchFair (Lohaus et al. 2020): a binary search on lam for a training gap of 0, with a convex penalty."""

from fairexp.errors import FairexpError
from fairexp.fairness.registry import SURROGATES
from fairexp.search.path import LambdaPath
from fairexp.search.problem import Candidate, Problem

MAX_LAM = 1.0
HALVINGS = 10
CLOSE_ENOUGH = 0.01


def search_fair(problem: Problem) -> Candidate:
    """The tried model with the smallest training gap; one that has not failed, if there is any."""
    if problem.surrogate is None or not problem.surrogate.convex:
        convex = ", ".join(name for name, surrogate in SURROGATES.items() if surrogate.convex)
        raise FairexpError(f"solver=searchfair needs a convex surrogate. Choose from: {convex}.")
    if not problem.comparison.is_one_pair:
        raise FairexpError(
            "solver=searchfair compares one rate between two groups. Use newton or head for more."
        )
    path = LambdaPath(problem, problem.direction)
    latest = problem.baseline
    low = 0.0
    high = MAX_LAM
    for _ in range(HALVINGS):
        if abs(path.lead(latest)) <= CLOSE_ENOUGH and not latest.has_failed:
            break
        latest = path.at((low + high) / 2)
        low, high = (low, latest.lam) if latest.has_failed or path.lead(latest) < 0 else (latest.lam, high)
    return min(path.models.values(), key=lambda model: (model.has_failed, abs(path.lead(model))))
