"""Each peer beside fairexp, on all rows of Adult under demographic parity, on one thread: `make bench`.

Every method starts from the encoded rows and fits the same ridge logistic regression. Fairlearn is timed
with scikit-learn's default learner, and with the fastest of three, two of which use the rows' sparsity.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate
from fairlearn.reductions import DemographicParity, ExponentiatedGradient, GridSearch
from oxonfair import DataDict, FairPredictor, group_metrics
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits
from torch.nn.functional import softplus

from benchmarks.harness import ADULT_L2, Rows, adult_rows, chances, print_markdown, timed
from fairexp import FairLogisticRegression, fair_path
from fairexp.metrics.counts import GroupCounts
from fairexp.metrics.groups import encode_groups

LAMS = np.linspace(0, 0.25, 41)
TOLERANCE = 0.02


class SparseLogisticRegression(LogisticRegression):
    """Fairlearn refuses a sparse X, so it passes row numbers and this looks the rows up."""

    matrix: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        return super().fit(self.matrix[np.ravel(X)], y, sample_weight)

    def decision_function(self, X: Any) -> Any:
        return super().decision_function(self.matrix[np.ravel(X)])


def learners(rows: Rows) -> Iterator[tuple[Any, Any]]:
    """scikit-learn's two fastest solvers on the sparse rows, and its default on dense ones, each with its X."""
    strength = 1 / (ADULT_L2 * len(rows.y))
    SparseLogisticRegression.matrix = rows.X
    for solver in ("newton-cholesky", "lbfgs"):
        yield (
            SparseLogisticRegression(C=strength, solver=solver, max_iter=1000),
            np.arange(len(rows.y))[:, None],
        )
    yield LogisticRegression(C=strength, max_iter=1000), rows.X.toarray()


def reduction_bound(rows: Rows, gap: float) -> DemographicParity:
    """Fairlearn bounds each group's distance from the overall rate, which the smaller group reaches first."""
    return DemographicParity(difference_bound=gap * max(rows.is_male.mean(), 1 - rows.is_male.mean()))


def grid_search(rows: Rows, learner: Any, X: Any, models: int) -> GridSearch:
    """Fairlearn's grid, tuned to span the same trade-off as LAMS, on the side that closes the gap.

    Its multiplier weighs the first row's group against the overall rate, so the other group's share scales it.
    """
    limit = LAMS.max() / np.mean(rows.is_male != rows.is_male[0])
    moment = DemographicParity()
    moment.load_data(X, rows.y, sensitive_features=rows.is_male)
    towards_parity = (moment.pos_basis if rows.is_male[0] else moment.neg_basis).iloc[:, 0]
    grid = pd.DataFrame(
        {place: size * towards_parity for place, size in enumerate(np.linspace(0, limit, models))}
    )
    search = GridSearch(learner, DemographicParity(), grid=grid)
    search.fit(X, rows.y, sensitive_features=rows.is_male)
    return search


def authors_path(rows: Rows) -> np.ndarray:
    """The paper's recipe: float32 L-BFGS at 0.1, warm-started, until no weight moves by 1e-10."""
    X = torch.tensor(np.column_stack([rows.X.toarray(), np.ones(len(rows.y))]), dtype=torch.float32)
    flip = torch.tensor(1 - 2 * rows.y, dtype=torch.float32)
    c = torch.tensor(np.where(rows.is_male, 1 / rows.is_male.mean(), -1 / (~rows.is_male).mean())).float()
    theta, thetas = torch.zeros(X.shape[1], requires_grad=True), []
    for lam in LAMS:
        optimizer, weights = torch.optim.LBFGS([theta], lr=0.1), 1 + lam * c * flip

        def closure(weights: torch.Tensor = weights) -> torch.Tensor:
            theta.grad = None
            loss = (weights * softplus(flip * (X @ theta))).mean() + ADULT_L2 / 2 * theta.square().sum()
            loss.backward()
            return loss

        for _ in range(500):
            before = theta.detach().clone()
            optimizer.step(closure)
            if (theta - before).abs().max() < 1e-10:
                break
        thetas.append(theta.detach().clone())
    return (X @ torch.stack(thetas).T > 0).numpy().T


def oxonfair_curve(rows: Rows) -> tuple[float, float, np.ndarray]:
    """Seconds for its two classifiers and for its search, and its decisions at the tolerance."""
    learner = LogisticRegression(C=1 / (ADULT_L2 * len(rows.y)), solver="newton-cholesky")
    fitting, (outcome, group) = timed(
        lambda: [learner.__sklearn_clone__().fit(rows.X, labels) for labels in (rows.y, rows.is_male)], 5
    )
    dense = rows.X.toarray()

    def search() -> FairPredictor:
        predictor = FairPredictor(
            outcome, DataDict(rows.y, dense, rows.is_male.astype(int)), inferred_groups=group
        )
        predictor.fit(group_metrics.accuracy, group_metrics.demographic_parity, TOLERANCE)
        return predictor

    searching, predictor = timed(search, 5)
    return fitting, searching, np.asarray(predictor.predict(DataDict(rows.y, dense)))


def default_and_fastest(rows: Rows, fit: Callable[[Any, Any], Any]) -> Iterator[tuple[str, float, Any, Any]]:
    """With scikit-learn's default learner, then the fastest: its name, the seconds, the reduction and its X."""
    runs = [(*timed(lambda pair=pair: fit(*pair)), pair[1]) for pair in learners(rows)]
    yield "default learner", *runs[-1]
    yield "fastest learner", *min(runs, key=lambda run: run[0])


def best_within_tolerance(rows: Rows, curve: Any) -> tuple[float, float]:
    scores = [rows.scores(decisions) for decisions in curve]
    return max(scores, key=lambda score: (-max(abs(score[1]), TOLERANCE), score[0]))


def compare(rows: Rows) -> Iterator[list[str]]:
    def line(
        work: str, method: str, seconds: float, ours: float, scores: tuple[float, float] | None
    ) -> list[str]:
        accuracy, gap = (f"{value:.4f}" for value in scores) if scores else ("", "")
        return [
            work,
            method,
            f"{seconds:.3g}",
            "" if seconds == ours else f"{seconds / ours:,.1f}",
            accuracy,
            gap,
        ]

    X, y, s = rows.X, rows.y, rows.is_male
    work = "A curve of 41 models"
    ours, path = timed(lambda: fair_path(X, y, s, lams=LAMS, l2=ADULT_L2), 9)
    yield line(
        work, "fairexp", ours, ours, best_within_tolerance(rows, (X @ path.coef.T + path.intercept > 0).T)
    )
    seconds, curve = timed(lambda: authors_path(rows))
    yield line("", "the authors' L-BFGS", seconds, ours, best_within_tolerance(rows, curve))

    for name, seconds, search, given in default_and_fastest(
        rows, lambda *pair: grid_search(rows, *pair, len(LAMS))
    ):
        curve = [each.predict(given) for each in search.predictors_]
        yield line("", f"Fairlearn GridSearch, {name}", seconds, ours, best_within_tolerance(rows, curve))
    fitting, searching, decisions = oxonfair_curve(rows)
    yield line("", "OxonFair, inferred groups", fitting + searching, ours, rows.scores(decisions))
    yield line("", "the same, its two classifiers not counted", searching, ours, rows.scores(decisions))

    ours, model = timed(
        lambda: FairLogisticRegression(tolerance=TOLERANCE, margin=0, l2=ADULT_L2).fit(X, y, s), 9
    )
    yield line(
        f"One model at a tolerance of {TOLERANCE}", "fairexp", ours, ours, rows.scores(model.predict(X))
    )

    def gradient(learner: Any, X: Any) -> ExponentiatedGradient:
        return ExponentiatedGradient(learner, reduction_bound(rows, TOLERANCE)).fit(
            X, y, sensitive_features=s
        )

    for name, seconds, reduction, given in default_and_fastest(rows, gradient):
        yield line(
            "",
            f"Fairlearn ExponentiatedGradient, {name}",
            seconds,
            ours,
            rows.scores(chances(reduction, given)),
        )

    decisions, y, s = model.predict(X)[:10_000], y[:10_000], s[:10_000]
    ours, _ = timed(lambda: GroupCounts.of(decisions, y, encode_groups(s)).by_group(), 99)
    yield line("Intervals for every group's rates, 10,000 rows", "fairexp, closed form", ours, ours, None)
    rates = {"selection_rate": selection_rate, "tpr": true_positive_rate, "fpr": false_positive_rate}
    resampling = {"n_boot": 1000, "ci_quantiles": [0.025, 0.975], "random_state": 0}
    seconds, _ = timed(
        lambda: MetricFrame(metrics=rates, y_true=y, y_pred=decisions, sensitive_features=s, **resampling)
    )
    yield line("", "Fairlearn, 1,000 resamples", seconds, ours, None)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        header = ["Work", "Method", "Seconds", "Times fairexp's", "Accuracy", "Gap"]
        print_markdown(header, compare(adult_rows()["train"]))
    print(f"\nFor a curve, accuracy and gap are those of its best model within {TOLERANCE}.")
