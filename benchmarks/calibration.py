"""How good `probability` is on test rows, at a ratio and a share selected: `python -m benchmarks.calibration`."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from benchmarks import real_tables
from benchmarks.harness import print_markdown
from benchmarks.real_tables import People
from fairexp import FairClassifier
from fairexp.errors import FairexpWarning


def calibration_error(chances: np.ndarray, labels: np.ndarray) -> float:
    """Over ten bins of equal width, or of equal size if that gives more."""
    by_width, by_size = (
        np.minimum(10 * chances, 9).astype(int),
        10 * chances.argsort().argsort() // len(chances),
    )
    return max(
        np.abs(np.bincount(bins, chances - labels)).sum() / len(labels) for bins in (by_width, by_size)
    )


def rows_for(name: str, train: People, test: People, select: float) -> Iterator[list[str]]:
    """Platt scaling is fitted on the quarter of the training rows that is held out."""
    held = np.random.default_rng(0).random(len(train.y)) < 0.25
    for estimator in ("linear", "trees"):
        model = FairClassifier(estimator, ratio=0.8, select=select, favourable="positive")
        model.fit(train.X, train.y, train.is_male, validation=held)
        seen, new = (model.decision_function(X)[:, None] for X in (train.X[held], test.X))
        platt = LogisticRegression(C=1e9).fit(seen, train.y[held]).predict_proba(new)[:, 1]
        ours, scores = model.predict_proba(test.X)[:, 1], expit(new[:, 0] + model.predictor_.decider.cutoff)
        numbers = [test.y.mean(), scores.mean(), ours.mean(), calibration_error(ours, test.y)]
        numbers += [log_loss(test.y, each) for each in (ours, platt)]
        yield [name, f"{select}", estimator, *(f"{each:.4f}" for each in numbers)]


if __name__ == "__main__":
    warnings.simplefilter("ignore", FairexpWarning)
    cases = [
        ("Adult", *real_tables.adult(), 0.2),
        ("Census", *real_tables.census(), 0.15),
        ("Diabetes", *real_tables.two_races().split(0.25, 0), 0.2),
    ]
    columns = ["Positive", "Mean `score`", "Mean `probability`", "Calibration error", "Log-loss", "Platt's"]
    print_markdown(
        ["Table", "`select`", "Model", *columns], (row for case in cases for row in rows_for(*case))
    )
