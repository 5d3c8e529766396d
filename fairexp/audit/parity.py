"""The most accurate decisions that equalise an error rate, or two (Hardt et al. 2016).

Each group's rule is a mixture of thresholds. Its rates are linear in the mixture's weights, so every kind of
parity is one linear programme. Rules are scored by what they give on average, so no dice are thrown here.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import linprog

from fairexp.audit.leniency import MIN_ROWS_TO_FIT
from fairexp.audit.outcomes import Outcome, Yardstick
from fairexp.audit.subject import Attribute, Subject
from fairexp.groups import Groups

PARITIES: dict[str, tuple[str, ...]] = {
    "none": (),
    "error_rate": ("error_rate",),
    "fpr": ("fpr",),
    "fnr": ("fnr",),
    "fpr_and_fnr": ("fpr", "fnr"),
}
CANDIDATES = 200

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Mixture:
    thresholds: Floats
    weights: Floats

    def chances(self, scores: Floats) -> Floats:
        """Each score's chance of a positive decision: the weight of the thresholds below it."""
        return (
            np.append(0, self.weights.cumsum())[np.searchsorted(self.thresholds, scores)].round(9).clip(0, 1)
        )


@dataclass(frozen=True)
class ParityResult:
    """`by_chance` counts the people whose decision would be drawn by lot."""

    parity: str
    outcome: Outcome
    by_chance: int


@dataclass(frozen=True)
class _Candidates:
    """One group's possible thresholds, ascending, with the rates that each gives."""

    rows: int
    thresholds: Floats
    rates: dict[str, Floats]

    @classmethod
    def of(cls, scores: Floats, labels: NDArray[Any]) -> "_Candidates":
        values = np.unique(scores)
        if len(values) > CANDIDATES:
            values = np.unique(np.quantile(scores, np.linspace(0, 1, CANDIDATES), method="lower"))
        thresholds = np.array([-np.inf, *(values[:-1] + np.diff(values) / 2), np.inf])
        negatives, positives = np.sort(scores[labels == 0]), np.sort(scores[labels == 1])
        false_positives = len(negatives) - np.searchsorted(negatives, thresholds, "right")
        false_negatives = np.searchsorted(positives, thresholds, "right")
        rates = {
            "fpr": false_positives / len(negatives),
            "fnr": false_negatives / len(positives),
            "error_rate": (false_positives + false_negatives) / len(scores),
        }
        return cls(len(scores), thresholds, rates)


def fit_parities(scores: Floats, labels: NDArray[Any], groups: Groups) -> dict[str, dict[int, Mixture]]:
    """For each kind of parity, a rule for every group that has enough rows of both labels."""
    candidates = {}
    for code in range(len(groups.names)):
        members = groups.codes == code
        if np.bincount(labels[members], minlength=2).min() >= MIN_ROWS_TO_FIT:
            candidates[code] = _Candidates.of(scores[members], labels[members])
    if len(candidates) < 2:
        return {}
    return {
        parity: dict(zip(candidates, _most_accurate(list(candidates.values()), equal), strict=True))
        for parity, equal in PARITIES.items()
    }


def _most_accurate(groups: list[_Candidates], equal: tuple[str, ...]) -> list[Mixture]:
    # There is always a solution: a coin gives every group 0.5 on every rate.
    blocks = [sparse.block_diag([np.ones((1, len(group.thresholds))) for group in groups], format="csr")]
    for rate in equal:
        by_group = sparse.block_diag([group.rates[rate][None] for group in groups], format="csr")
        blocks.append(by_group[1:] - by_group[:-1])
    targets = np.append(np.ones(len(groups)), np.zeros(len(equal) * (len(groups) - 1)))
    errors = np.concatenate([group.rows * group.rates["error_rate"] for group in groups])
    solution = linprog(errors, A_eq=sparse.vstack(blocks), b_eq=targets)
    if not solution.success:
        raise RuntimeError(f"The programme for parity of {equal} failed: {solution.message}")
    weights = np.split(solution.x, np.cumsum([len(group.thresholds) for group in groups])[:-1])
    return [Mixture(group.thresholds, own) for group, own in zip(groups, weights, strict=True)]


def study_parity(subject: Subject, attribute: Attribute, yardstick: Yardstick) -> list[ParityResult]:
    """Groups without a rule keep the audited decisions. With under two rules there is nothing to compare."""
    chances = {parity: (subject.scores > subject.threshold).astype(float) for parity in PARITIES}
    for fold in subject.threshold_folds:
        labels, groups = subject.labels.codes[fold.fitted], attribute.groups.take(fold.fitted)
        if not (fitted := fit_parities(fold.fitted_scores, labels, groups)):
            return []
        codes = attribute.groups.codes[fold.scored]
        for parity, rules in fitted.items():
            for code, rule in rules.items():
                members = fold.scored[codes == code]
                chances[parity][members] = rule.chances(subject.scores[members])
    return [
        ParityResult(
            parity, yardstick.outcome(subject.decisions, own[subject.scored]), int((own % 1 > 0).sum())
        )
        for parity, own in chances.items()
    ]


def implied_ppv(prevalence: Floats, fpr: float, fnr: float) -> Floats:
    """Chouldechova's identity, FPR = p / (1 - p) * (1 - PPV) / PPV * (1 - FNR), solved for PPV."""
    right, wrong = prevalence * (1 - fnr), (1 - prevalence) * fpr
    return np.divide(right, right + wrong, out=np.full(len(prevalence), np.nan), where=right + wrong > 0)
