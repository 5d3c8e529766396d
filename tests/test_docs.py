"""The docs' examples, run as they are written."""

import re
import shlex
import shutil
from glob import glob
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These need data that we may not ship, a cluster or an account, or are slow and have tests of their own.
NOT_QUICK = re.compile(
    r"scale=laptop(?! --cfg)|launcher=|data=(images|texts)|compute\.|team|figures|audit data=adult"
)


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(encoding="utf-8"), re.S | re.M)


def quick_commands(page):
    lines = [line.strip() for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines()]
    return [line for line in lines if line.startswith("fairexp") and not NOT_QUICK.search(line)]


def expanded(word):
    """The shell's $(ls PATTERN)."""
    return re.sub(r"\$\(ls (\S+)\)", lambda found: "\n".join(glob(found[1])), word)  # noqa: PTH207


@pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if quick_commands(page)], ids=lambda page: page.name)
def test_quick_commands_succeed(page, fairexp):
    shutil.copytree(ROOT / "examples", "examples")
    for command in quick_commands(page):
        assert fairexp(*map(expanded, shlex.split(command, comments=True)[1:])).output, command


@pytest.mark.parametrize("name", ["README.md", "docs/library.md"])
def test_python_examples_run(name, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec("\n".join(blocks(ROOT / name, "python")), {})
    assert "accuracy" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
