from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame
from scipy.special import expit
from scipy.stats import wasserstein_distance
from sklearn.metrics import accuracy_score, roc_auc_score

from fairexp.metrics.disparities import calibration_error, score_disparities, worst_group_accuracy
from fairexp.metrics.groups import Groups
from fairexp.metrics.sample import Sample


@pytest.mark.parametrize("seed", range(8))
def test_each_agrees_with_another_library_on_the_groups_that_are_judged(seed):
    random, groups = np.random.default_rng(seed), 3 + seed
    codes = random.integers(-1, groups, 2000)
    logits = random.normal(random.normal(size=groups)[codes], random.uniform(0.3, 3, groups)[codes]).round(1)
    labels = (random.random(2000) < expit(logits / 2)).astype(int)
    weights = random.exponential(size=2000) if seed % 2 else None
    sample = Sample(labels, Groups(tuple("abcdefghij"[:groups]), codes), weights)
    rows = pd.DataFrame(
        {"code": codes, "y": labels, "p": expit(logits), "w": 1.0 if weights is None else weights}
    )
    rows, judged = rows[rows["code"] > 0], np.arange(groups) > 0

    def by_group(metric, guesses):
        return MetricFrame(
            metrics=metric,
            y_true=rows["y"],
            y_pred=guesses,
            sensitive_features=rows["code"],
            sample_params={"sample_weight": rows["w"]},
        )

    def ece(own):
        bins = own.groupby(pd.cut(own["p"], np.linspace(0, 1, 11), right=False), observed=True)
        errors = [
            each["w"].sum() * abs(np.average(each["p"] - each["y"], weights=each["w"])) for _, each in bins
        ]
        return sum(errors) / own["w"].sum()

    parts = [own for _, own in rows.groupby("code")]
    assert score_disparities(logits, sample, judged) == pytest.approx(
        {
            "auc_gap": by_group(roc_auc_score, rows["p"]).difference(),
            "worst_group_ece": max(map(ece, parts)),
            "score_distance": max(
                wasserstein_distance(a["p"], b["p"], a["w"], b["w"]) for a, b in combinations(parts, 2)
            ),
        }
    )
    assert worst_group_accuracy(sample.counts(logits > 0), judged) == pytest.approx(
        by_group(accuracy_score, rows["p"] > 0.5).group_min()
    )


def test_calibration_by_hand():
    chances, labels = np.array([0.12, 0.18, 0.95, 1.0]), np.array([0, 1, 1, 1])
    assert calibration_error(chances, labels, np.ones(4)) == pytest.approx((0.35 + 0.025) / 2)


def test_a_group_that_cannot_give_a_value_leaves_it_undefined():
    sample = Sample(np.array([0, 1, 1, 1]), Groups(("a", "b", "c"), np.array([0, 0, 1, 1])))
    logits, two, three = np.array([-1.0, 1, 1, 2]), np.array([True, True, False]), np.ones(3, bool)
    found = score_disparities(logits, sample, two)
    assert np.isnan(found["auc_gap"]) and found["score_distance"] > 0
    assert np.isnan(list(score_disparities(logits, sample, three).values())).all()
    assert np.isnan(list(score_disparities(logits * np.nan, sample, two).values())).all()
    assert np.isnan(worst_group_accuracy(sample.counts(logits > 0), three))
