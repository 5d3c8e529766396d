"""What a reviewer needs of the page and its summary, in a browser."""

import re
from datetime import date

import numpy as np
import pandas as pd
import pytest

from fairexp import AuditReport
from fairexp.cli.main import main
from tests.audit.examples import hires, loans, only

pytestmark = pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")

TODAY = date.today().isoformat()


@pytest.fixture(scope="module")
def hiring(tmp_path_factory):
    root = tmp_path_factory.mktemp("hiring")
    hires().to_csv(root / "hires.csv", index=False)
    roles = ["data.target=hired", "data.sensitive=[race,sex]", "score=model", "favourable=positive"]
    main(
        [
            "audit",
            "data=table",
            f"data.path={root / 'hires.csv'}",
            *roles,
            "alternatives_for=race",
            f"output_dir={root}",
        ]
    )
    return only(root, "report.html").parent


@pytest.fixture(scope="module")
def lending(tmp_path_factory):
    """The audits of a run with a promise: as it is, at another share, and of a batch."""
    root = tmp_path_factory.mktemp("lending")
    loans(5000).drop(columns="model").to_csv(root / "loans.csv", index=False)
    loans(900, seed=1).assign(day="2026-03-17").to_csv(root / "march.csv", index=False)
    roles = [
        f"data.path={root / 'loans.csv'}",
        "data.target=repaid",
        "data.sensitive=sex",
        "favourable=positive",
    ]
    main(["data=table", *roles, "ratio=0.7", "confidence=0.9", "logger=disabled", f"output_dir={root}"])
    audits = {"own": [], "moved": ["select=0.3"], "batch": [f"input={root / 'march.csv'}", "data.time=day"]}
    for name, more in audits.items():
        main(
            [
                "audit",
                f"run={root / 'runs'}",
                "remedies=false",
                "logger=disabled",
                f"output_dir={root / name}",
                *more,
            ]
        )
    return {name: only(root / name, "report.html").parent for name in audits}


def printed_pages(page):
    return max(len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper))) for paper in ("A4", "Letter"))


def test_each_alternative_leads_with_its_worst_loser_among_all_groups_and_intersections(hiring, visit):
    page, moves = visit(hiring / "report.html"), pd.read_csv(hiring / "alternatives_by_group.csv")
    assert set(moves["attribute"]) == {"race", "sex", "race & sex"} and "(unknown)" in set(moves["group"])
    moves = moves.assign(change=moves["after"] - moves["before"]).query("n >= 30").dropna(subset="ratio")
    models = moves.groupby(["model", "asked_ratio", "dropped"], dropna=False, sort=False)
    rows = page.locator("[data-table=alternatives] tr:has([data-loser])").all()
    for row, (_, own) in zip(rows, models, strict=True):
        worst, cells = own.loc[own["change"].idxmin()], row.locator("td").all_inner_texts()
        if worst["change"] < 0:
            assert cells[0].startswith(f"“{worst['group']}”\n{worst['before']:.1%} → {worst['after']:.1%}")
        lowest = own.query("group != reference")["ratio"].min()
        assert float(cells[2].split()[0]) == pytest.approx(lowest, abs=0.00501)
    assert "largest loss under any of those falls on “Asian" in page.inner_text("#alternatives .sentence")
    page.click("text=Every group and intersection, before and after")
    page.locator("#alternatives details details summary").first.click()
    assert page.locator("[data-table=moves]").first.locator("tbody tr").count() == 3 + 3 + 7


def test_remedies_are_compared_at_one_share_and_on_one_base_of_cost(hiring, visit):
    page, table = visit(hiring / "report.html"), hires()
    audited = table["model"] > 0.5
    base, share = (audited != table["hired"]).sum(), f"{audited.mean():.1%}"
    assert f"cost {base:,} in all" in page.inner_text("#audited-cost")
    assert page.inner_text("[data-remedy=repair] .sentence").endswith(f"cost {base:,}.")
    page.fill("#repair-0", "10")
    page.fill("#thresholds-0", "60")
    page.check("[value=alternative]")
    page.select_option("[name=alternative]", "1")
    said = [
        page.inner_text(each)
        for each in ("[data-remedy=repair] .sentence", "[data-remedy=thresholds] .sentence", "#consequence")
    ]
    assert f"{share} then get it, as now" in said[0] and f"against {share} now" in said[1]
    assert "selects more people than now" in page.inner_text("[data-remedy=thresholds] [data-flag]")
    assert "“Asian" in page.inner_text("[data-remedy=repair] [data-loser]")
    for sentence in said:
        verb, change, cost = re.search(r"(rises|falls) by ([\d,]+), to ([\d,]+\d)", sentence).groups()
        assert int(cost.replace(",", "")) - int(change) * (1 if verb == "rises" else -1) == base
    tried = pd.read_csv(hiring / "alternatives.csv")
    assert np.ptp(tried["selected"]) < 0.01 and tried["needs_group"].sum() == 2
    assert (tried["cost"] - tried["cost_change"]).tolist() == pytest.approx([base] * len(tried))


def test_a_ratio_has_one_range_and_unknown_people_are_named(hiring, visit):
    page = visit(hiring / "report.html")
    findings = page.inner_text("#findings")
    for group, shown in re.findall(r"People in “(.*?)” get.*?\(likely (.*?)\)", findings, re.DOTALL):
        row = page.locator(
            "[data-table=impact] tr", has=page.get_by_role("rowheader", name=group, exact=True)
        )
        assert row.locator("td").first.inner_text().endswith(shown)
    assert findings.count("People in") == 3
    assert "likely" not in page.inner_text("[data-remedy=repair] .measures")
    assert f"{hires()['sex'].isna().sum()} people are of unknown group" in page.inner_text("#headline")


@pytest.mark.parametrize(("flipped", "said"), [(3, "within chance"), (60, "widen the gap")])
def test_decisions_widen_a_gap_only_beyond_chance(visit, tmp_path, flipped, said):
    table = loans(600)
    turned = table.index.isin(table.query("sex == 'f' and repaid == 1").index[:flipped])
    table = table.assign(model=table["repaid"] ^ turned)[["sex", "model", "repaid"]]
    report = AuditReport(table, "sex", "model", target="repaid", remedies=False)
    gaps = np.diff(table.groupby("sex").mean(), axis=0)[0]
    assert abs(gaps[0] - gaps[1]) > 0.01
    assert said in visit(report.save(tmp_path / "report.html")).inner_text("#findings")


@pytest.mark.parametrize("width", [1200, 390])
def test_stand_ins_come_early_no_table_is_clipped_and_tabs_keep_the_place(hiring, visit, width):
    page = visit(hiring / "report.html", width)
    box = page.locator("#stand-ins").bounding_box()
    assert "For race: “test”" in page.inner_text("#stand-ins") and box["y"] + box["height"] < 2 * 650
    assert page.evaluate(
        "[...document.querySelectorAll('.scroll')].every((each) => each.scrollWidth <= each.clientWidth + 1)"
    )

    def top(number):
        return page.locator(f"#panel-{number} [data-part=thresholds]").bounding_box()["y"]

    page.evaluate(
        "scrollBy(0, document.querySelector('[data-part=thresholds]').getBoundingClientRect().top + 40)"
    )
    start = page.evaluate("scrollY"), top(0)
    for number in (1, 0):
        tab = page.locator(".tabs span").nth(number).bounding_box()
        page.mouse.click(tab["x"] + 10, tab["y"] + 10)
        assert top(number) == pytest.approx(start[1], abs=2)
    assert page.evaluate("scrollY") == start[0]


def test_a_choice_keeps_its_date_and_its_legal_caution_wherever_it_is_saved(hiring, visit, tmp_path):
    page = visit(hiring / "report.html")
    page.clock.set_fixed_time("2020-02-03T12:00:00")
    page.fill("#thresholds-0", "30")
    page.check("[value=thresholds-0]")
    page.fill("[name=reasons]", "<b>We met.</b> " * 200)
    page.clock.set_fixed_time("2021-05-06T12:00:00")
    page.fill("#thresholds-0", "50")
    for button, name in {"record": "decision.txt", "page": "copy.html", "summary": "summary.html"}.items():
        with page.expect_download() as download:
            page.click(f"#save-{button}")
        download.value.save_as(tmp_path / name)
    copy, summary = visit(tmp_path / "copy.html"), visit(tmp_path / "summary.html")
    texts = (
        (tmp_path / "decision.txt").read_text(),
        copy.text_content("#record"),
        summary.inner_text("#record"),
    )
    for text in texts:
        assert all(
            part in text for part in ("by race: 30%", "2020-02-03", "can be unlawful", "<b>We met.</b>")
        )
    assert summary.inner_text("#record").count("<b>We met.</b>") == 200
    copy.check("[value=keep]")
    assert (
        "replaces: Equalise the false-positive rate by race: 30%, recorded on 2020-02-03"
        in copy.inner_text("#decision")
    )
    assert "unlawful" not in copy.inner_text("#decision")


def test_on_paper_the_page_is_short_and_no_table_is_split_or_clipped(hiring, visit):
    page = visit(hiring / "report.html")
    assert printed_pages(page) <= 7
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    tables = """[...document.querySelectorAll('.scroll')].filter((each) => each.checkVisibility()).map((each) =>
        [each.scrollWidth - each.clientWidth, each.querySelectorAll('tr').length > 13
        || getComputedStyle(each).breakInside == 'avoid'])"""
    assert page.evaluate(tables) == [[0, True]] * 6


def test_a_promise_is_shown_with_its_conditions_and_lapses_at_another_cut_off(lending, visit):
    for name, place in (("report.html", "#promise"), ("summary.html", "#target")):
        said = visit(lending["own"] / name).inner_text(place)
        assert (
            "promised a ratio of 0.7 or more, by sex, with 90% confidence" in said and "same source" in said
        )
        assert "nothing that training showed or promised applies" in visit(
            lending["moved"] / name
        ).inner_text(place)


def test_a_batchs_page_has_its_own_name_and_dates(lending, visit):
    page = visit(lending["batch"] / "report.html")
    assert page.inner_text("h1") == "march.csv" and page.title().endswith("march.csv")
    assert any(
        day in page.inner_text("header") for day in (TODAY, date.today().isoformat())
    ) and "from March 2026" in page.inner_text("header")


def test_the_summary_holds_the_audits_numbers_and_leaves_the_owners_part_empty(hiring, visit):
    page, table = visit(hiring / "summary.html"), hires()
    assert set(page.locator(".blank").all_inner_texts()) == {""}
    own = table[table["race"] == "Black"]
    chosen, is_best = own["model"] > 0.5, own["model"] > table["model"].quantile(2 / 3)
    errors = (own["model"] - own["hired"]).groupby(own["model"] // 0.1).sum().abs().sum() / len(own)
    rates, mistakes, calibration = (
        page.locator(f"[data-table={name}] tbody tr", has_text="Black").first.inner_text()
        for name in ("groups", "mistakes", "calibration")
    )
    assert rates.split()[1:4] == [f"{len(own):,}", f"{chosen.sum():,}", f"{chosen.mean():.1%}"]
    assert f"{chosen[own['hired'] == 1].mean():.1%}" in mistakes
    expected = own["hired"][is_best].mean(), own["hired"].mean(), own["model"].mean(), errors
    assert calibration.split()[-4:] == [f"{each:.1%}" for each in expected]


def test_a_summary_is_filled_in_saved_reopened_and_printed_whole(hiring, visit, tmp_path):
    page, purpose = (
        visit(hiring / "summary.html"),
        "To <i>screen</i> applicants.\nNot for pay. " + "More. " * 600,
    )
    blanks = page.locator(".blank")
    blanks.first.fill(purpose + "The end.")
    blanks.last.fill("2027-01-15")
    page.reload()
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(tmp_path / "filled.html")
    copy = visit(tmp_path / "filled.html")
    first, *_, last = copy.locator(".blank").all_inner_texts()
    assert (first, last) == (purpose + "The end.", "2027-01-15")
    copy.emulate_media(media="print")
    assert copy.locator(".blank").first.evaluate("each => each.scrollHeight <= each.clientHeight + 1")
    assert not copy.locator("#save").is_visible()


def test_the_summary_has_every_group_and_caution_and_fits_a_phone(visit, tmp_path):
    random, long = np.random.default_rng(0), "with a name as long as a census would give it"
    table = loans(1500).assign(
        day=lambda t: [f"2026-{1 + row % 12:02}-20" for row in t.index], job=lambda t: t.index % 3
    )
    table = table.assign(
        **{
            f"{name} {long}": [f"{code} {long}" for code in random.geometric(0.4, 1500).clip(max=9)]
            for name in "abc"
        }
    )
    sensitive = ["sex", *table.columns[-3:]]
    report = AuditReport(
        table, sensitive, "model", target="repaid", time="day", control_features="job", remedies=False
    )
    (tmp_path / "summary.html").write_text(report.summary_html(), encoding="utf-8")
    page = visit(tmp_path / "summary.html", width=360)
    listed = page.locator("[data-table=groups] tbody th").all_inner_texts()
    groups = report.impact.query("group != '(unknown)'")["group"]
    assert all(any(each.startswith(group) for each in listed) for group in groups)
    assert page.locator("ul li").count() > len(report.cautions) > 4
    assert page.evaluate("document.documentElement.scrollWidth") == 360
