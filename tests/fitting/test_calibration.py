import numpy as np
import pytest
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from fairexp import FairClassifier, FairLogisticRegression
from fairexp.fitting.calibration import calibrate
from fairexp.metrics.groups import encode_groups
from fairexp.metrics.sample import Sample
from tests.populations import population


def drawn(rows, truth, seed=0):
    random = np.random.default_rng(seed)
    logits = random.normal(0, 2, rows)
    labels = (random.random(rows) < expit(truth(logits))).astype(int)
    return logits, Sample(labels, encode_groups(np.zeros(rows)))


def test_on_few_rows_it_is_platt_scaling():
    logits, sample = drawn(350, lambda f: 0.5 * f - 1)
    platt, ours = LogisticRegression(C=1e9).fit(logits[:, None], sample.labels), calibrate(logits, sample)
    np.testing.assert_allclose(
        [*ours.slopes, ours.intercept], [platt.coef_[0, 0], platt.intercept_[0]], atol=2e-3
    )


def test_on_many_rows_it_follows_a_bend_that_platt_scaling_cannot():
    def truth(f):
        return np.where(f > 0, 0.2 * f, 1.5 * f)

    logits, sample = drawn(30_000, truth)
    assert np.abs(expit(calibrate(logits, sample).logits(logits)) - expit(truth(logits))).mean() < 0.012


@pytest.mark.parametrize(
    "truth", [np.negative, np.zeros_like, np.sin, lambda f: 99 * f, lambda f: 0 * f - 99]
)
@pytest.mark.parametrize("rows", [3, 5000])
def test_it_is_strictly_increasing_whatever_the_rows_say(truth, rows):
    mapped = calibrate(*drawn(rows, truth)).logits(np.linspace(-9, 9, 200))
    assert np.isfinite(mapped).all() and (np.diff(mapped) > 0).all()


@pytest.mark.parametrize("asked", [{"lam": 0.0}, {"ratio": 0.8, "select": 0.2}])
def test_a_forest_that_memorises_is_calibrated_on_new_rows(asked):
    model = FairClassifier(RandomForestClassifier(10), **asked).fit(*population(3000))
    X, y, _ = population(20_000, seed=1)
    chances = model.predict_proba(X)[:, 1]
    assert chances.mean() == pytest.approx(y.mean(), abs=0.03) and log_loss(y, chances) < 0.62


def test_the_logistic_regression_stays_raw():
    X, y, s = population(1000)
    model = FairLogisticRegression(lam=0.2).fit(X, y, s)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], expit(X @ model.coef_[0] + model.intercept_))
