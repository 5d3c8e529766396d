"""A schema is inferred once, can be overruled line by line, and then leaves nothing to infer."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from fairexp import FairClassifier, Predictor, group_metrics
from fairexp.errors import FairexpError
from fairexp.tables.schema import Schema
from tests.tables.cases import applicants, audited, decisions, fitted, labelled, trained

pytestmark = pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")


def untidy(rows=900):
    """One column for each kind of inference. Each person has three rows."""
    random, people = np.random.default_rng(0), np.arange(rows) // 3
    table = applicants(rows).assign(
        sex=random.choice(["f", "m", "Not stated"], rows, p=[0.45, 0.45, 0.1])[people]
    )
    return table.assign(
        customer=[f"C{each:05}" for each in people],
        debt=table["debt"].astype(str) + "%",
        age=np.where(random.random(rows) < 0.05, -999, random.integers(18, 80, rows)),
        opened=pd.Timestamp("2020-01-13") + pd.to_timedelta(random.integers(0, 900, rows), "D"),
        title=table["sex"].map({"f": "Ms", "m": "Mr"}),
        region=random.choice(["north", "south", "No"], rows),
    )


UNTIDY = untidy()
ROLES = ["data.path=t.csv", "data.target=y", "data.sensitive=sex"]


def test_the_command_shows_each_column_with_its_reason_and_keeps_an_edited_file(fairexp):
    UNTIDY.to_csv("t.csv", index=False)
    shown = fairexp("schema", *ROLES).output
    assert "it is a repeated id" in shown and "codes: -999" in shown and "unit: %" in shown
    columns = yaml.safe_load(Path("schema.yaml").read_text())["columns"]
    assert {name: entry["role"] for name, entry in columns.items()} == {
        **dict.fromkeys(["age", "debt", "income", "region"], "feature"),
        **dict.fromkeys(["opened", "title"], "ignored"),
        **{"customer": "person", "sex": "group", "y": "label"},
    }
    assert all(set(entry["reasons"]) >= {"type"} for entry in columns.values())
    assert not any(
        own in Path("schema.yaml").read_text() for own in ("C000", "2020", f"{UNTIDY['income'].max():.0f}")
    )

    Path("schema.yaml").write_text(edited := Path("schema.yaml").read_text() + "# checked in March\n")
    assert "is kept" in fairexp("schema", *ROLES, status=1).output
    assert Path("schema.yaml").read_text() == edited
    fairexp("data.path=t.csv", "data.schema=schema.yaml", "lam=0", "logger=disabled")
    assert "customer" in fairexp("schema", "run=outputs/runs", "output=null").output


@pytest.mark.parametrize("keys", [[], ["data.dates=opened", "data.drop=customer"]], ids=["plain", "dates"])
def test_training_from_a_runs_own_schema_gives_the_same_model_and_infers_nothing(fairexp, keys):
    first, _ = trained(fairexp, UNTIDY, "lam=0.1", *keys)
    given = ["data.path=t.csv", f"data.schema={first.path / 'schema.yaml'}"]
    fairexp(*given, "lam=0.1", "logger=disabled", "output_dir=again")
    before, again = Predictor.load(first.path), Predictor.load("again")
    pd.testing.assert_frame_equal(again.decide("t.csv"), before.decide("t.csv"))
    assert again.schema.to_dict() == before.schema.to_dict(reasons=False) != before.schema.to_dict()


def test_an_estimator_and_an_audit_take_their_own_schemas_too():
    table = UNTIDY.assign(score=np.linspace(0, 1, len(UNTIDY)))
    first = fitted(UNTIDY).predictor_
    again = fitted(UNTIDY, lam=0, schema=first.schema.to_dict(reasons=False)).predictor_
    pd.testing.assert_frame_equal(again.decide(UNTIDY), first.decide(UNTIDY))
    assert again.schema.to_dict() == first.schema.to_dict(reasons=False)
    report = audited(table, "sex", target="y")
    repeated = audited(table, None, score=None, schema=report.schema)
    pd.testing.assert_frame_equal(repeated.impact, report.impact)


def test_a_run_is_named_by_what_its_schema_says(fairexp):
    def run_with(text):
        Path("s.yaml").write_text(text)
        return trained(fairexp, applicants(), "data.schema=s.yaml")[0].info.id

    plain = run_with("columns: {debt: {type: number}}")
    assert run_with("# a remark\ncolumns:\n  debt:\n    type: number\n") == plain
    assert run_with("columns: {debt: {role: ignored}}") != plain


def schema_of(**columns):
    return {"columns": columns}


def test_each_inference_can_be_overruled_either_way():
    def read(**columns):
        return labelled(UNTIDY, schema=schema_of(**columns))[0]

    assert read().people is not None and read(customer={"role": "feature"}).people is None
    assert labelled(UNTIDY, schema={"copies_are_one_person": False})[0].people is None
    assert read().groups.names == ("f", "m") and "Not stated" in read(sex={"no_answer": []}).groups.names
    assert read(sex={"no_answer": ["f"]}).groups.names == ("Not stated", "m")
    assert read().features["debt"].max() < 1 < read(debt={"unit": "none"}).features["debt"].max()
    assert read(age={"type": "category"}).features["age"].dtype == "str"
    assert (
        read(region={"missing": ["No"]}).features["region"].isna().tolist()
        == (UNTIDY["region"] == "No").tolist()
    )

    def encoded(**columns):
        return fitted(UNTIDY, lam=0, schema=schema_of(**columns)).predictor_.decider.encoder.feature_names

    assert "age_-999" in encoded() and "age_-999" not in encoded(age={"codes": []})
    assert "age_40" in encoded(age={"codes": [40]})
    assert "title_Mr" not in encoded() and "title_Mr" in encoded(title={"role": "feature"})
    assert "income" not in encoded(income={"role": "ignored"})


def test_the_functions_for_metrics_take_a_schema():
    table = decisions({"a": (30, 60), "b": (20, 60), "Refused": (10, 60)})
    model = FairClassifier(lam=0, min_group_rows=30, schema={"no_answer": []})
    model.fit(pd.DataFrame({"x": np.arange(180) % 7}), table["score"], table["group"])
    assert "Refused" in model.predictor_.info.data.groups
    weights = np.r_[np.arange(179) % 5 + 1, 9999]
    with pytest.raises(FairexpError, match="holds 9999"):
        group_metrics(table["score"], table["score"], table["group"], weights)
    found = group_metrics(
        table["score"], table["score"], table["group"], weights, schema=schema_of(sample_weight={"codes": []})
    )
    is_refused = table["group"] == "Refused"
    expected = np.average(table["score"][is_refused], weights=weights[is_refused])
    assert found.set_index("group")["selection_rate"]["Refused"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("colums: {}", r"s\.yaml.*'colums'.*Did you mean 'columns'"),
        ("columns: {debt: {cods: [9]}}", r"s\.yaml, column 'debt'.*Did you mean 'codes'"),
        ("columns: {debt: {role: features}}", r"s\.yaml, column 'debt': role should be 'feature'"),
        ("columns: [debt]", r"s\.yaml: columns should hold keys"),
        ("columns: {debt: {", r"s\.yaml is not valid YAML"),
    ],
)
def test_a_slip_in_a_schema_names_the_file_and_the_nearest_key(tmp_path, text, message):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(FairexpError, match=message):
        Schema.of(tmp_path / "s.yaml")


def test_a_misspelt_column_in_a_schema_is_never_passed_over():
    with pytest.raises(FairexpError, match="Did you mean 'income'"):
        labelled(UNTIDY, schema=schema_of(incme={"role": "ignored"}))


def test_words_that_yaml_would_change_come_back_from_the_file(tmp_path):
    words = ["No", "007", "1e3", "~x", "a: b", "null", "Île"]
    schema = Schema.of({"missing": words, "columns": {word: {"no_answer": words} for word in words}})
    assert Schema.of(schema.save(tmp_path / "s.yaml")) == schema
