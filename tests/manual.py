"""Follow a page of the docs as its reader would. A `text` block quotes what the block before it printed."""

import re
import shlex
import shutil
from contextlib import redirect_stdout
from glob import glob
from io import StringIO
from pathlib import Path

ROOT = Path(__file__).parents[1]
# These need data that we may not ship, a cluster or an account, or are slow and have tests of their own.
NOT_QUICK = re.compile(
    r"scale=laptop(?! --cfg)|launcher=|data=(images|texts)|compute\.|team|figures|audit data=adult"
)


def blocks(page):
    """Each block's kind, which may be followed by the title of a file, and its text."""
    return re.findall(r"^ *```([^\n]*)\n(.*?)^ *```", page.read_text(encoding="utf-8"), re.S | re.M)


def quick_commands(block):
    lines = [line.strip() for line in block.replace("\\\n", " ").splitlines()]
    return [line for line in lines if line.startswith("fairexp") and not NOT_QUICK.search(line)]


def has_examples(page):
    return any(kind == "python" or (kind == "sh" and quick_commands(text)) for kind, text in blocks(page))


def follow(page, fairexp):
    """Returns what the last example printed."""
    shutil.copytree(ROOT / "examples", "examples")
    names, printed = {}, ""
    for kind, text in blocks(page):
        if kind == "sh":
            commands = [shlex.split(command, comments=True)[1:] for command in quick_commands(text)]
            printed = "".join(fairexp(*map(expanded, command)).output for command in commands)
            assert printed or not commands
        elif kind == "python":
            with redirect_stdout(StringIO()) as output:
                exec(text, names)
                for test in re.findall(r"^def (test_\w+)", text, re.M):
                    names[test]()
            printed = output.getvalue()
        elif title := re.search(r'title="(.*)"', kind):
            Path(title[1]).write_text(text, encoding="utf-8")
        elif kind == "text":
            for passage in text.split("\n...\n"):
                assert words(passage) in words(printed), printed
    return printed


def words(text):
    return " ".join(text.replace("─", "").split())


def expanded(word):
    """The shell's $(ls PATTERN)."""
    return re.sub(r"\$\(ls (\S+)\)", lambda found: "\n".join(glob(found[1])), word)  # noqa: PTH207
