from itertools import product

import numpy as np
import pandas as pd
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.base import BaseEstimator
from sklearn.metrics import roc_auc_score

from fairexp.audit.findings.roc import roc_of
from fairexp.audit.remedies.effects import Conventions, grouped_rows
from fairexp.audit.remedies.leniency import FPR_LEVELS, fit_thresholds, study_leniency
from fairexp.audit.remedies.parity import fit_parities, implied_ppv
from fairexp.metrics.groups import FALSE_POSITIVE, encode_groups
from fairexp.metrics.sample import Sample
from tests.audit.examples import audited_from, loans


def columns(table):
    return table["model"].to_numpy(), table["repaid"].to_numpy(), encode_groups(table["sex"])


def paired(scores, labels, groups):
    return scores, Sample(labels, groups)


@pytest.mark.parametrize("seed", range(8))
def test_each_threshold_reaches_the_nearest_rate_that_ties_allow_in_any_row_order(seed):
    table = loans(200, seed).round({"model": 1 + seed % 3})
    scores, labels, groups = columns(table)
    thresholds = fit_thresholds(*paired(scores, labels, groups), FPR_LEVELS)
    assert np.array_equal(
        thresholds, fit_thresholds(*paired(*columns(table.sample(frac=1, random_state=0))), FPR_LEVELS)
    )
    for code in (0, 1):
        negatives = scores[(groups.codes == code) & (labels == 0)]
        possible = np.array([(negatives > cut).mean() for cut in [-1, *negatives]])
        for rate, threshold in zip(FPR_LEVELS, thresholds[:, code], strict=True):
            assert abs((negatives > threshold).mean() - rate) == pytest.approx(abs(possible - rate).min())


def leniency_of(table, folder):
    audited, _ = audited_from(table, folder, score="model")
    attribute = audited.attributes[0]
    references = {attribute.name: attribute.groups.names[-1]}
    return study_leniency(audited, attribute, grouped_rows(audited, attribute, Conventions(30, references)))


def test_thresholds_equalise_the_rate_on_rows_that_they_never_saw(tmp_path):
    study = leniency_of(loans(6000, groups=("a", "b", "c")), tmp_path)
    for rate in (0.1, 0.3, 0.7):
        step = FPR_LEVELS.index(rate)
        assert study.effects[step].counts.rates(FALSE_POSITIVE) == pytest.approx([rate] * 3, abs=0.015)
        pooled = study.pooled[step].counts
        assert pooled.table[:, 0, 1].sum() / pooled.table[:, 0].sum() == pytest.approx(rate, abs=0.005)
        assert np.ptp(pooled.rates(FALSE_POSITIVE)) > 0.1


def test_tiny_and_unknown_groups_keep_their_decisions(tmp_path):
    table = loans()
    table.loc[:7, "sex"], table.loc[8:30, "sex"] = "x", None
    study = leniency_of(table, tmp_path)
    assert study.unfitted == ["x"]
    for outcome in (study.effects[0], study.effects[-1]):
        changed = outcome.gains + outcome.losses
        assert changed[:2].all()
        assert not changed[2:].any()


@pytest.mark.parametrize("decimals", [0, 1, 6])
def test_the_thinned_roc_curve_keeps_its_area(decimals):
    scores, labels, _ = columns(loans(20_000).round({"model": decimals}))
    curve = roc_of(scores, labels)
    assert len(curve.fpr) < 300
    assert curve.auc == pytest.approx(roc_auc_score(labels, scores))
    assert np.trapezoid(curve.tpr, curve.fpr) == pytest.approx(curve.auc, abs=0.001)


def rates_under(rules, scores, labels, groups):
    chances = np.choose(groups.codes, [rule.chances(scores) for rule in rules.values()])
    wrong = pd.Series(abs(chances - labels))
    by_label = wrong.groupby([labels, groups.codes]).mean()
    return {
        "fpr": by_label[0],
        "fnr": by_label[1],
        "error_rate": wrong.groupby(groups.codes).mean(),
    }, 1 - wrong.mean()


@pytest.mark.parametrize("seed", range(4))
def test_each_parity_holds_on_its_own_rows_and_each_constraint_can_only_cost_accuracy(seed):
    data = columns(loans(900, seed, groups=("a", "b", "c")[: 2 + seed % 2]))
    found = {parity: rates_under(rules, *data) for parity, rules in fit_parities(*paired(*data)).items()}
    for parity, rate in [
        *zip(*[["error_rate", "fpr", "fnr"]] * 2, strict=True),
        *product(["fpr_and_fnr"], ["fpr", "fnr"]),
    ]:
        assert np.ptp(found[parity][0][rate]) < 1e-6 < np.ptp(found["none"][0][rate])
        assert found["none"][1] > found[parity][1]
    assert found["fpr_and_fnr"][1] <= min(found["fpr"][1], found["fnr"][1]) + 1e-9


class Given(BaseEstimator):
    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict(self, X):
        return X[:, 0]


@pytest.mark.parametrize(
    ("parity", "constraint"),
    [
        ("fpr", "false_positive_rate_parity"),
        ("fnr", "false_negative_rate_parity"),
        ("fpr_and_fnr", "equalized_odds"),
    ],
)
def test_the_best_accuracy_agrees_with_fairlearn(parity, constraint):
    scores, labels, groups = data = columns(loans(1500).round({"model": 2}))
    theirs = ThresholdOptimizer(estimator=Given(), constraints=constraint, predict_method="predict")
    theirs.fit(scores[:, None], labels, sensitive_features=groups.codes)
    chances = theirs._pmf_predict(scores[:, None], sensitive_features=groups.codes)[:, 1]
    accuracy = rates_under(fit_parities(*paired(*data))[parity], *data)[1]
    assert accuracy == pytest.approx(1 - abs(chances - labels).mean(), abs=5e-4)


def test_chouldechovas_identity_gives_the_predictive_value():
    # 40 positives, of which 30 are found, and 60 negatives, of which 12 are taken for positives.
    assert implied_ppv(np.array([0.4]), fpr=12 / 60, fnr=10 / 40) == pytest.approx([30 / 42])


def test_parity_can_keep_the_share_selected():
    scores, labels, groups = columns(loans(1500))
    for rules in fit_parities(*paired(scores, labels, groups), scores > 0.8).values():
        chances = np.choose(groups.codes, [rule.chances(scores) for rule in rules.values()])
        assert chances.mean() == pytest.approx((scores > 0.8).mean(), abs=1e-6)
