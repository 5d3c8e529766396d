"""The docs' examples, run as they are written."""

import re

import pytest

from tests.manual import ROOT, follow, has_examples

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# test_outside_package.py installs a package for the first two, and test_wandb_service.py a server for the last.
ELSEWHERE = ("extending.md", "tutorial-surrogate.md", "wandb.md")
FOLLOWED = [page for page in PAGES if has_examples(page) and page.name not in ELSEWHERE]


@pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")
@pytest.mark.parametrize("page", FOLLOWED, ids=lambda page: page.name)
def test_examples_run_and_print_what_the_page_quotes(page, fairexp):
    follow(page, fairexp)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
