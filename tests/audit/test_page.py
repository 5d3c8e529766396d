"""The page in headless browsers. What it shows is checked against the CSV files, which Python wrote."""

import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from marionette_driver.wait import Wait

from fairexp.cli.audit import run
from tests.audit.examples import loans, obey, only, payload_in, table_config, write_run

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
ATTACK = "</script><img src=x onerror=window.attacked=1>"
FALSE_POSITIVE = "[data-label='0'][data-decision='1']"
GROUPS = ["<b>$x_1$</b>", "=SUM(A1)"]

pytestmark = pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """An audit of a run, which has all three sliders, with hostile names throughout."""
    root = tmp_path_factory.mktemp("page")
    table = loans(1200, groups=GROUPS).rename(columns={"income": "<script>", "home": ATTACK, "sex": "<i>sex"})
    write_run(root / "run", table_config(table, root, sensitive="<i>sex"))
    run([f"run={root / 'run'}", f"output_dir={root}", "costs.false_positive=5"])
    return only(root, "report.html").parent


def sheet(folder, name, remedy, setting):
    table = pd.read_csv(folder / f"{name}.csv").query("remedy == @remedy")
    return table[table["setting"].astype(float) == setting]


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    page.wait_for_function("[...document.querySelectorAll('.chart')].every((each) => each.data)", polling=100)


def number(text):
    return float(re.match(r"[−+]?[\d,.]+", text)[0].replace("−", "-").replace(",", ""))


def shown(explorer, measure):
    return number(explorer.locator(f"[data-measure={measure}] strong").inner_text())


def charted(chart, trace):
    return chart.evaluate("(chart, trace) => chart.data.at(trace).y", trace)


def test_each_slider_and_an_edited_cost_show_pythons_numbers(folder, visit):
    page = visit(folder / "report.html")
    unfold(page)
    assert all(
        text.startswith("Nothing is changed")
        for text in page.locator(".explorer .sentence").all_inner_texts()
    )
    assert page.locator("[name=choice]:checked").count() == 0
    moves = [
        ("repair", 7, 0.7, "ber"),
        ("thresholds", 15, 0.15, "fpr"),
        ("training", 2, 0.2, "selection_rate"),
    ]
    for remedy, position, setting, special in moves:
        explorer = page.locator(f"[data-remedy={remedy}]")
        explorer.locator("input").fill(str(position - 1))
        explorer.locator("input").press("ArrowRight")
        whole, groups = (
            sheet(folder, "remedies", remedy, setting).iloc[0],
            sheet(folder, "remedies_by_group", remedy, setting),
        )
        assert shown(explorer, "cost") == whole["cost"]
        assert charted(explorer.locator("[data-measure=cost] .chart"), -1) == [whole["cost"]]
        assert shown(explorer, "ratio") == pytest.approx(whole["ratio"], abs=0.00501)
        assert shown(explorer, "accuracy") == pytest.approx(100 * whole["accuracy"], abs=0.0501)
        assert shown(explorer, special) == pytest.approx(
            100 * whole.get(f"{special}_gap", whole["ber"]), abs=0.0501
        )
        cells = np.reshape(list(map(number, explorer.locator("tbody td").all_inner_texts())), (2, 6))
        expected = groups[["gain", "lose", "selection_rate", "fpr", "tpr"]].to_numpy() * [1, 1, 100, 100, 100]
        assert np.delete(cells, 2, axis=1) == pytest.approx(expected, abs=0.0501)
        sentence = explorer.locator(".sentence").inner_text()
        said = re.findall(r"(\d+|none|no one)(?: people| person)?(?: in “.*?”)? (?:gain|lose)", sentence)
        totals_then_groups = [*expected[:, :2].sum(axis=0), *expected[:, :2].ravel()]
        assert [int(each) if each.isdigit() else 0 for each in said] == totals_then_groups
        start = sheet(folder, "remedies", "training", 0).iloc[0]
        change = whole["cost"] - start["cost"]
        assert (
            f"{'rises' if change > 0 else 'falls'} by {abs(change):.0f}, to {whole['cost']:.0f}" in sentence
        )

    page.fill(FALSE_POSITIVE, "2,5")
    page.fill("[data-label='1'][data-decision='1']", "-3")
    held = pd.read_csv(folder / "groups.csv")
    positives = (held["n"] * held["prevalence"]).to_numpy()
    costs = []
    for remedy, _, setting, _ in moves:
        fpr, tpr = sheet(folder, "remedies_by_group", remedy, setting)[["fpr", "tpr"]].to_numpy().T
        costs.append(
            (2.5 * fpr * (held["n"] - positives) + (1 - tpr) * positives - 3 * tpr * positives).sum()
        )
        assert shown(page.locator(f"[data-remedy={remedy}]"), "cost") == pytest.approx(costs[-1])
    assert charted(page.locator("[data-chart=compare]"), -1) == pytest.approx(costs)

    page.fill(FALSE_POSITIVE, "")
    assert "This is empty." in page.inner_text(".matrix")
    assert not re.search(r"\d", page.inner_text("[data-remedy=training] [data-measure=cost] strong"))


def test_names_stay_text_and_the_page_gives_no_verdict(folder, visit):
    page = visit(folder / "report.html")
    unfold(page)
    page.fill("#training-0", "3")
    assert "degenerate" in page.inner_text("[data-remedy=training] [data-flag]")
    assert {"<script>", ATTACK} <= set(page.locator("[data-table=proxies] tbody th").all_inner_texts())
    assert [
        text.split("area")[0] for text in page.locator("[data-roc] figcaption").all_text_contents()
    ] == GROUPS
    assert page.locator("[data-remedy=repair] tbody th").all_inner_texts() == GROUPS
    assert page.evaluate("[window.attacked, document.images.length]") == [None, 0]
    assert pd.read_csv(folder / "groups.csv")["group"].tolist() == [GROUPS[0], "'=SUM(A1)"]
    assert not re.search(
        r"\b(un)?fair(ness|ly)?\b|\bpass(ed|es)?\b|recommend|\bnan\b|\de-\d",
        page.inner_text("body"),
        re.IGNORECASE,
    )


def test_a_choice_is_saved_with_its_reasons_and_its_command(folder, visit, tmp_path):
    page, reasons = visit(folder / "report.html"), f"The board met.\n{ATTACK}"
    page.click("#save-record")
    assert "First pick" in page.inner_text("#save-status")
    page.fill("#thresholds-0", "20")
    page.fill("[data-label='1'][data-decision='0']", "2")
    page.check("[value=thresholds-0]")
    page.fill("[name=reasons]", reasons)
    for button, name in (("#save-record", "decision.txt"), ("#save-page", "copy.html")):
        with page.expect_download() as download:
            page.click(button)
        download.value.save_as(tmp_path / name)
    record, command = (tmp_path / "decision.txt").read_text(), page.inner_text("#command")
    assert shlex.split(command.splitlines()[0])[-2:] == ["attribute=<i>sex", "fpr=0.2"]
    for part in (
        reasons,
        command,
        "false negative: 2",
        page.inner_text("[data-remedy=thresholds] .sentence"),
    ):
        assert part in record
    copy = visit(tmp_path / "copy.html")
    assert copy.input_value("[name=reasons]") == reasons
    assert (
        copy.inner_text("#decision")
        == page.inner_text("#decision").replace(page.inner_text("#save-status"), "").rstrip()
    )


def test_a_cost_that_cannot_be_read_is_named_and_the_wheel_changes_none(folder, visit):
    page = visit(folder / "report.html")
    before = page.inner_text("#audited-cost")
    assert re.search(r"cost [\d,]+", before)
    for typed, fault in {
        "1e200": "The limit is",
        "1,000": "thousands or decimals",
        "5.000": "Write 5000 or 5.0000",
        "12,500": "thousands or decimals",
        "five": "not a number",
    }.items():
        page.fill(FALSE_POSITIVE, typed)
        assert fault in page.inner_text(".matrix")
        assert not re.search(r"cost [\d,]+", page.inner_text("#audited-cost"))
    page.fill(FALSE_POSITIVE, "5")
    assert page.inner_text("#audited-cost") == before
    page.hover(FALSE_POSITIVE)
    top = page.evaluate("scrollY")
    page.mouse.wheel(0, 300)
    page.wait_for_function("top => scrollY > top", arg=top)
    assert page.input_value(FALSE_POSITIVE) == "5"


def test_after_back_or_a_reload_controls_numbers_and_reasons_agree(folder, visit):
    (folder / "elsewhere.html").write_text('<link rel="icon" href="data:,">')
    page = visit(folder / "report.html")
    page.fill(FALSE_POSITIVE, "9")
    page.fill("#repair-0", "4")
    page.fill("[name=reasons]", "We met.")
    expected = page.inner_text("main")
    page.goto((folder / "elsewhere.html").as_uri())
    for come_back in (page.go_back, page.reload):
        come_back()
        assert page.inner_text("main") == expected
        assert (page.input_value(FALSE_POSITIVE), page.input_value("[name=reasons]")) == ("9", "We met.")


def test_a_recorded_choice_stays_when_its_slider_moves(folder, visit):
    page = visit(folder / "report.html")
    page.fill("#repair-0", "4")
    page.check("[value=repair-0]")
    page.fill("#repair-0", "9")
    assert "repair=0.4" in page.inner_text("#command") and "stand-in" in page.inner_text("#consequence")
    assert "still “Repair the data by <i>sex: 40%”" in page.inner_text("[data-remedy=repair]")
    recorded = page.inner_text("#consequence")
    page.fill(FALSE_POSITIVE, "7")
    assert page.inner_text("#consequence") == recorded
    page.click("#moved button")
    assert "repair=0.9" in page.inner_text("#command")


def test_the_repeat_command_carries_edited_costs_and_gives_the_pages_numbers(
    folder, visit, fairexp, tmp_path
):
    page = visit(folder / "report.html")
    page.fill(FALSE_POSITIVE, "2,5")
    obey(fairexp, f"{page.text_content('#repeat')} remedies=false output_dir={tmp_path}")
    assert payload_in(tmp_path)["costs"][0][1] == 2.5
    assert visit(only(tmp_path, "report.html")).inner_text("#audited-cost") == page.inner_text(
        "#audited-cost"
    )


def test_eight_groups_can_be_read_one_by_one_on_a_phone_and_on_paper(visit, tmp_path):
    names = [f"A group with a name as long as a census gives it, number {number}" for number in range(8)]
    table = loans(1200, groups=names)
    table["repaid"] = np.random.default_rng(0).random(1200) < 0.3 + 0.4 * table["model"]
    roles = ["data.target=repaid", "data.sensitive=sex", "score=model"]
    run(
        ["data=table", f"data.path={table_config(table, tmp_path)['path']}", *roles, f"output_dir={tmp_path}"]
    )
    page = visit(only(tmp_path, "report.html"), width=390)
    unfold(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("[data-picture] figcaption").all_inner_texts() == names
    assert page.locator("[data-roc]").count() == 8
    shapes = "paths => paths.map(path => path.getAttribute('d'))"
    before, after = (
        page.locator(f"[data-moment={each}] path").evaluate_all(shapes) for each in ("before", "after")
    )
    assert before == after and all(before)
    misfits = """[...document.querySelectorAll('.chart, .scroll')].filter((each) =>
        each.checkVisibility() && each.scrollWidth > each.clientWidth + 1).length"""
    assert page.evaluate(misfits) == 0
    cell = page.locator("[data-table=groups] td").first
    assert cell.evaluate("cell => getComputedStyle(cell, '::before').content") == '"People"'

    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    assert page.inner_text("main").startswith("Decision") and "Move the slider" not in page.inner_text("main")
    assert page.evaluate(misfits) == 0


@pytest.mark.skipif(FIREFOX is None, reason="no Firefox on PATH")
def test_firefox_in_german_shows_what_chromium_does(folder, visit, tmp_path):
    chromium = visit(folder / "report.html")
    chromium.fill(FALSE_POSITIVE, "2,5")
    chromium.fill("#repair-0", "1")
    preferences = {"intl.locale.requested": "de", "intl.accept_languages": "de-DE"}
    preferences |= {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path)}
    # Playwright drives only its own build of Firefox. Port 0 takes any that is free.
    firefox = Marionette(
        bin=FIREFOX, headless=True, port=0, prefs=preferences, workspace=tmp_path, gecko_log="-"
    )
    try:
        firefox.start_session()
        firefox.navigate((folder / "report.html").as_uri())
        assert firefox.execute_script("return navigator.language") == "de-DE"

        def element(selector):
            return firefox.find_element("css selector", selector)

        element(FALSE_POSITIVE).send_keys(Keys.END, Keys.BACK_SPACE, "2,5")
        element("#repair-0").send_keys(Keys.ARROW_RIGHT)
        firefox.navigate("about:blank")
        for come_back in (firefox.go_back, firefox.refresh):
            come_back()
            assert element(FALSE_POSITIVE).get_property("value") == "2,5"
            for selector in ("#audited-cost", "[data-remedy=repair] .sentence"):
                assert element(selector).text == chromium.inner_text(selector)

        firefox.navigate((folder / "summary.html").as_uri())
        element(".blank").send_keys("Loans", Keys.ENTER, "and cards")
        firefox.execute_script("document.querySelector('#save').click()")
        firefox.navigate(
            Wait(firefox).until(lambda _: next(tmp_path.glob("summary-filled-in.html"), None)).as_uri()
        )
        assert element(".blank").text == "Loans\nand cards"
    finally:
        firefox.cleanup()
