"""Seeded properties: no result depends on a name or on the order of columns, and no decision on another row."""

import numpy as np
import pandas as pd
import pytest

from fairexp import FairClassifier
from fairexp.errors import FairexpError
from fairexp.tables.screening import PERSONAL_NAMES, screen
from tests.tables.cases import applicants, audited, fitted, labelled

pytestmark = pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")

# Names that once changed what was done with a column.
LOADED_NAMES = [
    "id", "subject", "employee_num", "customer", "patient_nbr", "income_last_year", "age", "month", "date", "zip",
    "weight", "total", "person", "year", "key", "code",
]  # fmt: skip
GROUP_NAMES = [
    "Unable to work", "Not identified as disabled", "Declined offer", "Missing limb", "None", "Other", "Total",
    "Unknown origin", "Invalid licence", "No", "Blank", "Not Hispanic",
]  # fmt: skip


def drawn(seed, rows=600):
    random, table = np.random.default_rng(seed), applicants(rows, seed)
    return table.assign(
        staff=random.integers(1, 40, rows),
        course=random.choice([f"course {each}" for each in range(25)], rows),
        years=np.where(random.random(rows) < 0.05, -999, random.integers(0, 100, rows)),
        owns=random.choice(["yes", "no"], rows),
        ticket=random.permutation(rows),
    )


def renamed(table, seed):
    features = table.columns.drop(["sex", "y", "score"], errors="ignore")
    names = dict(zip(features, np.random.default_rng(seed).permutation(LOADED_NAMES).tolist(), strict=False))
    return table.rename(columns=names).sample(frac=1, axis=1, random_state=seed), names


@pytest.mark.parametrize("seed", range(6))
def test_renaming_and_reordering_columns_changes_no_schema_fit_or_check(seed):
    table, new = drawn(seed), drawn(seed + 100, 100)
    other, names = renamed(table, seed)
    first, second = (fitted(each, lam=0.1).predictor_ for each in (table, other))
    assert {
        names.get(name, name): entry for name, entry in first.schema.columns.items()
    } == second.schema.columns
    np.testing.assert_allclose(
        second.decide(new.rename(columns=names))["score"], first.decide(new)["score"], atol=1e-7
    )
    with pytest.raises(FairexpError, match="another unit"):
        second.decide(new.assign(income=100 * new["income"]).rename(columns=names))


@pytest.mark.parametrize("seed", range(4))
def test_renaming_columns_and_groups_changes_no_audit(seed):
    random = np.random.default_rng(seed)
    table = drawn(seed).assign(sex=random.choice([*"abc"], 600))
    table["score"] = 1 * (table["income"] > 50_000)
    groups = dict(zip("abc", random.permutation(GROUP_NAMES).tolist(), strict=False))
    other = renamed(table, seed)[0].assign(sex=table["sex"].map(groups))
    first, second = (audited(each, "sex", target="y").impact.set_index("group") for each in (table, other))
    numbers = first.select_dtypes("number").columns
    np.testing.assert_allclose(second.loc[first.index.map(groups), numbers], first[numbers])


def test_the_schemas_file_is_the_same_whatever_the_order_of_the_columns():
    table = drawn(0)
    assert (
        len(
            {
                str(fitted(table.sample(frac=1, axis=1, random_state=seed)).predictor_.schema)
                for seed in range(3)
            }
        )
        == 1
    )


@pytest.mark.parametrize("name", PERSONAL_NAMES[:4])
def test_a_personal_name_only_ever_asks(name):
    table = drawn(0)
    with pytest.raises(FairexpError, match=rf"allow=\['{name}'\]"):
        fitted(table.rename(columns={"course": name}))
    allowed = fitted(table.rename(columns={"course": name}), lam=0, allow=name).predictor_
    np.testing.assert_allclose(allowed.results["nll"], fitted(table).predictor_.results["nll"])


def as_typed(table, seed):
    """Text, in the spellings that people mix."""
    random = np.random.default_rng(seed)

    def spelt(column, *spellings):
        return [random.choice(spellings)(cell) for cell in table[column]]

    return table.assign(
        income=spelt(
            "income", "{:.0f}".format, "{:,.0f}".format, "${:,.2f}".format, lambda _: "n/a", "{:.1f}".format
        ),
        debt=spelt("debt", str, str, str, lambda _: "ask"),
        owns=spelt("owns", str, str.upper, lambda cell: cell[0].upper(), lambda _: "maybe"),
    ).astype("str")


ODD_ROWS = [
    {"income": "EUR", "debt": "percent", "years": "years"},
    {"course": "Total", "income": "31,000,000", "debt": "27000"},
    {"income": "1e9", "debt": "0", "owns": "boat", "course": "new", "years": "9999"},
    {"income": "52000", "debt": "3,5", "owns": "yes"},
]


@pytest.mark.parametrize("estimator", ["linear", "trees"])
@pytest.mark.parametrize("seed", range(2))
def test_no_other_row_changes_a_decision(estimator, seed):
    predictor, random = fitted(drawn(seed), estimator).predictor_, np.random.default_rng(seed)
    batch = as_typed(drawn(seed + 100, 60), seed)
    whole = predictor.decide(batch)

    def assert_same(decided):
        np.testing.assert_allclose(
            decided["score"].astype(float), whole.loc[decided.index, "score"], rtol=1e-12
        )
        assert decided["note"].tolist() == whole.loc[decided.index, "note"].tolist()

    for rows in np.split(random.permutation(60), [1, 2, 3, 8, 30]):
        assert_same(predictor.decide(batch.iloc[rows], max_blank=1))
    for row in ODD_ROWS[:-1]:
        assert_same(predictor.decide(pd.concat([pd.DataFrame([row], [-1]), batch])).drop(-1))
    with pytest.raises(FairexpError, match=r"ambiguous.*decimal"):
        predictor.decide(pd.concat([pd.DataFrame(ODD_ROWS[-1:], [-1]), batch]))


def test_a_row_is_no_applicant_by_itself_and_keeps_its_line(fairexp):
    table = drawn(0)
    saved = fitted(table).predictor_.save("saved")
    people = table.head(3).astype(object).assign(course=["course 1", "Total", "course 2"])
    people.loc[0, ["income", "debt"]] = "not given"
    remark = {"course": "Source: the March export"}
    batch = pd.concat(
        [
            pd.DataFrame(ODD_ROWS[:1]),
            people,
            pd.DataFrame([{}, ODD_ROWS[1], remark, {"income": "-", "debt": "-"}]),
        ]
    )
    batch.to_csv("new.csv", index=False)
    fairexp("predict", f"run={saved}", "input=new.csv", "output=out.csv", "keep=income", "reasons=1")
    lines = pd.read_csv("out.csv", dtype="str")
    assert lines["income"].fillna("").tolist()[::4] == ["EUR", "31,000,000"]
    assert lines["decision"].isna().tolist() == [True, False, False, False, True, True, True]
    assert set(lines["decision"].dropna()) <= {"0", "1"}
    assert lines["note"].str.startswith("no applicant").tolist() == lines["decision"].isna().tolist()


def test_scikit_learns_predict_gives_every_row_a_label():
    table = drawn(0)
    X = table[["income", "debt", "owns"]]
    model = FairClassifier(lam=0).fit(X, table["y"], table["sex"])
    assert (
        len(model.predict(pd.DataFrame({"income": ["EUR", 5e4], "debt": ["%", 40], "owns": [None, "yes"]})))
        == 2
    )


def test_a_sparse_id_is_found_from_its_values_and_an_amount_of_that_size_is_not():
    random, table = np.random.default_rng(0), applicants(5000)
    visits = 6 * np.sort(random.choice(400_000, len(table), replace=False)) + 2 * (table.index > 4500)
    roles = labelled(table.assign(visit=visits, price=6 * random.integers(400_000, size=len(table))))[0]
    assert list(screen(roles)) == ["visit"]
