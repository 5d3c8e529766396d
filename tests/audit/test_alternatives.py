"""The search for other models, gaming, and the report as a library object."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fairexp import AuditReport
from fairexp.errors import FairexpError
from tests.audit.examples import loans, obey, only, payload_in
from tests.outputs import only_run

pytestmark = pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")


def planted(rows=4000):
    """`club` tells the group and nothing else. The audited model leans on it, as the labels do."""
    random = np.random.default_rng(0)
    is_m, (skill, effort) = random.random(rows) < 0.5, random.normal(size=(2, rows))
    club = np.where(random.random(rows) < np.where(is_m, 0.9, 0.1), "golf", "none")
    logit = 2 * skill + effort + 1.5 * (club == "golf") - 1.5
    columns = {"skill": skill, "effort": effort, "club": club, "sex": np.where(is_m, "m", "f")}
    return pd.DataFrame(
        columns | {"model": expit(logit), "hired": (random.random(rows) < expit(logit)) * 1}
    ).round(5)


def test_the_search_finds_a_planted_proxy_and_its_commands_make_the_pages_models(fairexp, tmp_path):
    planted().to_csv("my hires.csv", index=False)
    output = fairexp(
        "audit",
        "data=table",
        "data.path=my hires.csv",
        "data.target=hired",
        "data.sensitive=sex",
        "score=model",
    ).output
    assert (
        output.index("By sex")
        < output.index("Trying remedies")
        < output.index("other models tried narrow the gap")
    )

    tried, payload = pd.read_csv(only(tmp_path, "alternatives.csv")), payload_in(tmp_path)
    assert pd.read_csv(only(tmp_path, "dropping.csv")).query("dropped")["column"].tolist()[0] == "club"
    assert np.ptp(tried["selected"]) < 0.003
    without = tried.query("model == 'linear' and dropped == 'club'").iloc[0]
    assert without["surely_narrower"] and without["pair_ratio"] > 0.85 and without["ratio_change_low"] > 0

    for query in (
        "model == 'linear' and dropped == 'club'",
        "model == 'trees' and asked_ratio == 0.8",
        "model == 'correction' and asked_ratio == 0.9",
    ):
        place = tried.query(query).index[0]
        command = payload["alternatives"][place]["command"]
        obey(fairexp, command.replace("fairexp data", "fairexp logger=disabled data"))
        impact = pd.read_csv(
            only(tmp_path / command.rpartition("output_dir=")[2], "impact.csv"), index_col="group"
        )
        assert impact["rate"]["f"] / impact["rate"]["m"] == pytest.approx(tried["pair_ratio"][place])


@pytest.mark.parametrize("backbone", ["linear", "trees"])
def test_gaming_is_exact_for_a_linear_model_and_a_lower_bound_for_trees(backbone, fairexp, tmp_path):
    (table := planted(2000).drop(columns="model")).to_csv("hires.csv", index=False)
    fairexp(
        "data=table",
        "data.path=hires.csv",
        "data.target=hired",
        "data.sensitive=sex",
        f"backbone={backbone}",
        "lam=0",
        "logger=disabled",
    )
    fairexp("audit", "run=outputs/runs", "changeable=skill", "nudge=0.5", "remedies=false")
    test = only_run().held_out()["test"]
    refused = table.iloc[test.rows[test.logits[0] <= 0]]

    reach = 0.5 * table["skill"].clip(*table["skill"].quantile([0.001, 0.999])).std()
    moved = pd.concat(
        refused.assign(skill=refused["skill"] + step * reach) for step in np.linspace(-1, 1, 41)
    )
    moved.to_csv("moved.csv", index=False)
    fairexp("predict", "run=outputs/runs", "input=moved.csv", "output=scored.csv")
    by_trial = pd.read_csv("scored.csv")["decision"].groupby(moved.index).max().groupby(refused["sex"]).mean()
    found = pd.read_csv(only(tmp_path, "gaming.csv"), index_col="group")["share"]
    if backbone == "linear":
        assert found.to_dict() == pytest.approx(by_trial.to_dict())
    assert (found <= by_trial + 1e-9).all() and (found > 0.7 * by_trial).all()


def test_a_report_from_a_dataframe_has_tables_a_page_and_a_view_for_notebooks(tmp_path):
    table = loans(700).sample(frac=1, random_state=0).astype({"home": "category"})
    untouched = table.copy()
    report = AuditReport(table, sensitive=["sex", "home"], score="model", threshold=0.5, target="repaid")
    pd.testing.assert_frame_equal(table, untouched)
    assert list(report.impact)[:12] == [
        "attribute",
        "group",
        "n",
        "selected",
        "rate",
        "ratio",
        "ratio_low",
        "ratio_high",
        "z",
        "p",
        "smd",
        "shortfall",
    ]
    assert set(report.tables["side_effects"].query("attribute == 'sex'")["other"]) == {"home", "sex & home"}
    assert "Other models" in report.save(tmp_path / "report.html").read_text()
    assert report._repr_html_().startswith("<iframe") and "<script" not in report._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"sensitive": "income", "score": "model"}, "For example, cut=30"),
        ({"sensitive": "sex"}, r"as score\b.* as target\b"),
        ({"sensitive": "sex", "score": "model", "weight": "income"}, r"'income' \(weight\).*negative"),
        ({"sensitive": "sex", "score": "model", "selekt": 0.5}, "selekt"),
    ],
)
def test_a_reports_errors_speak_of_its_arguments(arguments, said):
    with pytest.raises(FairexpError, match=said) as error:
        AuditReport(loans(), **arguments)
    assert "data." not in str(error.value)
