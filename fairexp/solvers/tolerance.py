"""From a target to one model: the most accurate that meets it, or the nearest if none does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairexp.errors import FairexpError, listing
from fairexp.groups import Groups
from fairexp.metrics.constraint import Constraint
from fairexp.metrics.counts import GroupCounts
from fairexp.metrics.status import MIN_SHARE_OF_DECISIONS, OK
from fairexp.solvers.ascent import ascend
from fairexp.solvers.grid import NEAR_PARITY
from fairexp.solvers.problem import Fit, LinearProblem
from fairexp.solvers.ray import Judge, Ray, has_failed, on_training_rows

HALVINGS, MAX_HALVINGS = 6, 14
CANDIDATES_FOR_A_PROMISE = 30


@dataclass(frozen=True)
class Answer:
    fit: Fit
    met: bool
    message: str


def judge_on(features: Any, labels: NDArray[Any], groups: Groups) -> Judge:
    """Count a model's decisions on rows that it was not fitted to."""
    return lambda fit: GroupCounts.of(features @ fit.theta[:-1] + fit.theta[-1] > 0, labels, groups)


def meet(problem: LinearProblem, target: Constraint, judge: Judge = on_training_rows) -> Answer:
    """The most accurate useful model that meets the target on the judge's rows."""
    rows = "training rows" if judge is on_training_rows else "validation rows"
    front = _front(problem, target, judge, _search(problem, target, judge))
    if not front:
        return _nothing_useful(problem, target)
    meeting = [fit for fit in front if target.excess(problem.comparison, judge(fit)) <= 0]
    if not meeting:
        nearest = _describe(problem, front[0], judge(front[0]), rows)
        return Answer(front[0], False, f"No useful model has {target}. The nearest is {nearest}.")
    return Answer(
        meeting[-1],
        True,
        f"The most accurate model found with {target} is {_describe(problem, meeting[-1], judge(meeting[-1]), rows)}. "
        "That is no promise about new rows: ask for one with confidence=0.95.",
    )


def promise(
    problem: LinearProblem, target: Constraint, judge: Judge, witness: Judge, confidence: float
) -> Answer:
    """The most accurate model that the witness's rows show to meet the target on new rows.

    The judge's rows put the candidates in order, safest first. The witness's rows, which neither trained
    nor ordered them, test each in turn and stop at the first failure. A fixed sequence of tests errs no
    more often than one test does, so choosing among those that passed costs no confidence.
    """
    if not 0.5 <= confidence < 1:
        raise FairexpError(f"confidence must be at least 0.5 and under 1, such as 0.95, not {confidence}.")
    comparison = problem.comparison
    front = _front(problem, target, judge, _candidates(problem, target, judge))
    if not front:
        return _nothing_useful(problem, target)
    passed = None
    for fit in front:
        if target.bounded_excess(comparison, witness(fit), confidence) > 0:
            break
        passed = fit
    fit = passed or front[0]
    counts = witness(fit)
    found = _describe(problem, fit, counts, f"{counts.n:,} rows that were held out")
    claim = f"{target} on new rows from the same source, with {100 * confidence:g}% confidence"
    if passed:
        return Answer(fit, True, f"This model has {claim}: {found}.")
    needed = target.rows_needed(comparison, judge(fit), confidence)
    if needed is None:
        advice = "More rows would not help: no useful model meets the target even on the rows that chose it."
    elif needed > counts.n:
        advice = f"It would take about {needed:,} held-out rows, {needed / counts.n:.1f} times as many as there are."
    else:
        advice = f"Its gap is wider there than on the rows that chose it. Try {4 * counts.n:,} held-out rows or more."
    return Answer(fit, False, f"The data cannot promise {claim}. The nearest model is {found}. {advice}")


def _search(problem: LinearProblem, target: Constraint, judge: Judge) -> list[Fit]:
    if undefined := problem.comparison.why_undefined(judge(problem.baseline)):
        raise FairexpError(f"The rows that are to judge the tolerance cannot, as {undefined}.")
    if not problem.comparison.is_one_pair:
        return ascend(problem, target, judge)

    def meets(fit: Fit) -> bool:
        return fit.status == OK and target.excess(problem.comparison, judge(fit)) <= 0

    if meets(problem.baseline):
        return [problem.baseline]
    ray = _ray_for(problem, judge)
    # The gap need not be monotone in lam, so the whole path is walked, and halved only within one step.
    previous = problem.baseline
    for fit in ray.scan(judge):
        side = np.sign(ray.lead(judge(previous)))

        def is_past(fit: Fit, side: float = side) -> bool:
            return meets(fit) or has_failed(fit) or np.sign(ray.lead(judge(fit))) != side

        if is_past(fit) and _halve(ray, previous.lam, fit.lam, is_past, meets):
            break
        previous = fit
    return list(ray.fits.values())


def _halve(
    ray: Ray, low: float, high: float, is_past: Callable[[Fit], bool], meets: Callable[[Fit], bool]
) -> bool:
    """Close in on the first lam that `is_past`. Returns whether a model met the target."""
    found = meets(ray.at(high))
    for halving in range(MAX_HALVINGS):
        if found and halving >= HALVINGS:
            break
        fit = ray.at(float(f"{(low + high) / 2:.6g}"))
        low, high = (low, fit.lam) if is_past(fit) else (fit.lam, high)
        found = found or meets(fit)
    return found


def _ray_for(problem: LinearProblem, judge: Judge) -> Ray:
    """Held-out rows may favour the other group than the training rows do."""
    ray = Ray(problem, problem.direction)
    return ray if ray.lead(judge(problem.baseline)) >= 0 else Ray(problem, -problem.direction)


def _candidates(problem: LinearProblem, target: Constraint, judge: Judge) -> list[Fit]:
    """Models from the unconstrained one to parity, for a promise to choose among."""
    fits = _search(problem, target, judge)
    if problem.comparison.is_one_pair:
        ray = _ray_for(problem, judge)
        end = ray.parity(judge)
    else:
        fits += ascend(problem, NEAR_PARITY, judge)
        safest = min(fits, key=lambda fit: (fit.status != OK, target.excess(problem.comparison, judge(fit))))
        ray, end = Ray(problem, safest.multipliers / (safest.lam or 1)), safest.lam
    return fits + [ray.at(float(f"{lam:.6g}")) for lam in np.linspace(0, end, CANDIDATES_FOR_A_PROMISE)]


def _front(problem: LinearProblem, target: Constraint, judge: Judge, fits: list[Fit]) -> list[Fit]:
    """The useful models, safest first, each more accurate than all before it."""
    usual = judge(problem.baseline)
    # A model that does no better than always giving the commoner label is as good as constant.
    best = usual.labels.max() / usual.n if usual.accuracy > usual.labels.max() / usual.n else 0.0
    judged = [(fit, judge(fit)) for fit in fits if fit.status == OK and not _hardly_decides(fit)]
    judged.sort(key=lambda pair: (target.excess(problem.comparison, pair[1]), -pair[1].accuracy))
    front = []
    for fit, counts in judged:
        if counts.accuracy > best:
            front.append(fit)
            best = counts.accuracy
    return front


def _hardly_decides(fit: Fit) -> bool:
    """A status is relative to the unconstrained model, which may itself be all but constant."""
    return bool((fit.counts.decisions < MIN_SHARE_OF_DECISIONS * fit.counts.table.sum(axis=(0, 2))).any())


def _nothing_useful(problem: LinearProblem, target: Constraint) -> Answer:
    baseline = problem.baseline
    negative, positive = baseline.counts.decisions
    fault = baseline.status if baseline.status != OK else "all but constant"
    message = (
        f"No useful model has {target}: even the unconstrained model is {fault}, with {positive:,} positive "
        f"and {negative:,} negative decisions."
    )
    return Answer(baseline, False, message)


def _describe(problem: LinearProblem, fit: Fit, counts: GroupCounts, rows: str) -> str:
    gap, unjudged = problem.comparison.gap(counts), problem.comparison.unjudged
    seen = gap.undefined or f"gap {gap.value:.4f} ({gap.low:.3f} to {gap.high:.3f}), ratio {gap.ratio:.3f}"
    left_out = f"; this leaves out {listing(unjudged)}, too small to judge" * bool(unjudged)
    return f"at lam={fit.lam:g}: accuracy {counts.accuracy:.4f}, {seen}, on the {rows}{left_out}"
