"""Searches with several constraints, on all rows and one thread: `python -m benchmarks.many_groups`."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from oxonfair import DataDict, FairPredictor, group_metrics
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import ADULT_L2, chances, print_markdown, timed
from benchmarks.peers import SparseLogisticRegression
from fairexp import FairLogisticRegression
from fairexp.errors import FairexpWarning
from fairexp.tables import bundled
from fairexp.tables.encoding import TableEncoder


def encoded(name: str, **options: Any) -> tuple[Any, np.ndarray, np.ndarray]:
    table = getattr(bundled, name)(**options)
    X = TableEncoder.fit(table.features).transform(table.features)
    return X, table.labels.codes, table.groups.values()


def scores(decisions: np.ndarray, y: np.ndarray, groups: np.ndarray, by_label: bool = False) -> list[str]:
    rates = pd.Series(decisions).groupby([y * by_label, groups]).mean().unstack()
    accuracy = np.where(y == 1, decisions, 1 - decisions).mean()
    return [f"{accuracy:.4f}", f"{np.ptp(rates.to_numpy(), axis=1).max():.4f}"]


def five_races(tolerance: float) -> Iterator[list[str]]:
    X, y, race = encoded("adult", sensitive="race")
    dense, codes, strength = X.toarray(), pd.factorize(race)[0], 1 / (ADULT_L2 * len(y))
    SparseLogisticRegression.matrix = X

    def ours() -> np.ndarray:
        return FairLogisticRegression(tolerance=tolerance, margin=0, l2=ADULT_L2).fit(X, y, race).predict(X)

    def fairlearn(learner: Any, given: np.ndarray) -> tuple[float, np.ndarray]:
        """It bounds each group against the overall rate. Only the loosest bound that meets ours is timed."""
        for share in (1.0, 0.9, 0.8, 0.7, 0.6, 0.5):
            model = ExponentiatedGradient(learner, DemographicParity(difference_bound=share * tolerance))
            seconds, _ = timed(lambda model=model: model.fit(given, y, sensitive_features=race))
            if float(scores(decisions := chances(model, given), y, race)[1]) <= tolerance:
                break
        return seconds, decisions

    def oxonfair() -> np.ndarray:
        label = LogisticRegression(C=strength, max_iter=1000).fit(X, y)
        # Unbalanced, it never guesses the small groups, and OxonFair then raises an error.
        group = LogisticRegression(C=strength, max_iter=1000, class_weight="balanced").fit(X, codes)
        # By default, rows of unsure group form a sixth group, and its grid then asks for 132 GiB.
        model = FairPredictor(label, DataDict(y, dense, codes), inferred_groups=group, threshold=0)
        model.fit(group_metrics.accuracy, group_metrics.pos_pred_rate.max_diff, tolerance)
        return np.asarray(model.predict(DataDict(y, dense)))

    methods = {
        "fairexp": lambda: timed(ours),
        "Fairlearn, default learner": lambda: fairlearn(LogisticRegression(C=strength, max_iter=1000), dense),
        "Fairlearn, sparse Newton learner": lambda: fairlearn(
            SparseLogisticRegression(C=strength, solver="newton-cholesky"), np.arange(len(y))[:, None]
        ),
        "OxonFair, inferred groups": lambda: timed(oxonfair),
    }
    for name, method in methods.items():
        seconds, decisions = method()
        yield [f"{tolerance}", name, f"{seconds:.3g}", *scores(decisions, y, race)]


def others() -> Iterator[list[str]]:
    X, y, sex = encoded("adult")
    is_white = encoded("adult", sensitive="race")[2] == "White"
    for name, (rows, labels, groups), criterion, tolerance, l2 in (
        (
            "Adult, sex by White or not",
            (X, y, sex + is_white.astype(str).astype(object)),
            "dp",
            0.05,
            ADULT_L2,
        ),
        ("Adult, sex", (X, y, sex), "equalized_odds", 0.033, ADULT_L2),
        ("COMPAS, race", encoded("compas"), "equalized_odds", 0.05, 6e-4),
    ):
        model = FairLogisticRegression(criterion, tolerance, margin=0, l2=l2)
        seconds, _ = timed(lambda model=model, given=(rows, labels, groups): model.fit(*given))
        measured = scores(model.predict(rows), labels, groups, by_label=criterion != "dp")
        yield [f"{name}, `{criterion}`", f"{tolerance}", f"{seconds:.2g}", *measured]


if __name__ == "__main__":
    warnings.simplefilter("ignore", FairexpWarning)
    print_markdown(["Case", "Tolerance", "CPU seconds", "Accuracy", "Gap"], others())
    print_markdown(
        ["Five races", "Method", "CPU seconds", "Accuracy", "Gap"],
        (row for tolerance in (0.05, 0.02) for row in five_races(tolerance)),
    )
