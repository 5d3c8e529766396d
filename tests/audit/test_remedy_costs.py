"""What a remedy costs beside a lottery, in the audit and in training, and which gap alternatives aim at."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from fairexp import AuditReport
from tests.audit.examples import hires, loans, obey, only, payload_in, words_in
from tests.outputs import only_run, results

pytestmark = pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")


def test_a_model_without_its_one_useful_column_is_called_a_lottery_and_no_remedy(fairexp, tmp_path):
    random = np.random.default_rng(0)
    is_m = random.random(4000) < 0.5
    skill = random.normal(1.0 * is_m)
    table = pd.DataFrame({"sex": np.where(is_m, "m", "f"), "skill": skill, "noise": random.normal(size=4000)})
    table = table.assign(
        model=expit(2 * skill - 1), good=1 * (2 * skill - 1 + random.logistic(size=4000) > 0)
    )
    table.round(4).to_csv("rows.csv", index=False)
    fairexp(
        "audit", "data=table", "data.path=rows.csv", "data.sensitive=sex", "score=model", "data.target=good"
    )
    tried = pd.read_csv(only(tmp_path, "alternatives.csv"))
    without = tried[tried["dropped"] == "skill"]
    assert len(without) and not without["better_than_lottery"].any() and (without["auc"] < 0.56).all()
    assert tried["better_than_lottery"][tried["dropped"].isna() & tried["asked_ratio"].isna()].all()
    assert "without “skill” not clearly better than a lottery" in words_in(tmp_path)

    unchanged = pd.read_csv(only(tmp_path, "remedies.csv")).iloc[0]
    by_hand = [roc_auc_score(table["good"], table["model"]), 1 - table["good"][table["model"] > 0.5].mean()]
    assert unchanged[["auc", "bad_among_selected"]].tolist() == pytest.approx(by_hand, abs=1e-3)
    assert unchanged["bad_in_lottery"] == pytest.approx(1 - table["good"].mean())


def test_training_shows_the_cost_beside_the_unconstrained_model_and_a_lottery(fairexp):
    (table := loans(4000).drop(columns="model")).to_csv("loans.csv", index=False)
    keys = [
        "data=table",
        "data.path=loans.csv",
        "data.target=repaid",
        "data.sensitive=sex",
        "favourable=positive",
    ]
    keys += ["select=0.4", "logger=disabled"]
    said = fairexp(*keys, "ratio=0.9").output
    fair, test = results().query("split == 'test'").iloc[0], table.iloc[only_run().held_out()["test"].rows]
    test.to_csv("test.csv", index=False)
    fairexp(*keys, "lam=0", "output_dir=plain")
    for run, ending, name in (("outputs/runs", "", "this model"), ("plain/runs", "_before", "unconstrained")):
        fairexp("predict", f"run={run}", "input=test.csv", "output=scored.csv")
        scored, repaid = pd.read_csv("scored.csv"), test["repaid"].to_numpy()
        by_hand = [roc_auc_score(repaid, scored["score"]), 1 - repaid[scored["decision"] == 1].mean()]
        assert fair[[f"auc{ending}", f"bad_among_selected{ending}"]].tolist() == pytest.approx(by_hand)
        assert f"{name} {by_hand[0]:.3f} {by_hand[1]:.3f}" in " ".join(said.split())
    assert f"a lottery 0.500 {1 - test['repaid'].mean():.3f}" in " ".join(said.split())


def test_with_jobs_alternatives_narrow_the_gap_within_them():
    """Women are mostly in the job that selects more, so the pooled ratio hides most of the gap."""
    random, rows = np.random.default_rng(0), 8000
    is_f = random.random(rows) < 0.5
    is_easy = random.random(rows) < np.where(is_f, 0.65, 0.35)
    skill, club = random.normal(size=rows), random.normal(-1.5 * is_f)
    logit = 1.5 * skill + 0.7 * club + 2.0 * is_easy - 0.7
    table = pd.DataFrame({"sex": np.where(is_f, "f", "m"), "job": np.where(is_easy, "easy", "hard")})
    table = table.assign(
        skill=skill, club=club, model=expit(logit), good=1 * (logit + random.logistic(size=rows) > 0)
    )
    report = AuditReport(
        table.round(4), "sex", "model", target="good", control_features="job", favourable="positive"
    )
    assert report.impact["ratio"].min() > 0.75
    tried = report.tables["alternatives"]
    aimed = tried.query("model == 'linear' and asked_ratio == 0.9").iloc[0]
    assert aimed["level"] == "hard" and aimed["pair_ratio"] - aimed["ratio_change"] < 0.65
    assert aimed["pair_ratio"] > 0.75 and aimed["surely_narrower"]


def test_every_alternative_has_a_command_that_keeps_each_sensitive_column(fairexp, tmp_path):
    hires().to_csv("rows.csv", index=False)
    keys = [
        "data=table",
        "data.path=rows.csv",
        "data.sensitive=[race,sex]",
        "score=model",
        "data.target=hired",
    ]
    fairexp("audit", *keys, "favourable=positive", "alternatives_for=race")
    tried, offered = pd.read_csv(only(tmp_path, "alternatives.csv")), payload_in(tmp_path)["alternatives"]
    assert offered[-1]["command"].endswith("attribute=sex repair=1.0")
    assert set(tried["reference"]) == set(
        pd.read_csv(only(tmp_path, "impact.csv")).query("attribute == 'race'")["reference"]
    )
    obey(fairexp, (command := offered[1]["command"]).replace("fairexp data", "fairexp logger=disabled data"))
    impact = pd.read_csv(only(tmp_path / command.splitlines()[0].rpartition("output_dir=")[2], "impact.csv"))
    assert set(impact["attribute"]) == {"race", "sex", "race & sex"}
    rates = impact.query("attribute == 'race'").set_index("group")["rate"]
    assert rates[tried["group"][1]] / rates[tried["against"][1]] == pytest.approx(
        tried["pair_ratio"][1], abs=0.005
    )


def test_gaming_takes_a_change_that_is_small_enough_to_tell_groups_apart():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(1500, 40))).add_prefix("x")
    table = table.assign(
        good=1 * (table.sum(axis=1) + random.logistic(size=1500) > 0), sex=np.tile(["f", "m"], 750)
    )
    chosen, given = (
        AuditReport(table, "sex", target="good", remedies=False, **more) for more in ({}, {"nudge": 0.5})
    )
    gaming = chosen.tables["gaming"]
    assert gaming["nudge"].max() < 0.25 and gaming["share"].between(0.1, 0.55).all()
    assert "no finding here" in given.html() and "no finding here" not in chosen.html()
