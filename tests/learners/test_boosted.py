import subprocess
import sys

import numpy as np
import pytest
from lightgbm import Dataset, LGBMClassifier, train

from fairexp import FairClassifier
from fairexp.errors import FairexpError
from fairexp.learners.boosted import BoostedModel, Trees
from fairexp.learners.boosted_options import lightgbm_parameters
from tests.populations import loans, population


def small(**options):
    return LGBMClassifier(n_estimators=10, num_leaves=8, learning_rate=0.3, **options)


@pytest.mark.parametrize("options", [{}, {"zero_as_missing": True}, {"min_gain_to_split": 1e9}])
def test_shapley_values_are_lightgbms_own(options):
    random = np.random.default_rng(0)
    X = np.c_[random.normal(size=(1500, 3)).round(1), random.integers(0, 12, 1500)]
    y = X[:, 0] * X[:, 1] + X[:, 2] + X[:, 3] % 3 + random.normal(size=1500) > 1
    X[::7, 0] = np.nan
    options = options | {"objective": "binary", "verbosity": -1}
    booster = train(options, Dataset(X, y, categorical_feature=[3]), 6)
    X[::5, 1], X[::11, 3], X[1::11, 3] = np.nan, np.nan, 40
    terms = {Trees(booster): 1.5, Trees(booster, 0, 1): -0.5}
    expected = sum(weight * trees.predict(X, pred_contrib=True) for trees, weight in terms.items())
    parts, average = BoostedModel(terms).contributions(X)
    np.testing.assert_allclose(np.c_[parts, np.full(len(X), average)], expected, atol=1e-12)


def test_favourable_does_not_change_the_unconstrained_trees():
    table = loans(1500)
    X, y = table[["income", "region", "years"]], table["outcome"] == "grant"
    models = [FairClassifier(small(), lam=0, favourable=each) for each in ("positive", "negative")]
    np.testing.assert_array_equal(*(each.fit(X, y, table["sex"]).decision_function(X) for each in models))


@pytest.mark.parametrize("favourable", ["positive", "negative"])
@pytest.mark.parametrize("directions", [[1, 0, -1], "1,0,-1", "[1, 0, -1]", np.array([1, 0, -1])], ids=str)
def test_monotone_constraints_are_of_the_positive_label_however_they_are_written(directions, favourable):
    X, y, s = population(1200)
    model = FairClassifier(small(monotone_constraints=directions), lam=0.05, favourable=favourable).fit(
        X, y, s
    )
    before = model.decision_function(X)
    rise, fall = (model.decision_function(X + step) - before for step in ([1, 0, 0], [0, 0, 1]))
    assert rise.min() >= 0 < rise.max() and fall.max() <= 0


@pytest.mark.parametrize("directions", ["up,down,0", [1, 2, 0], "1,0"])
def test_monotone_constraints_that_mean_nothing_are_refused(directions):
    with pytest.raises(FairexpError, match="monotone_constraints"):
        FairClassifier(small(monotone_constraints=directions), lam=0).fit(*population(600))


@pytest.mark.parametrize("state", [np.random.RandomState, np.random.default_rng])
def test_a_random_state_seeds_the_trees(state):
    X, y, s = population(600)
    estimators = [small(random_state=state(seed), subsample=0.5, subsample_freq=1) for seed in (0, 0, 1)]
    first, again, other = (
        FairClassifier(each, lam=0).fit(X, y, s).decision_function(X) for each in estimators
    )
    assert np.array_equal(first, again) and not np.allclose(first, other)


def test_a_table_that_no_tree_can_split_is_explained():
    with pytest.raises(FairexpError, match=r"600 .*min_data_in_leaf"):
        FairClassifier(small(min_child_samples=500), lam=0.1).fit(*population(600))


def test_beside_torch_on_macos_the_trees_use_one_thread(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", sys.modules.get("torch", sys))
    assert lightgbm_parameters(10, 8, 0.1, 0, {"n_jobs": 4})["num_threads"] == 4
    monkeypatch.setattr(sys, "platform", "darwin")
    assert lightgbm_parameters(10, 8, 0.1, 0, {"n_jobs": 4})["num_threads"] == 1


def test_a_missing_libomp_is_explained(tmp_path):
    (tmp_path / "lightgbm.py").write_text("raise OSError('Library not loaded: @rpath/libomp.dylib')")
    program = "import sys, fairexp; sys.platform = 'darwin'; import fairexp.learners.lightgbm_runtime"
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert "brew install libomp" in done.stderr.splitlines()[-1]
