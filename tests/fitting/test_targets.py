"""Each attribute apart, strata, floors, corrections and tuning, against rates that pandas works out."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.special import expit, logit
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV

from fairexp import FairClassifier, Predictor, fair_accuracy
from fairexp.errors import FairexpError, ToleranceNotMetError
from tests.outputs import only_run
from tests.populations import population

ROLES = ["data=table", "data.path=people.csv", "logger=disabled"]
both_models = pytest.mark.parametrize("estimator", ["linear", "trees"])


def people(rows, seed=0):
    random = np.random.default_rng(seed)
    sex, band, job = (random.random(rows) < share for share in (0.5, 0.3, 0.5))
    X = random.normal(size=(rows, 3)) + np.column_stack([1.2 * sex, 1.2 * band, 0 * job])
    chances = expit(X @ [0.7, 0.7, 1.5] - 0.7)
    table = pd.DataFrame(X.round(3), columns=list("uvw")).assign(y=(random.random(rows) < chances) * 1)
    return table.assign(
        sex=np.where(sex, "m", "f"), band=np.where(band, "old", "young"), old=chances.round(5)
    )


def gap(decisions, groups):
    return np.ptp(pd.Series(np.asarray(decisions, dtype=float), groups.index).groupby(groups).mean())


@pytest.mark.parametrize("constrain", ["each", "both"])
def test_each_attribute_is_held_and_a_row_with_one_unknown_counts_for_the_other(constrain):
    table = people(4000)
    table.loc[::3, "band"] = None
    model = FairClassifier(tolerance=0.05, margin=0, constrain=constrain)
    decided = model.fit(table[list("uvw")], table["y"], table[["sex", "band"]]).predict(table)
    gaps = [gap(decided, groups) for groups in (table["sex"], table["band"], table["sex"] + table["band"])]
    held = max(gaps if constrain == "both" else gaps[:2])
    assert 0.04 < held <= 0.05 and model.gap_.value == pytest.approx(held)
    assert (gaps[2] > 0.06) == (constrain == "each")
    assert model.by_group_.query("attribute == 'sex'")["n"].sum() == 4000


@pytest.mark.parametrize(
    "backbone", [["backbone=trees"], ["backbone=mlp", "train.epochs=4", "train.batch_size=256"]]
)
def test_other_learners_hold_each_attribute_from_the_command_line(fairexp, backbone):
    people(8000).drop(columns="old").to_csv("people.csv", index=False)
    said = fairexp(
        *ROLES, "data.target=y", "data.sensitive=[sex,band]", "constrain=each", "tolerance=0.1", *backbone
    )
    decided = Predictor.load("outputs/runs").decide(new := people(20_000, seed=1))["decision"]
    assert max(gap(decided, new["sex"]), gap(decided, new["band"])) < 0.13
    assert "band" in said.output and "old" in said.output
    rates = pd.read_csv(only_run().group_rates)
    assert "old" in set(rates.query("attribute == 'band'")["group"])


def jobs(rows, lead=0.0):
    """Men are drivers more often, and drivers are hired more often. `lead` favours men within a job too."""
    random = np.random.default_rng(0)
    is_man = random.random(rows) < 0.5
    drives, skill = random.random(rows) < np.where(is_man, 0.8, 0.2), random.normal(lead * is_man)
    hired = random.random(rows) < expit(2 * skill + 2 * drives - 1)
    columns = {"job": np.where(drives, "driver", "clerk"), "skill": skill.round(3), "y": hired * 1}
    return pd.DataFrame(columns).assign(sex=np.where(is_man, "m", "f"))


def test_a_gap_between_jobs_alone_is_left_alone(fairexp):
    jobs(12_000).to_csv("people.csv", index=False)
    fairexp(*ROLES, "data.target=y", "data.sensitive=sex", "data.within=job", "tolerance=0.07")
    assert only_run().info.lams == [0] and only_run().info.verdict == "met"
    assert gap(Predictor.load("outputs/runs").decide(table := jobs(12_000))["decision"], table["sex"]) > 0.2


def test_within_strata_the_standardised_rate_and_each_level_are_held():
    table = jobs(6000, lead=0.3).assign(
        hobby=lambda rows: np.random.default_rng(1).normal(2.0 * (rows["sex"] == "m"))
    )
    weights, X = np.random.default_rng(2).uniform(0.5, 2, len(table)), table[["job", "skill", "hobby"]]
    model = FairClassifier(tolerance=0.03, margin=0).fit(
        X, table["y"], table["sex"], weights, control_features=table["job"]
    )
    sums = (
        table.assign(hired=model.predict(X) * weights, all=weights)
        .groupby(["job", "sex"])[["hired", "all"]]
        .sum()
    )
    rates, sizes = (sums["hired"] / sums["all"]).unstack(), sums["all"].groupby("job").sum()
    assert model.lam_ > 0 and (rates["m"] - rates["f"]).abs().max() <= 0.03
    shown = model.by_group_.query("attribute.str.endswith('standardised')")["selection_rate"]
    np.testing.assert_allclose(shown, sizes @ rates / sizes.sum())


@pytest.mark.parametrize(
    ("criterion", "favourable", "floor"),
    [("eo_tpr", "positive", 0.85), ("eo_tpr", "negative", 0.85), ("eo_fpr", "negative", 0.1)],
)
def test_a_floor_holds_for_every_group_and_beats_moving_the_cutoff_alone(criterion, favourable, floor):
    X, y, s = population(4000)
    model = FairClassifier(criterion=criterion, floor=floor, favourable=favourable, margin=0).fit(X, y, s)
    label, side = (1, 1) if criterion == "eo_tpr" else (0, -1)

    def is_held(decisions):
        return (side * (pd.Series(decisions[y == label]).groupby(s[y == label]).mean() - floor) >= 0).all()

    logits = FairClassifier(lam=0).fit(X, y, s).decision_function(X)
    best = max(np.mean((logits > cut) == y) for cut in np.linspace(-3, 3, 300) if is_held(logits > cut))
    assert is_held(model.predict(X)) and model.score(X, y) > best


@both_models
@pytest.mark.parametrize("has_outcomes", [True, False])
def test_a_correction_closes_the_gap_and_counts_what_it_changed(estimator, has_outcomes, tmp_path):
    table, new, held = people(6000), people(20_000, seed=1), np.arange(6000) < 3000
    model = FairClassifier(estimator, tolerance=0.05, margin=0)
    model.fit(
        table[list("uvw")],
        table["y"] if has_outcomes else None,
        table["sex"],
        offset=table["old"],
        validation=held,
    )
    decided = model.predict(new, offset=new["old"])
    assert gap(new["old"] > 0.5, new["sex"]) > 0.15 and gap(decided, new["sex"]) < 0.09
    assert np.mean(decided == (new["old"] > 0.5)) > 0.85
    judged = table[held if estimator == "trees" else ~held]
    lost = (judged["old"] > 0.5) & (model.predict(judged, offset=judged["old"]) == 0)
    assert model.by_group_["lost"].tolist() == lost.groupby(judged["sex"]).sum().tolist()
    saved = Predictor.load(model.predictor_.save(tmp_path / "model")).decide(new, reasons=1)
    assert (saved["decision"] == decided).all()
    # The old score is named in a column of its own, and is never one of the correction's reasons.
    assert saved["refused_by"].mode()[0] == "old score" and "old" not in set(saved["reason_1"])
    with pytest.raises(FairexpError, match="offset"):
        model.predict(new)


@both_models
def test_an_old_model_within_the_target_is_not_corrected(fairexp, estimator):
    (table := people(3000).drop(columns="band")).to_csv("people.csv", index=False)
    fairexp(
        *ROLES,
        "data.sensitive=sex",
        "data.offset=old",
        "data.drop=y",
        f"backbone={estimator}",
        "tolerance=0.5",
    )
    np.testing.assert_allclose(
        Predictor.load("outputs/runs").decide(table, reasons=1)["score"], table["old"], atol=1e-5
    )


def test_scores_that_are_no_probabilities_keep_their_order_and_need_a_share_without_outcomes():
    table = people(3000)
    X, points = table[list("uvw")], 600 + 40 * logit(table["old"])
    model = FairClassifier(lam=0).fit(X, table["y"], table["sex"], offset=points)
    np.testing.assert_allclose(
        model.decision_function(X, offset=points), logit(table["old"]), rtol=0.1, atol=0.1
    )
    for estimator, y, scores, named in [
        ("linear", None, points, "select=0.6"),
        ("linear", table["y"], -points, "offset=.*pos_label"),
        (RandomForestClassifier(), table["y"], points, "^offset .*trees"),
    ]:
        with pytest.raises(FairexpError, match=named):
            FairClassifier(estimator).fit(X, y, table["sex"], offset=scores)


def test_trees_choose_a_size_that_suits_a_small_table_and_cross_fit_where_rows_are_few():
    (X, y, s), (new, truth, groups) = population(1500), population(20_000, seed=1)
    plain = [FairClassifier(each, lam=0).fit(X, y, s).score(new, truth) for each in ("linear", "trees")]
    assert plain[1] > plain[0] - 0.01
    fair = [FairClassifier(each, tolerance=0.08).fit(X, y, s) for each in ("linear", "trees")]
    assert fair[1].verdict_ == "met"
    assert fair[1].by_group_["n"].sum() == len(y)  # cross-fitting judges every row
    # Both then choose on all of the rows, and so share this sample's luck.
    assert np.ptp([gap(each.predict(new), pd.Series(groups)) for each in fair]) < 0.03


@pytest.mark.parametrize("seed", range(4))
def test_groups_that_do_not_differ_always_get_a_model(seed):
    X, y, _ = population(1200, seed)
    groups = np.random.default_rng(seed + 50).choice(["f", "m"], len(y))
    model = FairClassifier("trees", ratio=0.8, select=0.1, random_state=seed).fit(X, y, groups)
    assert model.verdict_ == "cannot_tell" and model.predict(X).mean() == pytest.approx(0.1, abs=0.04)


def test_a_share_that_ties_put_out_of_reach_is_not_met():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"owns": random.choice(["yes", "no"], 2000, p=[0.25, 0.75])})
    y = random.random(2000) < np.where(X["owns"] == "yes", 0.8, 0.3)
    with pytest.raises(ToleranceNotMetError, match=r"(?s)(?=.*\b2\d(\.\d)?%)(?=.*\b40(\.0)?%)"):
        FairClassifier(select=0.4, ratio=0.5).fit(X, y, random.choice(["f", "m"], 2000))


def test_a_model_that_hardly_ever_says_yes_has_one_status(fairexp):
    X, _, s = population(5000)
    y = (np.random.default_rng(1).random(5000) < 0.04 * np.exp(1.0 * X[:, 2])).astype(int)
    pd.DataFrame(X, columns=list("uvw")).assign(y=y, s=s).to_csv("people.csv", index=False)
    said = fairexp(*ROLES, "data.target=y", "data.sensitive=s", "tolerance=0.05", status=1).output
    record = only_run().record()
    assert record.rows()["selected"][0] > 0 and set(record.results["status"]) == {"constant"}
    assert "constant" in said and " ok" not in said


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning")
def test_tuning_survives_a_refused_setting_and_prefers_the_fair_model():
    X, y, s = population(1500)
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = make_scorer(fair_accuracy, tolerance=0.08).set_score_request(sensitive_features=True)
        grid = [{"tolerance": [0.06, 0.9]}, {"tolerance": [0.01], "confidence": [0.99]}]
        tuned = GridSearchCV(FairClassifier(), grid, scoring=scorer, error_score=0, cv=3).fit(
            X, y, sensitive_features=s
        )
    assert tuned.best_params_ == {"tolerance": 0.06} and tuned.cv_results_["mean_test_score"][2] == 0
    by_hand = fair_accuracy(
        [1, 0, 1, 0], [1, 1, 1, 0], sensitive_features=list("aabb"), tolerance=0.1, min_group_rows=1
    )
    assert by_hand == pytest.approx(0.75 - 0.4)


def test_a_cross_fitted_forest_selects_the_share_that_was_asked_for():
    def people(rows, seed):
        random = np.random.default_rng(seed)
        is_a, X = random.random(rows) < 0.5, random.normal(size=(rows, 4))
        X[:, 0] += 0.7 * is_a
        return X, 0.6 * X[:, 0] + 0.5 * X[:, 1] + random.logistic(size=rows) > 0, is_a

    shares = []
    for seed in range(3):
        forest = RandomForestClassifier(8, min_samples_leaf=3)
        model = FairClassifier(forest, select=0.1, tolerance=0.04, random_state=seed).fit(*people(3000, seed))
        assert model.by_group_["n"].sum() == 3000  # cross-fitting judges every row
        shares.append(model.predict(people(20_000, 99)[0]).mean())
    assert np.mean(shares) == pytest.approx(0.1, abs=0.01)
