import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate
from scipy.special import ndtr
from scipy.stats import binom

from fairexp import group_metrics
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.groups import encode_groups
from fairexp.metrics.sample import Sample


def test_weighted_rates_of_groups_and_intersections_agree_with_fairlearn():
    random = np.random.default_rng(0)
    y, decided, weights = (
        random.integers(2, size=900),
        random.integers(2, size=900),
        random.lognormal(size=900),
    )
    groups = pd.DataFrame({"sex": random.choice(["f", "m"], 900), "band": random.choice(list("abc"), 900)})
    ours = group_metrics(y, decided, groups, sample_weight=weights).set_index("attribute")
    rates = {"selection_rate": selection_rate, "tpr": true_positive_rate, "fpr": false_positive_rate}
    for name, columns in {"sex": ["sex"], "band": ["band"], "sex & band": ["sex", "band"]}.items():
        theirs = MetricFrame(
            metrics=rates,
            y_true=y,
            y_pred=decided,
            sensitive_features=groups[columns],
            sample_params={rate: {"sample_weight": weights} for rate in rates},
        )
        np.testing.assert_allclose(ours.loc[name, list(rates)], theirs.by_group)


def test_probable_groups_by_hand():
    """At 0.2, 8 of 20 members and 16 of 80 others are selected; at 0.8, 48 of 80 and 8 of 20. The truth is 0.32."""
    chances = pd.Series(np.repeat([0.2, 0.8], 100), name="member")
    decided = np.repeat([1, 0, 1, 0], [8 + 16, 76, 48 + 8, 44])
    member, other = group_metrics(decided, decided, membership=chances).to_dict("records")[:2]
    assert member["selection_rate_weighted"] - other["selection_rate_weighted"] == pytest.approx(0.192)
    assert member["selection_rate"] - other["selection_rate"] == pytest.approx(0.5333, abs=5e-5)


def repeated_people(random):
    """Each of 300 people has up to 15 rows, which mostly agree. The true rates are 0.5 and about 0.39."""
    people = np.arange(300).repeat(random.integers(1, 16, 300))
    in_a = random.random(300) < 0.6
    merit = (0.95 * random.normal(size=300) - 0.28 * ~in_a)[people] + 0.312 * random.normal(size=len(people))
    return merit > 0, in_a[people], {"people": people}, 0.5 - ndtr(-0.28)


def survey(random):
    """The selected are sampled a fifth as often, and weighted up again. The true rates are 0.5 and 0.3."""
    in_a = random.random(1500) < 0.6
    decided = random.random(1500) < np.where(in_a, 0.5, 0.3)
    chance = np.where(decided, 0.2, 1) * random.uniform(0.2, 1, 1500)
    kept = random.random(1500) < chance
    return decided[kept], in_a[kept], {"weights": 1 / chance[kept]}, 0.2


@pytest.mark.parametrize("design", [repeated_people, survey])
def test_a_gaps_interval_covers_the_truth_and_is_not_much_too_wide(design):
    random, trials, covered = np.random.default_rng(0), 400, 0
    for _ in range(trials):
        decided, in_a, given, truth = design(random)
        sample = Sample(decided.astype(np.int64), encode_groups(np.where(in_a, "a", "b")), **given)
        comparison = Comparison.of("dp", sample, 1).oriented_by(np.array([[1, -1]]))
        gap = comparison.gap(sample.counts(decided))
        covered += gap.low <= truth <= gap.high
    assert binom.ppf(0.01, trials, 0.95) <= covered < 0.995 * trials


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_a_weight_that_is_negative_or_blank_is_refused(weight):
    with pytest.raises(ValueError, match=r"sample_weight.* row 2"):
        group_metrics([0, 1, 1], [0, 1, 0], ["a", "b", "a"], sample_weight=[1, weight, 1])
