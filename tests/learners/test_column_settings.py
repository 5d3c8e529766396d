"""Settings by position or by name follow their columns, whatever is left out or encoded."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

from fairexp import FairClassifier
from fairexp.errors import FairexpError
from fairexp.learners.column_settings import InputColumns

pytestmark = pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")

RANDOM, ROWS = np.random.default_rng(0), 1200
X = pd.DataFrame(
    {
        "loan": np.arange(ROWS),
        "band": RANDOM.choice([*"abc"], ROWS),
        "ltv": np.exp(RANDOM.normal(size=ROWS)),
        "dti": RANDOM.normal(size=ROWS),
    }
)
# The label goes up and down with ltv, so only a constraint makes the scores monotone.
Y = 1 * (np.sin(3 * np.log(X["ltv"])) + np.log(X["ltv"]) / 2 + X["dti"] + RANDOM.normal(0, 0.5, ROWS) > 0)
GROUPS = RANDOM.choice(["f", "m"], ROWS)


def steps(estimator):
    model = FairClassifier(estimator, lam=0.02).fit(X, Y, GROUPS)
    return np.diff(model.decision_function(X.iloc[[0] * 15].assign(ltv=np.geomspace(0.15, 8, 15), dti=0.0)))


@pytest.mark.parametrize(
    "estimator",
    [
        LGBMClassifier(n_estimators=20, monotone_constraints=[0, 0, 1, 0]),
        LGBMClassifier(n_estimators=20, monotone_constraints={"ltv": 1}),
        HistGradientBoostingClassifier(max_iter=20, monotonic_cst={"ltv": 1}),
        HistGradientBoostingClassifier(
            max_iter=20, monotonic_cst=[0, 0, 1, 0], interaction_cst=[{1, 2}, {3}]
        ),
        RandomForestClassifier(10, min_samples_leaf=5, monotonic_cst=[0, 0, 1, 0]),
    ],
    ids=["list", "names", "boosting by name", "boosting by position", "forest"],
)
def test_a_monotone_constraint_holds_for_its_own_column(estimator):
    found = steps(estimator)
    assert found.min() >= 0 and found.max() > 0


def test_without_one_the_scores_go_down_too():
    assert steps(LGBMClassifier(n_estimators=20)).min() < 0


COLUMNS = InputColumns(
    ["id", "band", "ltv"], ["band", "band", "ltv", "ltv", "ltv"], [False, False, True, True, False]
)


def test_each_kind_of_setting_by_hand():
    assert (
        COLUMNS.setting("monotonic_cst", [1, 0, -1])
        == COLUMNS.setting("monotonic_cst", "0,-1")
        == [0, 0, -1, -1, 0]
    )
    assert COLUMNS.setting("interaction_constraints", "[0],[1],[0,2]") == [[0, 1], [2, 3, 4]]
    assert COLUMNS.setting("feature_contri", [9, 1, 2]) == [1, 1, 2, 2, 2]
    assert COLUMNS.setting("interaction_cst", "pairwise") == "pairwise"


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("monotonic_cst", [1], "monotonic_cst .*1 .*'id', 'band', 'ltv'"),
        ("monotonic_cst", {"lvt": 1}, "'lvt'.*'ltv'"),
        ("monotonic_cst", {"band": 1}, "monotonic_cst .*'band'.* order"),
        ("monotonic_cst", [0, 0, 2], r"monotonic_cst .*\[0, 0, 2\]"),
        ("categorical_features", [1], "categorical_features"),
    ],
)
def test_a_setting_that_cannot_follow_is_refused(name, given, message):
    with pytest.raises(FairexpError, match=message):
        COLUMNS.setting(name, given)
