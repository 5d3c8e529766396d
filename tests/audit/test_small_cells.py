"""No outcome of under five people can be read from the pages, or found by subtraction among their tables."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import null_space

from fairexp import AuditReport
from tests.audit.examples import decisions, loans, only, payload_in, random_table, text_of

pytestmark = pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")

OPTIONS = {"favourable": "positive", "person": "none", "remedies": False}


def report_of(table, **options):
    divided = {"control_features": "job", "time": "day", "target": "good"}
    options |= {key: column for key, column in divided.items() if column in table}
    return AuditReport(table, ["race", "sex"], "hired", high_score="wanted", **OPTIONS, **options)


def shown_sums(report, table):
    """For each rate that the pages may show, which people it counts. It is worked out from the rows alone."""
    findings = report._found.findings
    names = {"race": table["race"], "sex": table["sex"].fillna("(unknown)")}
    names["race & sex"] = (table["race"] + " & " + table["sex"]).fillna("(unknown)")
    is_kept = np.ones(len(table), dtype=bool)
    for groups in findings.left_out:
        is_kept &= (names["race"] != groups["race"]) | (names["sex"] != groups["sex"])
    sums = [is_kept] + [is_kept & (table["good"] == label) for label in (0, 1) if "good" in table]
    rows = findings.rows(
        measure=["selection_rate", "tpr", "fpr"], period=None, level=None, kind=["group", "merged"]
    )
    for row in rows.dropna(subset="selected").itertuples():
        own = names[row.attribute]
        is_in = own == row.group if row.kind == "group" else own.map(own[is_kept].value_counts()) < 5
        is_in &= is_kept
        is_in &= row.level == "(all)" or table["job"] == row.level
        is_in &= row.period == "(all)" or table["day"].str.startswith(row.period)
        is_in &= row.measure == "selection_rate" or table["good"] == int(row.measure == "tpr")
        assert (is_in.sum(), table["hired"][is_in].sum()) == (row.n, row.selected)
        sums.append(is_in)
    return np.array(sums, dtype=float)


@pytest.mark.parametrize("seed", range(12))
def test_no_sum_or_difference_of_what_is_shown_gives_the_outcomes_of_a_small_cell(seed):
    table, _ = random_table(seed)
    free = null_space(shown_sums(report_of(table, ratio=0.8), table))
    small = 0
    slices = [[name] for name in ("job", "day", "good") if name in table]
    for columns in [each + more for each in (["race"], ["sex"], ["race", "sex"]) for more in [[], *slices]]:
        for _, cell in table.groupby(columns, dropna=False):
            if len(cell) < 5:
                small += 1
                assert np.abs(free[cell.index].sum(axis=0)).max() > 1e-6, cell
    assert small


@pytest.mark.parametrize("seed", range(6))
def test_the_pages_and_the_verdict_do_not_change_with_the_outcomes_that_they_withhold(seed):
    """Two people in no shown line together, or in all the same ones, trade outcomes. Those left out change theirs."""
    table = random_table(seed)[0].drop(columns=["job", "good"], errors="ignore")
    table = pd.concat([table, table[:2].assign(race=["Y", "Z"], sex="f", hired=[0, 1])], ignore_index=True)
    report = report_of(table, ratio=0.8)
    sums, other = shown_sums(report, table), table.copy()
    is_left_out = ~sums[0].astype(bool)
    other.loc[is_left_out, "hired"] ^= 1
    small = table.index[table.groupby("race")["hired"].transform("size") < 5]
    for one, another in combinations(small, 2):
        if not is_left_out[one] and (sums[:, one] == sums[:, another]).all():
            other.loc[[one, another], "hired"] = other.loc[[another, one], "hired"].to_numpy()
    changed = report_of(other, ratio=0.8)
    assert not changed.impact.equals(report.impact) or other.equals(table)
    assert changed.verdict_details == report.verdict_details and repr(changed) == repr(report)
    assert changed.summary_html() == report.summary_html()
    without_proxies = r'(?s)<section id="(map|drift)">.*?</section>'
    assert re.sub(without_proxies, "", changed.html()) == re.sub(without_proxies, "", report.html())


def test_groups_of_one_and_two_show_their_sizes_alone_and_the_csv_files_are_complete(fairexp, tmp_path):
    decisions({"A": (500, 1000), "B": (450, 1000), "C": (0, 2), "D": (1, 1)}).to_csv("rows.csv", index=False)
    said = fairexp("audit", "data=table", "data.path=rows.csv", "data.sensitive=group", "score=score").output
    page, summary = (text_of(only(tmp_path, name)) for name in ("report.html", "summary.html"))
    assert "C few people withheld 2" in page and "D under 2% of the data 1 withheld" in summary
    # With the three of them, 951 of 2,003 would be 47.5% too, so the count of rows is what tells.
    assert all("3 rows are left out" in text and "100.0%" not in text for text in (page, summary))
    assert "“C”" not in said and "“D”" not in said
    assert pd.read_csv(only(tmp_path, "impact.csv"))["selected"].tolist() == [500, 450, 0, 1]
    assert "CSV files are the analyst's" in only(tmp_path, "README.txt").read_text()


def test_small_groups_that_are_five_together_are_shown_as_one():
    table = decisions({"A": (50, 100), "B": (40, 100), "C": (0, 3), "D": (3, 4)})
    summary = AuditReport(table, "group", "score", **OPTIONS).summary_html()
    row = re.search(r"(?s)\(groups of under 5 people\).*?</tr>", summary)[0]
    assert re.findall(r"<td>([\d.%]+)</td>", row) == ["7", "3", "42.9%"]


def test_many_rows_of_one_person_are_still_a_small_cell():
    table = decisions({"A": (50, 100), "B": (40, 100), "C": (11, 12)}).assign(
        who=lambda t: t.index.where(t.index < 200, 999)
    )
    report = AuditReport(table, "group", "score", favourable="positive", person="who")
    assert "91.7%" not in report.html() + report.summary_html() and report.impact["selected"][2] == 11


def test_the_remedies_and_their_embedded_totals_leave_a_small_group_out(fairexp, tmp_path):
    table = loans(900, groups=("f", "m"))
    table.loc[:1, "sex"] = "tiny"
    table.to_csv("rows.csv", index=False)
    fairexp(
        "audit", "data=table", "data.path=rows.csv", "data.sensitive=sex", "score=model", "data.target=repaid"
    )
    payload = payload_in(tmp_path)
    assert "tiny" not in str(payload) and np.sum(payload["audited"]["changes"]) == 898
    settings = [
        each for remedy in payload["attributes"][0]["remedies"].values() for each in remedy["settings"]
    ]
    assert len(settings) > 100 and {np.sum(each["changes"]) for each in settings} == {898}
