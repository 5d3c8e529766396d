"""How often `fairexp compare` finds a difference where there is none, and finds a loss of one point.

    python -m benchmarks.comparisons [TRIALS]

Each trial draws a new table of Adult's size, and five seeds split it. A model is the best rule for its lam, less
the noise of training: an error in its weights that a seed's models share, and one of its own. The matching, the
rule for coarse grids and the interval are those of `compare`. A result that is not given counts as not found.
"""

import sys
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logit

from benchmarks.harness import print_markdown
from fairexp.figures.comparison.matching import Curve, Matched, Point
from fairexp.figures.comparison.paired import RowNoise

ROWS, TEST_SHARE, FEATURES, MALE_SHARE = 30_162, 0.33, 6, 0.675
GAP, PARITY_LAM, SEEDS, CONFIDENCE = 0.05, 0.2, 5, 0.95
FINE = 26  # lams in the grid that each method is compared with
NOISES = (0.1, 0.15, 0.3)


@dataclass(frozen=True)
class Table:
    features: np.ndarray
    is_male: np.ndarray
    logits: np.ndarray
    labels: np.ndarray

    @classmethod
    def drawn(cls, rows: int, random: np.random.Generator) -> "Table":
        """As on Adult, a quarter are positive, and the best rule is right for 84% with a gap of 0.2."""
        features = random.standard_normal((FEATURES, rows), dtype=np.float32)
        is_male = random.random(rows) < MALE_SHARE
        logits = 2.2 * features[0] + np.where(is_male, -1.3, -3.2).astype(np.float32)
        return cls(features, is_male, logits, random.random(rows) < expit(logits))

    def decisions(self, lams: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """By model and row. Under demographic parity, the best rule has a threshold for each group."""
        male, female = (
            logit(np.clip(0.5 + lams / (2 * share), 0.001, 0.999)).astype(np.float32)[:, None]
            for share in (MALE_SHARE, MALE_SHARE - 1)
        )
        scores = self.logits + errors.astype(np.float32) @ self.features
        return (scores > female) & ((scores > male) | ~self.is_male)


@dataclass(frozen=True)
class Method:
    """Its grid has a number of `points` from this range. `noise` is the s.d. of each weight's error."""

    points: tuple[int, int]
    noise: float
    flaw: float = 0.0  # a weight on a feature that is noise, which costs accuracy

    def lams(self, random: np.random.Generator) -> np.ndarray:
        return np.linspace(
            0, PARITY_LAM * random.uniform(1, 1.3), random.integers(*self.points, endpoint=True)
        )

    def errors(self, models: int, random: np.random.Generator) -> np.ndarray:
        errors = random.normal(size=FEATURES) + random.normal(size=(models, FEATURES))
        return self.noise * errors / np.sqrt(2) + self.flaw * np.eye(FEATURES)[-1]


def curve(table: Table, is_test: np.ndarray, lams: np.ndarray, errors: np.ndarray) -> Curve:
    decisions = table.decisions(lams, errors)
    correct, test_ids = decisions == table.labels, np.flatnonzero(is_test)

    def mean(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.array([np.count_nonzero(each) for each in values & rows]) / np.count_nonzero(rows)

    def noise(model: int) -> RowNoise:
        return RowNoise.of_mean(test_ids, correct[model, test_ids])

    (chosen_gap, chosen), (gap, value) = (
        (mean(decisions, rows & table.is_male) - mean(decisions, rows & ~table.is_male), mean(correct, rows))
        for rows in (~is_test, is_test)
    )
    return Curve(
        [
            Point(
                lam,
                0 if lam else np.inf,
                chosen_gap[k],
                chosen[k],
                chosen[k],
                gap[k],
                value[k],
                partial(noise, k),
            )
            for k, lam in enumerate(lams)
        ]
    )


def trial(first: Method, second: Method, seeds: int, random: np.random.Generator) -> dict[str, float]:
    table = Table.drawn(ROWS, random)
    splits, matched = random.random((seeds, ROWS)) < TEST_SHARE, []
    for method in (first, second):
        lams = method.lams(random)
        matches = [curve(table, rows, lams, method.errors(len(lams), random)).at(GAP) for rows in splits]
        matched.append(Matched({seed: match for seed, match in enumerate(matches) if match}))
    if not (result := matched[0].difference(matched[1], CONFIDENCE)):
        return {}
    own, other = (pd.Series(each.values("value"), list(each.by_seed)) for each in matched)
    return result | {"spread": (own - other).std()}


def a_point_worse(method: Method) -> Method:
    """With the flaw that costs it one point of expected accuracy at the gap, over other rows and 100 trainings."""
    random = np.random.default_rng(1)
    table = Table.drawn(100_000, random)
    errors = np.vstack([method.errors(1, random) for _ in range(50)])
    errors, chances = np.vstack([errors, -errors]), expit(table.logits)
    shares = np.where(table.is_male, 1 / table.is_male.sum(), -1 / (~table.is_male).sum()).astype(np.float32)
    lams = np.linspace(0.6, 1, 5) * PARITY_LAM

    def accuracy(flaw: float) -> float:
        found = []
        for error in errors + flaw * np.eye(FEATURES)[-1]:
            decisions = table.decisions(lams, error[None]).astype(np.float32)
            gains = decisions @ (2 * chances - 1) / len(chances)
            found.append(np.interp(GAP, (decisions @ shares)[::-1], gains[::-1]))
        return float(np.mean(found))

    best = accuracy(0)
    return replace(method, flaw=brentq(lambda flaw: best - accuracy(flaw) - 0.01, 0, 2, xtol=5e-3))


def main(trials: int) -> None:
    usual, any_grid = (6, 12), (2, 12)
    cases = [("Itself", Method(any_grid, noise), SEEDS) for noise in (0, *NOISES)]
    cases.append(("Itself", Method(usual, NOISES[-1]), 2))
    cases += [("A point worse", a_point_worse(Method(usual, noise)), SEEDS) for noise in NOISES]
    rows = []
    for number, (name, method, seeds) in enumerate(cases):
        fine = Method((FINE, FINE), method.noise)
        results = [
            trial(method, fine, seeds, np.random.default_rng([number, each])) for each in range(trials)
        ]
        given = pd.DataFrame(filter(None, results))
        found = (given["difference_high"] < 0).sum() + (
            0 if method.flaw else (given["difference_low"] > 0).sum()
        )
        shares = [f"{each:.1%}" for each in (1 - len(given) / trials, found / trials, found / len(given))]
        setting = [name, "{} to {}".format(*method.points), seeds, f"{100 * given['spread'].mean():.2f}"]
        rows.append([*setting, f"{100 * given['difference'].mean():+.2f}", *shares])
    headings = ["Method", "Lams", "Seeds", "S.d. between seeds", "Mean difference", "No result", "Found"]
    print_markdown([*headings, "Found, of the results"], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
