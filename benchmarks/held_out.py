"""What a tolerance and a promise are worth on Adult's test rows: `python -m benchmarks.held_out`."""

from collections.abc import Iterator

import numpy as np
from fairlearn.reductions import ExponentiatedGradient
from sklearn.linear_model import LogisticRegression

from benchmarks.harness import ADULT_L2, adult_rows, chances, print_markdown
from benchmarks.peers import TOLERANCE, grid_search, reduction_bound
from fairexp import FairLogisticRegression
from fairexp.errors import ToleranceNotMetError


def beside_fairlearn(seed: int) -> list[tuple[float, ...]]:
    """For each method: the training gap, then test accuracy and gap."""
    train, test = adult_rows(seed, test=0.33).values()
    X, new = train.X.toarray(), test.X.toarray()
    learner = LogisticRegression(C=1 / (ADULT_L2 * len(X)), solver="newton-cholesky")
    ours = FairLogisticRegression(tolerance=TOLERANCE, margin=0, l2=ADULT_L2).fit(X, train.y, train.is_male)
    gradient = ExponentiatedGradient(learner, reduction_bound(train, TOLERANCE))
    gradient.fit(X, train.y, sensitive_features=train.is_male)
    grid = grid_search(train, learner, X, 81)
    scored = [(train.scores(each.predict(X)), each) for each in grid.predictors_]
    best = max(scored, key=lambda pair: (-max(abs(pair[0][1]), TOLERANCE), pair[0][0]))[1]
    methods = [ours.predict, lambda rows: chances(gradient, rows), best.predict]
    return [(train.scores(decide(X))[1], *test.scores(decide(new))) for decide in methods]


def promises(splits: int = 30) -> Iterator[list[str]]:
    data = [adult_rows(seed, test=0.33) for seed in range(splits)]
    for tolerance, confidence in ((0.05, None), (0.05, 0.95), (0.02, None), (0.02, 0.95)):
        scores = []
        for seed, rows in enumerate(data):
            model = FairLogisticRegression("dp", tolerance, confidence, seed, margin=0, l2=ADULT_L2)
            try:
                model.fit(rows["train"].X, rows["train"].y, rows["train"].is_male)
            except ToleranceNotMetError:
                continue
            scores.append(rows["test"].scores(model.predict(rows["test"].X)))
        kept = sum(abs(gap) <= tolerance for _, gap in scores)
        accuracy = f"{np.mean([accuracy for accuracy, _ in scores]):.4f}" if scores else ""
        yield [f"{tolerance}", f"{confidence or 'none'}", f"{len(scores)} of {splits}", f"{kept}", accuracy]


if __name__ == "__main__":
    means = np.mean([beside_fairlearn(seed) for seed in range(5)], axis=0)
    names = ["fairexp", "Fairlearn ExponentiatedGradient", "Fairlearn GridSearch, 81 models"]
    print_markdown(
        [f"Tolerance {TOLERANCE}, mean of five splits", "Training gap", "Test accuracy", "Test gap"],
        ([name, *(f"{value:.4f}" for value in row)] for name, row in zip(names, means, strict=True)),
    )
    print_markdown(
        ["Tolerance", "Confidence", "Models returned", "Within it on test rows", "Test accuracy"], promises()
    )
