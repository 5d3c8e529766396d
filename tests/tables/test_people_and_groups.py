"""Who a row is about, and their group."""

import numpy as np
import pandas as pd
import pytest

from fairexp import FairLogisticRegression, group_metrics
from fairexp.errors import ToleranceNotMetError, collected_warnings
from fairexp.tables import bundled
from fairexp.tables.copies import copied_rows
from fairexp.tables.group_names import no_answers_in
from fairexp.tables.schema import Schema
from tests.populations import encoded
from tests.tables.cases import applicants, audit_by_command, audited, decisions, fitted, labelled, trained

pytestmark = pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")

CLEAN, FEW = applicants(), applicants(300)
COPIES = pd.concat([FEW] * 12, ignore_index=True)
PANEL = COPIES.assign(customer=COPIES.index % 300, income=COPIES["income"] + COPIES.index // 300)


@pytest.mark.parametrize("table", [COPIES, PANEL], ids=["copies", "panel"])
def test_repeated_people_are_found_by_every_face(table, fairexp):
    run, _ = trained(fairexp, table)
    people = [set(held.rows % 300) for held in run.held_out().values()]
    assert len(people[0]) == len(people[1]) == 60 and not people[0] & people[1]
    assert labelled(table, person="none")[0].people is None

    with pytest.raises(ToleranceNotMetError):
        fitted(table, tolerance=0.12, confidence=0.95)
    assert fitted(table, person="none", tolerance=0.12, confidence=0.95).verdict_ == "promised"

    widths = [
        audited(each, "sex", score="debt", threshold=45).groups.eval(
            "selection_rate_high - selection_rate_low"
        )
        for each in (table, FEW)
    ]
    np.testing.assert_allclose(*widths, rtol=0.1)


def test_equal_rows_are_copies_only_beyond_chance():
    compas = pd.read_csv(bundled.COMPAS_FILE)
    children = CLEAN.assign(sex="f", income=0, debt=CLEAN.index % 15, y=0)
    natural = [
        compas,
        compas[["age", "age_cat", "decile_score", "score_text", "race"]],
        pd.concat([CLEAN, CLEAN.sample(frac=0.11, random_state=0)]),
        pd.concat([CLEAN, children.assign(sex=CLEAN["sex"])]),
        CLEAN[["sex", "debt", "y"]].round(),
        COPIES.assign(row=COPIES.index),
    ]
    assert [copied_rows(each) for each in natural] == [None] * len(natural)
    oversampled = pd.concat([CLEAN, *[CLEAN[CLEAN["y"] == 1].head(100)] * 5])
    for table in (pd.concat([compas] * 2), CLEAN.sample(frac=1, replace=True, random_state=0), oversampled):
        assert copied_rows(table).max() + 1 == len(table.drop_duplicates())


def test_copies_are_found_in_a_matrix_and_not_in_the_papers():
    def said(X, y, groups):
        with collected_warnings() as warned:
            FairLogisticRegression(lam=0).fit(X, y, groups)
        return " ".join(warned)

    X, y, groups = encoded("compas")[:3]
    thrice = np.arange(3000) % 1000
    assert not said(X, y, groups)
    warning = said(X[thrice], y[thrice], groups[thrice])
    assert "3,000" in warning and "copies" in warning and "person='none'" in warning


def test_an_age_beside_its_band_is_no_id():
    age = np.random.default_rng(0).integers(18, 80, len(CLEAN))
    assert labelled(CLEAN.assign(years=age, sex=age > 40))[0].people is None


def test_a_region_called_na_is_a_group(fairexp):
    table = decisions({"EU": (126, 200), "APAC": (120, 200), "NA": (42, 200)})
    impact = audit_by_command(fairexp, table)
    assert impact["ratio"].min() == audited(table).impact["ratio"].min() == pytest.approx(1 / 3)
    assert "data.missing={group:[NA]}" in labelled(table, target="score", sensitive="group")[1]
    assert "NA" in group_metrics(table["score"], table["score"], table["group"])["group"].tolist()
    regions = CLEAN.assign(sex=CLEAN["sex"].replace({"f": "EU", "m": "NA"}))
    assert trained(fairexp, regions)[0].info.data.groups == ["EU", "NA"]
    assert fitted(regions).by_group_["group"].tolist()[:2] == ["EU", "NA"]


def test_na_is_a_blank_where_that_is_plain_or_is_asked_for_and_otherwise_it_is_said():
    some = CLEAN.index < 100
    sexes = CLEAN.assign(sex=CLEAN["sex"].mask(some, "NA"))
    assert labelled(sexes)[0].groups.names == ("f", "m")
    races = sexes.replace({"f": "Black", "m": "White"})
    assert labelled(races)[0].groups.names == ("Black", "NA", "White")
    assert labelled(races, missing={"sex": ["NA"]})[0].groups.names == ("Black", "White")
    from_r, said = labelled(races.assign(debt=races["debt"].astype(str).mask(some, "NA")))
    assert from_r.groups.names == ("Black", "White")
    assert all(part in said for part in ("'sex'", "'NA'", "100", "missing: []"))


def test_those_who_gave_no_answer_are_named_but_are_in_no_gap():
    silent = [
        "Sex Not Available",
        "Not stated",
        "Prefer not to say",
        "Declined",
        "UNSPECIFIED",
        "Unknown/Invalid",
        "-9",
    ]
    silent.append("Information not provided by applicant in mail, Internet, or telephone application")
    names = [
        "Not Hispanic or Latino",
        "Non-binary",
        "Other",
        "None",
        "No",
        "NA",
        "Not disabled",
        "-1",
        "Joint",
        "Unable to work",
        "Not identified as disabled",
        "Missing limb",
    ]
    assert no_answers_in(pd.Series(silent + names), Schema()) == sorted(silent)
    table = CLEAN.assign(sex=CLEAN["sex"].mask(CLEAN.index < 300, silent[0]))
    roles = labelled(table)[0]
    assert roles.groups.names == ("f", "m") and f"unknown (300), with {silent[0]!r}" in roles.describe()[-1]
    assert fitted(table).gap_ == fitted(table.replace({silent[0]: None})).gap_
    impact = audited(decisions({"Male": (140, 200), "Female": (120, 160), silent[0]: (94, 100)})).impact
    assert impact.set_index("group")["ratio"]["Male"] == pytest.approx(0.7 / 0.75) and len(impact) >= 3
    assert silent[0] in group_metrics(table["y"], table["y"], table["sex"])["group"].tolist()


@pytest.mark.parametrize("name", ["group", "age"])
@pytest.mark.parametrize(("code", "listed"), [(-999, None), (999, None), (-1, None), (0, [0]), (99, [99])])
def test_a_code_for_unknown_joins_no_band(name, code, listed):
    table = decisions({25: (53, 100), 55: (200, 200), code: (60, 60)})
    table["group"] += np.where(table["group"] == code, 0, table.index % 10)
    report = audited(
        table.rename(columns={"group": name}), name, cut=40, schema={"columns": {name: {"codes": listed}}}
    )
    assert report.impact["ratio"].min() == pytest.approx(0.53)
    assert f"60 rows hold {code}" in " ".join(report.cautions)


def test_the_ends_of_a_real_range_stay_in_their_bands(fairexp):
    ages = CLEAN.assign(age=np.where(CLEAN.index < 100, -999, CLEAN.index % 100))
    assert "unknown (100)" in trained(fairexp, ages, "data.sensitive=age", "data.cut=40")[1]
    incomes = CLEAN.assign(income=CLEAN["income"].mask(CLEAN.index < 50, 0).mask(CLEAN.index == 50, 7e6))
    assert labelled(incomes, sensitive="income", cut=50_000)[0].groups.codes.min() == 0
