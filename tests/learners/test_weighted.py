import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier, StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from fairexp.errors import FairexpError
from fairexp.learners.base import Part, Task
from fairexp.learners.estimator_files import save_estimator
from fairexp.learners.sample_weights import check_takes_weights, fit_weighted
from fairexp.learners.weighted import WeightedClassifier, WeightedModel
from fairexp.metrics.decisions import DecisionRule
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.groups import encode_groups
from fairexp.metrics.sample import Sample
from fairexp.runs.folder import RunFolder
from fairexp.search.problem import Problem
from tests.populations import population

X, Y, GROUPS = population(600)
SCALED = make_pipeline(StandardScaler(), LogisticRegression())
STUMP = DecisionTreeClassifier(max_depth=2, random_state=0)


def unconstrained(estimator, labels=(0, 1), favourable=None, inputs=X):
    rows = Part("training rows", np.arange(len(Y)), Sample(Y, encode_groups(GROUPS)))
    comparison, rule = Comparison.of("dp", rows.sample), DecisionRule(favourable)
    task = Task(lambda _: inputs, rows, rows, comparison, rule, label_values=labels)
    return Problem(WeightedClassifier(task, estimator), None).baseline.fit.model


@pytest.mark.parametrize("favourable", ["positive", "negative"])
@pytest.mark.parametrize("labels", [(0, 1), (1, 0), ("refuse", "grant"), ("no", "yes")], ids=str)
def test_the_users_estimator_sees_the_users_labels(labels, favourable):
    weights = dict(zip(labels, (1, 5), strict=True))
    for estimator in (
        LogisticRegression(class_weight=weights),
        RidgeClassifier(class_weight=weights),
        RandomForestClassifier(5, min_samples_leaf=5, monotonic_cst=[1, 0, 1], random_state=0),
    ):
        alone = clone(estimator).fit(X, np.array(labels)[Y]).predict(X)
        assert ((unconstrained(estimator, labels, favourable).logits(X) > 0) == (alone == labels[1])).all()


def test_favourable_does_not_settle_a_forests_ties():
    forest = RandomForestClassifier(2, random_state=0)
    logits = [unconstrained(forest, favourable=each).logits(X) for each in ("positive", "negative")]
    assert np.array_equal(*logits) and (np.abs(logits[0]) < 1e-6).any()


class TakesOnlyCodes(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y.astype(int), sample_weight)


def test_an_estimator_that_takes_no_words_gets_1_for_the_positive_label_unless_it_has_class_weights():
    logits = unconstrained(TakesOnlyCodes(), ("refuse", "grant")).logits(X)
    np.testing.assert_allclose(logits, LogisticRegression().fit(X, Y).decision_function(X), atol=1e-6)
    with pytest.raises(FairexpError, match="class_weight"):
        unconstrained(LogisticRegression(class_weight={0: 1, 1: 5}), ("refuse", "grant"))


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        SCALED,
        make_pipeline(StandardScaler(), AdaBoostClassifier(n_estimators=5)),
        VotingClassifier([("linear", LogisticRegression()), ("tree", STUMP)], voting="soft"),
        VotingClassifier([("scaled", SCALED), ("tree", STUMP)]),
        StackingClassifier([("scaled", SCALED)], cv=2),
        StackingClassifier([("tree", STUMP)], cv=2),
    ],
    ids=lambda each: type(each).__name__,
)
def test_weights_reach_the_classifiers_within(estimator, routing):
    with config_context(enable_metadata_routing=routing):
        check_takes_weights(estimator)
        assert fit_weighted(clone(estimator), X, Y, np.where(Y, 50.0, 1.0)).predict(X).mean() > 0.8
    assert Y.mean() < 0.55


def test_a_member_that_takes_no_weights_is_named():
    with pytest.raises(FairexpError, match=r"KNeighborsClassifier.*sample_weight"):
        unconstrained(VotingClassifier([("near", KNeighborsClassifier()), ("tree", STUMP)]))


def test_the_estimators_tags_decide_whether_it_may_have_blanks():
    blanks = np.where(X > 2, np.nan, X)
    assert np.isfinite(unconstrained(STUMP, inputs=blanks).logits(blanks)).all()
    with pytest.raises(FairexpError, match=r"LogisticRegression .*NaN.*Pipeline"):
        unconstrained(LogisticRegression(), inputs=blanks)


def test_a_stored_estimator_that_learnt_the_negative_label_decides_as_it_did(tmp_path):
    flipped = LogisticRegression().fit(X, 1 - Y)
    save_estimator(flipped, tmp_path / "estimators/0.skops")
    (tmp_path / "estimators/sums.json").write_text('{"sign": -1, "models": [{"0.skops": 1.0}]}')
    logits = WeightedModel.load(RunFolder(tmp_path), 0).logits(X)
    np.testing.assert_allclose(logits, -flipped.decision_function(X), atol=1e-6)
