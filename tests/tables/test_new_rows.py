"""A column means at prediction what it meant in training."""

import json

import numpy as np
import pandas as pd
import pytest

from fairexp import FairClassifier, Predictor
from fairexp.errors import FairexpError, collected_warnings
from fairexp.fitting.earlier_schemas import earlier_schema
from fairexp.tables.batch_checks import LOST, OTHER_UNIT, RETYPED
from fairexp.tables.encoding import TableEncoder
from fairexp.tables.new_rows import read_new_rows
from tests.tables.cases import applicants, encoder_of, fitted, parsed, predicted, small_trees, trained

pytestmark = pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")


def richer(seed):
    random, table = np.random.default_rng(seed), applicants(600, seed)
    return table.assign(
        savings=np.exp(random.normal(8, 1.5, 600)).round(),
        region=random.choice(["north", "south", "west"], 600, p=[0.2, 0.5, 0.3]),
        owner=random.choice(["yes", "no"], 600),
        month=random.integers(1, 13, 600),
        n=random.integers(1, 13, 600),
        opened=pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 400, 600), "D"),
    )


OLD, NEW = richer(0), richer(1)
SCHEMA = parsed(OLD)[1]


def percent(column):
    return column.astype(str) + "%"


@pytest.fixture(scope="module", params=["linear", "trees"])
def predictor(request):
    return fitted(OLD, request.param).predictor_


@pytest.fixture(scope="module")
def encoder():
    return encoder_of(OLD.drop(columns=["sex", "y"]))


def read(encoder, rows):
    return read_new_rows(encoder.columns, SCHEMA, rows)


def test_the_command_line_reads_a_new_percent_sign_and_marks_unseen_blanks(fairexp):
    run, _ = trained(fairexp, applicants(), "backbone=trees", "backbone.rounds=30", "backbone.leaves=8")
    new = applicants(300, 1)
    clean = Predictor.load(run.path).decide(new)
    assert predicted(fairexp, run, new.assign(debt=percent(new["debt"])))["score"].tolist() == pytest.approx(
        clean["score"]
    )
    blanks = predicted(fairexp, run, new.assign(debt=new["debt"].mask(new["debt"] > 55)))
    assert (blanks["note"] != "").tolist() == (new["debt"] > 55).tolist()

    new.assign(income=new["income"] / 12).to_csv("new.csv", index=False)
    command = ["predict", f"run={run.path}", "input=new.csv"]
    assert "allow=[income]" in fairexp(*command, status=1).output
    fairexp(*command, "allow=income")
    with collected_warnings() as said:
        output = fairexp("audit", f"run={run.path}", "input=new.csv", "remedies=false").output
    assert "another unit" in " ".join([output, *said])


@pytest.mark.parametrize("rows", [1, 600])
@pytest.mark.parametrize(
    "changed",
    [
        {"debt": percent(NEW["debt"])},
        {"debt": percent(NEW["debt"]).where(NEW.index % 2 == 0, NEW["debt"])},
        {"income": NEW["income"].map("${:,.0f}".format)},
        {"income": NEW["income"].map("{:.0f} EUR".format)},
        {"income": (NEW["income"] / 1000).map("{:g}K".format)},
        {"owner": NEW["owner"] == "yes"},
        {"opened": NEW["opened"].dt.strftime("%d %b %y")},
    ],
    ids=lambda changed: str(next(iter(changed.values()))[0]),
)
def test_another_spelling_gives_the_same_scores(predictor, changed, rows):
    decided = predictor.decide(NEW.assign(**changed).head(rows))
    np.testing.assert_allclose(decided["score"], predictor.decide(NEW.head(rows))["score"], rtol=1e-9)


def test_a_percent_sign_that_training_had_may_be_lost_either_way():
    model = fitted(OLD.assign(debt=percent(OLD["debt"]))).predictor_
    expected = model.decide(NEW.assign(debt=percent(NEW["debt"])))["score"]
    for debt in (NEW["debt"], NEW["debt"] / 100):
        np.testing.assert_allclose(model.decide(NEW.assign(debt=debt))["score"], expected)
    with pytest.raises(FairexpError, match=r"'debt'.*'€'.*'%'"):
        model.decide(NEW.assign(debt="€4").head(1))


def test_a_lone_percentage_that_fits_both_ways_is_refused():
    model = fitted(OLD.assign(debt=OLD["debt"].where(OLD.index > 9, 0))).predictor_
    with pytest.raises(FairexpError, match=r"'debt'.*'%'.*\b0\.45\b"):
        model.decide(NEW.assign(debt="45%").head(1))


@pytest.mark.parametrize("unseen", [np.nan, "n/a", "ask", -999, 9_999_999])
def test_what_training_never_saw_is_the_usual_value_for_every_learner_and_is_noted(predictor, unseen):
    (debt,) = (each for each in predictor.decider.encoder.columns if each.name == "debt")
    assert debt.median == pytest.approx(OLD["debt"].median(), abs=1)
    is_hidden = NEW["debt"] > 55
    hidden = NEW.assign(
        debt=NEW["debt"].astype(object).mask(is_hidden, unseen), region=NEW["region"].mask(is_hidden)
    )
    usual = NEW.assign(
        debt=NEW["debt"].mask(is_hidden, debt.median), region=NEW["region"].mask(is_hidden, "south")
    )
    decided = predictor.decide(hidden)
    np.testing.assert_allclose(decided["score"], predictor.decide(usual)["score"])
    assert decided["note"].str.contains(r"debt: .* median.*region: blank").tolist() == is_hidden.tolist()


def test_trees_on_a_matrix_have_the_same_rule():
    X, held = OLD[["income", "debt"]].to_numpy(), OLD.index >= 500
    model = FairClassifier(small_trees(), lam=0).fit(X, OLD["y"], OLD["sex"], validation=held)
    blank, usual, none = (
        model.decision_function([[52_000, debt]]) for debt in (np.nan, np.median(X[:500, 1]), 0)
    )
    assert blank == usual != none


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("debt", np.nan, LOST),
        ("debt", -999, LOST),
        ("debt", 0, LOST),
        ("region", "", LOST),
        ("debt", "high", RETYPED),
        ("region", pd.factorize(NEW["region"])[0], RETYPED),
        ("region", NEW["region"].str[0], RETYPED),
        ("opened", "soon", RETYPED),
        ("debt", NEW["debt"] / 100, OTHER_UNIT),
        ("debt", NEW["debt"] * 2.2, OTHER_UNIT),
        ("debt", -NEW["debt"], OTHER_UNIT),
        ("income", NEW["income"] * 100, OTHER_UNIT),
        ("savings", NEW["savings"] / 12, OTHER_UNIT),
        ("income", np.where(NEW.index % 2, "$", "€") + NEW["income"].astype(str), OTHER_UNIT),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_column_that_changed_is_a_fault_that_stops_decisions_unless_it_is_allowed(
    encoder, name, cells, kind
):
    new = read(encoder, NEW.assign(**{name: cells}))
    assert [(fault.column, fault.kind) for fault in new.faults] == [(name, kind)]
    with pytest.raises(FairexpError, match=rf"allow=\[{name}\]"):
        new.checked()
    assert np.isfinite(encoder.transform(new.checked(name).table).sum())


def test_an_absent_column_is_lost(encoder, predictor):
    assert [fault.kind for fault in read(encoder, NEW.drop(columns="debt")).faults] == [LOST]
    with pytest.raises(FairexpError, match="no column 'debt'"):
        predictor.decide(NEW.drop(columns="debt"))


def test_unusual_applicants_and_later_times_are_no_fault(encoder):
    batches = [
        NEW.head(1).assign(income=5e6),
        NEW.nlargest(25, "income"),
        NEW.assign(income=NEW["income"] - 20_000, region="east"),
        NEW.assign(month=NEW["month"] + 12, n=NEW["n"] + 24, opened=NEW["opened"] + pd.Timedelta(days=4000)),
        NEW.iloc[[0] * 50].assign(income=np.linspace(2e4, 8e4, 50), debt=0),
        *(NEW.sample(20, random_state=seed) for seed in range(10)),
    ]
    assert [fault for batch in batches for fault in read(encoder, batch).faults] == []
    assert read(encoder, batches[0]).notes.tolist() == ["income: far outside the training range"]


def test_an_encoding_of_the_last_release_opens_and_encodes_as_it_did():
    number = {"name": "debt", "low": 45, "span": 10, "median": 44, "has_empty": False, "empty_share": 0}
    number |= {"floor": 5, "ceiling": 85, "least": 3, "most": 90, "log": [], "codes": [], "words": []}
    encoder = TableEncoder.from_json(
        json.loads(json.dumps([number, {"name": "region", "levels": ["a", "b"]}]))
    )
    rows = pd.DataFrame({"debt": [55, np.nan, -999], "region": ["b", None, "c"]})
    assert encoder.transform(
        read_new_rows(encoder.columns, earlier_schema(encoder.columns, {}, [], []), rows).table
    ).tolist() == [
        [1, 0, 1],
        [-0.1, 0, 0],
        [-4, 0, 0],
    ]
