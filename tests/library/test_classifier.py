import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference, demographic_parity_ratio
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fairexp import FairClassifier
from fairexp.errors import ToleranceNotMetError
from tests.populations import loans, population

ESTIMATORS = {
    "linear": "linear",
    "trees": LGBMClassifier(n_estimators=40, num_leaves=8, learning_rate=0.2),
    "forest": RandomForestClassifier(10, min_samples_leaf=20),
}
COUNTS_ROWS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "LightGBM's bins and smallest leaves count rows, not weights"
    for kind in ("dense", "sparse")
}
every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)


@pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")
@parametrize_with_checks(
    [FairClassifier(), FairClassifier(LGBMClassifier(n_estimators=20, min_child_samples=1))],
    expected_failed_checks=lambda model: {} if model.estimator == "linear" else COUNTS_ROWS,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@every_estimator
def test_a_table_with_text_and_blanks_needs_no_group_to_predict(estimator):
    known, new = loans(6000), loans(20_000, seed=1).dropna(subset="sex")
    columns = ["income", "region", "years"]
    model = FairClassifier(estimator, tolerance=0.05, pos_label="grant")
    granted = model.fit(known[columns], known["outcome"], known["sex"]).predict(new[columns]) == "grant"
    # The gap's standard error on these rows is 0.013.
    assert demographic_parity_difference(granted, granted, sensitive_features=new["sex"]) < 0.05 + 0.013
    known = known.dropna(subset="sex")
    encoded, new_encoded = (
        pd.get_dummies(rows[columns]).fillna(known["income"].mean()) for rows in (known, new)
    )
    scaler = StandardScaler().fit(encoded)
    fairlearn = ExponentiatedGradient(LogisticRegression(), DemographicParity(difference_bound=0.015))
    fairlearn.fit(scaler.transform(encoded), known["outcome"] == "grant", sensitive_features=known["sex"])
    theirs = fairlearn.predict(scaler.transform(new_encoded), random_state=0)
    truth = new["outcome"] == "grant"
    assert np.mean(granted == truth) > np.mean(theirs == truth) - 0.015


@every_estimator
@pytest.mark.parametrize("point", [{}, {"select": 0.3}])
def test_swapping_the_labels_and_favourable_gives_the_same_decisions(estimator, point):
    X, y, s = population(3000)
    plain = FairClassifier(estimator, ratio=0.8, favourable="positive", **point).fit(X, y, s)
    swapped = FairClassifier(estimator, ratio=0.8, favourable="negative", **point).fit(X, 1 - y, s)
    assert plain.lam_ > 0 and (plain.predict(X) == 1 - swapped.predict(X)).all()


@pytest.mark.parametrize("asked", [{"lam": 0.1}, {"tolerance": 0.05}, {"ratio": 0.9, "select": 0.4}])
def test_whole_number_weights_give_the_model_and_rates_of_repeated_rows(asked):
    X, y, s = population(1500)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = FairClassifier(margin=0, **asked).fit(X, y, s, sample_weight=weights)
    repeated = FairClassifier(margin=0, **asked).fit(
        *(each.repeat(weights, axis=0) for each in (X, y, s)), person="none"
    )
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-3)
    rates = ["selection_rate", "tpr", "fpr", "accuracy"]
    pd.testing.assert_frame_equal(weighted.by_group_[rates], repeated.by_group_[rates])


@every_estimator
def test_it_holds_up_when_nine_labels_in_ten_are_wanted_and_seven_in_ten_are_selected(estimator):
    def applicants(rows, seed):
        X, _, s = population(rows, seed)
        return X, (np.random.default_rng(seed + 9).random(rows) < expit(X @ [1.2, 0.3, 1.0] + 2.3)) * 1, s

    model = FairClassifier(estimator, ratio=0.9, select=0.7, margin=0, favourable="positive").fit(
        *applicants(16_000, 0)
    )
    X, y, s = applicants(30_000, 1)
    assert y.mean() == pytest.approx(0.9, abs=0.01) and model.predict(X).mean() == pytest.approx(
        0.7, abs=0.02
    )
    assert demographic_parity_ratio(y, model.predict(X), sensitive_features=s) > 0.85
    assert roc_auc_score(y, model.decision_function(X)) > 0.74


def test_the_threshold_is_where_the_constraint_holds():
    X, y, s = population(3000)
    model = FairClassifier(tolerance=0.03, threshold=0.7).fit(X, y, s)
    assert (
        model.predict(X) == (model.predictor_.decide(pd.DataFrame(X).add_prefix("x"))["score"] > 0.7)
    ).all()
    assert 0.02 < demographic_parity_difference(y, model.predict(X), sensitive_features=s) <= 0.03


def test_a_ratio_says_which_decision_it_assumed():
    assumed = FairClassifier(ratio=0.8).fit(*population(1000))
    stated = FairClassifier(ratio=0.8, favourable="positive").fit(*population(1000))
    assert assumed.gap_ == stated.gap_
    assert "assumed" in assumed.message_ and "assumed" not in stated.message_


@pytest.mark.parametrize("estimator", ["linear", ESTIMATORS["trees"]], ids=["linear", "trees"])
def test_reasons_add_up_to_the_logit_in_the_users_columns(estimator):
    table = loans(2000)
    X = table[["income", "region", "years"]]
    model = FairClassifier(estimator, tolerance=0.05).fit(X, table["outcome"] == "grant", table["sex"])
    parts = model.contributions(X)
    assert list(parts) == ["income", "region", "years", "(average)"]
    np.testing.assert_allclose(parts.sum(axis=1), model.decision_function(X), atol=1e-8)


def test_a_failed_fit_leaves_no_old_model():
    X, y, s = population(600)
    model = FairClassifier().fit(X, y, s)
    with pytest.raises(ToleranceNotMetError):
        model.set_params(confidence=0.95).fit(X, y, s)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_repeated_people_earn_no_promise_that_they_could_not_earn_once():
    X, y, s = (each.repeat(24, axis=0) for each in population(1000))
    model = FairClassifier(tolerance=0.04, confidence=0.95)
    assert model.fit(X, y, s, person="none").verdict_ == "promised"
    person = np.arange(1000).repeat(24)
    with pytest.raises(ToleranceNotMetError):
        model.fit(X, y, s, person=person)
    # The promise is what failed: the same target without it gets a model.
    assert model.set_params(confidence=None).fit(X, y, s, person=person).verdict_ in ("met", "cannot_tell")


def test_probable_groups_hold_the_cautious_estimate_and_get_no_promise():
    X, y, _ = population(4000)
    chances = pd.Series(expit(X[:, 0] + 0.5 * X[:, 1] - 0.2), name="a")
    decisions = FairClassifier(tolerance=0.05).fit(X, y, membership=chances).predict(X)
    assert 0.03 < abs(np.cov(decisions, chances)[0, 1] / chances.var()) <= 0.05
    with pytest.raises(ValueError, match="probable"):
        FairClassifier(confidence=0.95).fit(X, y, membership=chances)


@pytest.mark.parametrize(
    "asked",
    [
        {"select": 2},
        {"select": 0.5, "threshold": 0.5},
        {"estimator": "tree"},
        {"favourable": "good"},
        {"ratio": 1},
    ],
)
def test_errors_speak_of_arguments(asked):
    with pytest.raises(ValueError, match=next(iter(asked))) as raised:
        FairClassifier(**asked).fit(*population(300))
    assert "data." not in str(raised.value) and "backbone" not in str(raised.value)
