"""SearchFair (Lohaus et al. 2020): a binary search on lam for a training gap of 0, with a convex penalty."""

from fairexp.errors import FairexpError
from fairexp.fairness.surrogates import SURROGATES
from fairexp.solvers.problem import Fit, LinearProblem
from fairexp.solvers.ray import Ray, has_failed

MAX_LAM = 1.0
HALVINGS = 10
CLOSE_ENOUGH = 0.01


def search_fair(problem: LinearProblem) -> Fit:
    """The tried model with the smallest training gap; one that has not failed, if there is any."""
    if problem.surrogate is None or not problem.surrogate.convex:
        convex = ", ".join(name for name, each in SURROGATES.items() if each.convex)
        raise FairexpError(f"solver=searchfair needs a convex surrogate. Choose from: {convex}.")
    if not problem.comparison.is_one_pair:
        raise FairexpError(
            "solver=searchfair compares one rate between two groups. Use newton or head for more."
        )
    ray = Ray(problem, problem.direction)
    fit, low, high = problem.baseline, 0.0, MAX_LAM
    for _ in range(HALVINGS):
        if abs(ray.lead(fit.counts)) <= CLOSE_ENOUGH and not has_failed(fit):
            break
        fit = ray.at((low + high) / 2)
        low, high = (low, fit.lam) if has_failed(fit) or ray.lead(fit.counts) < 0 else (fit.lam, high)
    return min(ray.fits.values(), key=lambda fit: (has_failed(fit), abs(ray.lead(fit.counts))))
