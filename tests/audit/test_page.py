"""The page in headless Chromium. What it shows is checked against the CSV files, which Python wrote."""

import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest

from fairexp.cli.audit import run
from tests.audit.examples import loans, only, table_config, write_run

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
ATTACK = "</script><img src=x onerror=window.attacked=1>"
GROUPS = ["<b>$x_1$</b>", "=SUM(A1)"]

pytestmark = [
    pytest.mark.skipif(
        CHROMIUM is None, reason="no chromium on PATH, so the audit's page is not tested in a browser"
    ),
    pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """An audit of a run, which has all three sliders, with hostile names throughout."""
    root = tmp_path_factory.mktemp("page")
    table = loans(1200, groups=GROUPS).rename(columns={"income": "<script>", "home": ATTACK, "sex": "<i>sex"})
    write_run(root / "run", table_config(table, root, sensitive="<i>sex"))
    run([f"run={root / 'run'}", f"output_dir={root}", "costs.false_positive=5"])
    return only(root, "report.html").parent


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Open a page. Any console message, script error or request for something else fails the test."""
    context, faults = browser.new_context(), []

    def open_page(path, width=1200):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert faults == []


def sheet(folder, name, remedy, setting):
    table = pd.read_csv(folder / f"{name}.csv").query("remedy == @remedy")
    return table[table["setting"].astype(float) == setting]


def number(text):
    return float(re.match(r"[−+]?[\d,.]+", text)[0].replace("−", "-").replace(",", ""))


def shown(explorer, measure):
    return number(explorer.locator(f"[data-measure={measure}] strong").inner_text())


def charted(chart, trace):
    return chart.evaluate("(chart, trace) => chart.data.at(trace).y", trace)


def test_each_slider_and_an_edited_cost_show_pythons_numbers(folder, visit):
    page = visit(folder / "report.html")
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
        cells = np.reshape(list(map(number, explorer.locator("tbody td").all_inner_texts())), (2, 5))
        expected = groups[["gain", "lose", "selection_rate", "fpr", "tpr"]].to_numpy() * [1, 1, 100, 100, 100]
        assert cells == pytest.approx(expected, abs=0.0501)
        sentence = explorer.locator(".sentence").inner_text()
        said = re.findall(r"(\d+|none|no one)(?: people| person)?(?: in “.*?”)? (?:gain|lose)", sentence)
        assert [int(each) if each.isdigit() else 0 for each in said] == expected[:, :2].ravel().tolist()
        start = sheet(folder, "remedies", "training" if remedy == "thresholds" else remedy, 0).iloc[0]
        change = whole["cost"] - start["cost"]
        assert (
            f"{'rises' if change > 0 else 'falls'} by {abs(change):.0f}, to {whole['cost']:.0f}" in sentence
        )

    page.fill("[data-label='0'][data-decision='1']", "2.5")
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

    page.fill("[data-label='0'][data-decision='1']", "")
    assert "holds no number" in page.inner_text("#audited-cost")
    assert shown(page.locator("[data-remedy=training]"), "cost") == pytest.approx(costs[-1])


def test_names_stay_text_and_the_page_gives_no_verdict(folder, visit):
    page = visit(folder / "report.html")
    page.fill("#training-0", "3")
    assert "degenerate" in page.inner_text("[data-remedy=training] [data-flag]")
    assert {"<script>", ATTACK} <= set(page.locator("[data-table=proxies] tbody th").all_inner_texts())
    assert "<script>" in page.locator("[data-chart=map] .ytick text").all_text_contents()
    assert page.locator("[data-chart=roc] .legendtext").all_text_contents() == GROUPS
    assert page.locator("[data-remedy=repair] tbody th").all_inner_texts() == GROUPS
    assert page.evaluate("[window.attacked, document.images.length]") == [None, 0]
    assert pd.read_csv(folder / "groups.csv")["group"].tolist() == [GROUPS[0], "'=SUM(A1)"]
    assert not re.search(
        r"\b(un)?fair(ness|ly)?\b|\bpass(ed|es)?\b|recommend|\bnan\b", page.inner_text("body"), re.IGNORECASE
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


def test_it_fits_a_phone_and_prints_every_attribute(visit, tmp_path):
    data = table_config(loans(300), tmp_path)
    run(
        [
            "data=table",
            f"data.path={data['path']}",
            "data.target=repaid",
            "data.sensitive=[sex,home]",
            "score=model",
            f"output_dir={tmp_path}",
        ]
    )
    page = visit(only(tmp_path, "report.html"), width=360)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.press("[name=panel]:checked", "ArrowRight")
    assert (page.is_visible("#panel-0"), page.is_visible("#panel-1")) == (False, True)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    misfits = """[...document.querySelectorAll('.chart')].filter(({ layout, clientWidth, clientHeight }) =>
        !clientWidth || layout.width > clientWidth + 1 || layout.height > clientHeight + 1)"""
    assert page.evaluate(f"{misfits}.length") == 0
