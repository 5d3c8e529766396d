import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

from fairexp import fair_path
from fairexp.errors import FairexpError
from fairexp.fairness.registry import SURROGATES
from fairexp.learners.linear import curvature, design, newton
from fairexp.search.searchfair import search_fair
from tests.populations import encoded, linear_problem, population

L2 = {"adult": 5e-6, "compas": 6e-4}


@pytest.mark.parametrize(
    ("data", "criterion", "surrogate", "lam", "favoured", "objective", "surrogate_gap", "gap"),
    [  # from an independent solver
        ("adult", "dp", "linear", 0.069, "Male", 0.401335179, -0.858162967, 0.043570103),
        ("adult", "dp", "logsig_diff", 0.18, "Male", 0.332940689, -0.255750191, 0.047377571),
        ("adult", "dp", "sigmoid", 0.36, "Male", 0.401281929, 0.061396476, 0.0478110443),
        ("adult", "eo_tpr", "logsig_sum", 0.016, "Male", 0.388929462, 1.8231396, 0.028057104),
        ("compas", "dp", "logsig_sum", 0.26, "African-American", 1.02057508, 1.46039375, 0.0784578212),
        (
            "compas",
            "eo_fpr",
            "logsig_diff",
            0.21,
            "African-American",
            0.628107439,
            0.0538024737,
            0.0383504732,
        ),
        ("compas", "eo_fpr", "sigmoid", 0.4, "African-American", 0.628943624, 0.0263237859, 0.0399713093),
    ],
)
def test_reference_optima(data, criterion, surrogate, lam, favoured, objective, surrogate_gap, gap):
    path = fair_path(*encoded(data)[:3], criterion=criterion, surrogate=surrogate, lams=[lam], l2=L2[data])
    row = path.results.iloc[0]
    assert (path.favoured, row["status"]) == (favoured, "ok")
    assert row["objective"] == pytest.approx(objective, abs=1e-8)
    assert (row["surrogate_gap"], row["gap"]) == pytest.approx((surrogate_gap, gap), abs=5e-4)


@pytest.mark.parametrize("surrogate", ["logsig_diff", "reweigh"])
def test_weighted_logistic_regression_agrees_with_scikit_learn(surrogate):
    X, y, s = population(2000)
    s[::7] = None
    a, b, known = s == "a", s == "b", pd.notna(s)
    weights = 1 + 0.2 * (1 - 2 * y) * (a / a.mean() - b / b.mean())
    if surrogate == "reweigh":
        cells = [(s == group)[known] & (y == label)[known] for group, label in zip(s, y, strict=True)]
        weights = [
            np.mean(s[known] == s[row]) * np.mean(y[known] == y[row]) / cells[row].mean() if known[row] else 1
            for row in range(len(y))
        ]
    theirs = LogisticRegression(C=1 / (1e-3 * 2000), fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    theirs.fit(np.column_stack([X, np.ones(2000)]), y, sample_weight=weights)
    path = fair_path(X, y, s, surrogate=surrogate, lams=[0.2], l2=1e-3)
    np.testing.assert_allclose([*path.coef[0], path.intercept[0]], theirs.coef_[0], atol=1e-4)


@pytest.mark.parametrize(
    ("criterion", "surrogate", "lam"),
    [
        ("eo_fpr", "relu_diff", 0.15),
        ("dp", "relu_diff", 0.3),
        ("dp", "hinge_sum", 0.15),
        ("eo_tpr", "hinge_sum", 0.1),
    ],
)
def test_kinked_surrogates_end_no_higher_than_a_long_lbfgs_run(criterion, surrogate, lam):
    X, y, s, _ = encoded("compas")
    problem = linear_problem(X, y, s, criterion, surrogate, L2["compas"])
    objective = problem.learner.objective(problem.penalty(lam * problem.direction))

    def value_and_gradient(theta):
        return (point := objective.at(theta)).value, objective.gradient(point)

    options = {"maxiter": 1500, "ftol": 0, "gtol": 0, "maxcor": 30}
    theirs = minimize(value_and_gradient, np.zeros(376), jac=True, method="L-BFGS-B", options=options)
    ours = fair_path(X, y, s, criterion=criterion, surrogate=surrogate, lams=[lam], l2=L2["compas"])
    assert ours.results["status"][0] == "ok"
    assert objective.at(np.append(ours.coef, ours.intercept)).value == pytest.approx(
        ours.results["objective"][0]
    )
    assert ours.results["objective"][0] <= theirs.fun + 1e-5


def test_adult_blows_up_at_its_critical_lam():
    X, y, s, names = encoded("adult")
    table = pd.DataFrame(X.toarray(), columns=names)
    path = fair_path(table, y, s, surrogate="linear", lams=[0.065, 0.068], l2=2**-19 / 95)
    assert path.critical_lam["education_Preschool"] == 0
    assert path.critical_lam["occupation_Handlers-cleaners"] == pytest.approx(0.06642, abs=5e-6)
    assert path.critical_lam["occupation_Protective-serv"] == pytest.approx(0.346, abs=5e-4)
    assert path.results["nll"].tolist() == pytest.approx([0.405, 10.0], rel=0.005)
    assert path.results["status"].tolist() == ["ok", "degenerate"]
    note = path.results["note"][1]
    assert "0.066" in note and "occupation_Handlers-cleaners" in note


def test_compas_blows_up_at_the_share_of_theorem_3():
    X, y, s, _ = encoded("compas")
    path = fair_path(X, y, s, criterion="eo_fpr", surrogate="relu_diff", lams=[0.24, 0.25], l2=2**-19 / 376)
    assert path.critical_lam.iloc[0] == pytest.approx(np.mean((s == "Caucasian") & (y == 0)))
    assert path.results["nll"][0] == pytest.approx(0.59, abs=0.005)
    assert path.results["nll"][1] > 20


@pytest.mark.parametrize("surrogate", ["logsig_sum", "hinge_sum", "sigmoid"])
def test_bounded_surrogates_have_no_critical_lam(surrogate):
    assert np.isinf(fair_path(*encoded("compas")[:3], surrogate=surrogate, lams=[0]).critical_lam).all()


def test_critical_lam_covers_features_of_either_sign():
    X, y, s = population(1000)
    X[:, 0] -= 5 * (s == "b")
    c = (s == "a") / np.mean(s == "a") - (s == "b") / np.mean(s == "b")
    expected = np.maximum(0, -X[:, 0] * (1 - 2 * y)).mean() / (c * X[:, 0]).mean()
    assert fair_path(X, y, s, surrogate="linear", lams=[0], allow="x0").critical_lam["x0"] == pytest.approx(
        expected
    )


def test_a_failed_point_does_not_stop_the_path_and_order_is_kept():
    results = fair_path(*population(1000), surrogate="linear", lams=[5, 0.05, 0]).results
    assert results[["lam", "status"]].to_numpy().tolist() == [[5, "degenerate"], [0.05, "ok"], [0, "ok"]]


@pytest.mark.parametrize("surrogate", SURROGATES)
def test_every_surrogates_own_grid_reaches_parity_and_ignores_names(surrogate):
    X, y, s = population(600)
    path, renamed = (fair_path(X, y, each, surrogate=surrogate) for each in (s, np.where(s == "a", "z", "b")))
    assert len(path.results) >= 15
    assert path.results["gap"].min() <= 0 or path.results["status"].iloc[-1] == "degenerate"
    assert (path.favoured, renamed.favoured) == ("a", "z")
    np.testing.assert_allclose(path.coef, renamed.coef, atol=1e-8)


def test_the_grid_of_several_constraints_closes_them_all():
    X, y, s = population(3000)
    gaps = fair_path(X, y, s, criterion="equalized_odds").results["gap"]
    assert gaps[0] > 0.15 and gaps.min() < 0.03


@pytest.mark.parametrize("surrogate", ["logsig_sum", "sigmoid", "hinge_sum"])
def test_badly_scaled_and_collinear_columns_change_nothing(surrogate):
    X, y, s = population(1000)
    awkward = np.column_stack([X * [1e-6, 1, 1e7] + [0, 1e4, 0], X[:, 0], np.zeros(1000)])
    plain, scaled = (
        fair_path(each, y, s, surrogate=surrogate, lams=[0, 0.2], l2=0).results for each in (X, awkward)
    )
    assert (scaled["status"] == "ok").all()
    np.testing.assert_allclose(scaled["objective"], plain["objective"], atol=1e-6)


@pytest.mark.parametrize(
    ("module", "limit"),
    [(design, "MAX_SPARSE_DENSITY"), (design, "MAX_STORED_PAIRS"), (curvature, "MAX_CHOLESKY_WIDTH")],
)
def test_every_way_of_holding_the_hessian_finds_the_same_optimum(module, limit, monkeypatch):
    monkeypatch.setattr(module, limit, 0)
    path = fair_path(*encoded("compas")[:3], criterion="eo_fpr", surrogate="sigmoid", lams=[0.4], l2=6e-4)
    assert path.results["objective"][0] == pytest.approx(0.628943624, abs=1e-8)


def test_a_table_too_wide_for_a_dense_hessian():
    X, y, s = population(2000)
    levels = np.random.default_rng(0).integers(150_000, size=2000)
    wide = sparse.hstack([X, sparse.csr_array((np.ones(2000), (np.arange(2000), levels)), (2000, 150_000))])
    results = fair_path(wide, y, s, lams=[0, 0.2]).results
    assert (results["status"] == "ok").all()
    assert results["gap"][1] < results["gap"][0] - 0.05


def test_running_out_of_steps_is_reported(monkeypatch):
    monkeypatch.setattr(newton, "MAX_STEPS", 2)
    assert fair_path(*population(500), lams=[0]).results["status"][0] == "not_converged"


def test_rows_stay_paired_under_a_shuffled_index():
    X, y, s = population(500)
    index = np.random.default_rng(0).permutation(500) + 100
    path = fair_path(pd.DataFrame(X, index), pd.Series(y, index), pd.Series(s, index), lams=[0.1])
    np.testing.assert_allclose(path.coef, fair_path(X, y, s, lams=[0.1]).coef)
    with pytest.raises(FairexpError, match="indexes"):
        fair_path(pd.DataFrame(X, index), pd.Series(y), s)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lams": [-0.1]}, "0 or above"),
        ({"lams": [np.nan]}, "finite"),
        ({"lams": []}, "between 1 and"),
        ({"l2": -1}, "l2 must"),
        ({"surrogate": "logsig"}, "logsig_diff"),
        ({"criterion": "eo"}, "eo_tpr"),
        ({"X": np.full((500, 2), np.nan)}, "NaN"),
        ({"X": np.full((500, 2), "text")}, "numbers"),
    ],
)
def test_bad_arguments_are_explained(options, message):
    X, y, s = population(500)
    with pytest.raises(FairexpError, match=message):
        fair_path(**{"X": X, "y": y, "sensitive_features": s} | options)


def test_searchfair_halves_its_way_to_parity_and_needs_convexity():
    X, y, s = population(2000)
    theta = search_fair(linear_problem(X, y, s, "dp", "logsig_sum", 1e-3)).fit.theta
    decisions = X @ theta[:-1] + theta[-1] > 0
    assert abs(decisions[s == "a"].mean() - decisions[s == "b"].mean()) <= 0.01
    with pytest.raises(FairexpError, match="convex"):
        search_fair(linear_problem(X, y, s, "dp", "sigmoid", 1e-3))
