"""Which decision is wanted, and which way scores point."""

import re

import numpy as np
import pandas as pd
import pytest

from fairexp import AuditReport
from fairexp.errors import FairexpError
from tests.audit.examples import decisions, loans, only, words_in

pytestmark = pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")

TABLE = ["audit", "data=table", "data.path=loans.csv", "data.sensitive=sex", "data.target=default"]


def defaults(rows=1500):
    """`model` is high for those who repay, and many sit exactly at 0.5."""
    table = loans(rows).round({"model": 1})
    return table.assign(default=1 - table["repaid"])[["sex", "model", "default"]]


def test_outcomes_for_the_approved_alone_ask_for_the_direction_and_then_name_the_right_group(
    fairexp, tmp_path
):
    table = defaults().assign(approved=lambda t: 1 * (t.pop("model") > 0.5))
    table.assign(default=table["default"].where(table["approved"] == 1)).to_csv("loans.csv", index=False)
    command = [*TABLE, "score=approved", "favourable=negative"]
    assert "high_score=wanted or high_score=unwanted" in fairexp(*command, status=1).output
    rates = table.groupby("sex")["approved"].mean()
    said = fairexp(*command, "high_score=wanted").output
    assert f"People in “f” get “approved: 1” {rates['f'] / rates['m']:.0%} as often" in said
    assert "cannot be measured" in words_in(tmp_path) and not list(tmp_path.rglob("remedies.csv"))


@pytest.mark.parametrize("favourable", ["negative", None])
def test_a_score_that_runs_against_the_label_gives_what_the_opposite_label_would(favourable):
    table = defaults()
    with pytest.raises(FairexpError, match="high_score='wanted'"):
        AuditReport(table, "sex", "model", target="default", favourable=favourable)
    turned = AuditReport(table, "sex", "model", target="default", favourable=favourable, high_score="wanted")
    plain = AuditReport(table.assign(repaid=1 - table.pop("default")), "sex", "model", target="repaid")
    pd.testing.assert_frame_equal(turned.impact, plain.impact)
    assert turned.groups["selection_rate"].tolist() == pytest.approx(plain.impact["rate"].tolist())
    assert turned.groups["fpr"].tolist() == pytest.approx((1 - plain.groups["tpr"]).tolist())


def test_saved_thresholds_keep_the_scores_direction(fairexp, tmp_path):
    (table := defaults().assign(model=loans(1500)["model"])).to_csv("loans.csv", index=False)
    fairexp(*TABLE, "score=model", "favourable=negative", "high_score=wanted", "fpr=0.2")
    fairexp(
        "predict",
        "score=model",
        f"thresholds={only(tmp_path, '*.json')}",
        "input=loans.csv",
        "output=out.csv",
    )
    wrongly = pd.read_csv("out.csv")["decision"][table["default"] == 0].groupby(table["sex"]).mean()
    assert wrongly.tolist() == pytest.approx([0.2, 0.2], abs=0.005)


@pytest.mark.parametrize(
    ("arguments", "key"),
    [
        ({"target": "default"}, "favourable"),
        ({"target": "default", "score": "risk"}, "favourable"),
        ({"score": "risk"}, "high_score"),
    ],
)
def test_a_name_that_sounds_like_a_harm_is_not_taken_to_be_wanted(arguments, key):
    table = defaults().assign(risk=lambda t: 1 - t["model"])
    with pytest.raises(FairexpError, match=f"sounds like.*{key}="):
        AuditReport(table, "sex", **arguments)
    report = AuditReport(table, "sex", **arguments, favourable="negative")
    assert report.findings["sex"].startswith("People in “f”")


def test_every_share_on_the_page_is_of_the_wanted_decision(fairexp, tmp_path):
    (table := defaults().assign(model=lambda t: 1 - t["model"])).to_csv("loans.csv", index=False)
    fairexp(*TABLE, "score=model", "favourable=negative", "remedies=false")
    wanted, said = (table["model"] <= 0.5).groupby(table["sex"]).mean(), words_in(tmp_path)
    assert all(f"{rate:.1%}" in said and f"{1 - rate:.1%}" not in said for rate in wanted)
    assert np.allclose(pd.read_csv(only(tmp_path, "groups.csv"))["selection_rate"], wanted)


def test_where_no_one_says_what_people_want_the_other_reading_is_given_too():
    report = AuditReport(decisions({"a": (10, 100), "b": (55, 100)}), "group", "score")
    assert report.findings["group"].startswith("People in “a”")
    assert re.search(r"\b0\.50\b.*'b'.*'a'.*favourable", report.cautions[0])
