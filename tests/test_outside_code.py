import importlib
import sys

import pytest

from fairexp.configuration.outside_code import code_digest, is_installed
from fairexp.errors import FairexpError

FILES = {
    "lab/__init__.py": "",
    "lab/losses.py": "import numpy\nfrom .parts import shapes\n\ndef soft():\n    import beside\n",
    "lab/parts/shapes.py": "from ..constants import HEAT\n",
    "lab/constants.py": "HEAT = 1\n",
    "lab/plots.py": "",
    "beside.py": "",
}


@pytest.fixture
def lab(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    importlib.invalidate_caches()
    return tmp_path


@pytest.mark.parametrize("name", FILES)
def test_an_edit_counts_if_the_target_would_run_it_and_a_comment_never_does(lab, name):
    before = {"lab.losses.soft": code_digest("lab.losses.soft")}
    (lab / name).write_text(FILES[name] + "\n# A remark.\n")
    assert is_installed(before)
    (lab / name).write_text(FILES[name] + "EDITED = True\n")
    assert is_installed(before) == (name == "lab/plots.py")
    assert "lab" not in sys.modules


def test_code_that_is_missing_or_broken_is_named(lab):
    with pytest.raises(FairexpError, match="there is no package 'lob'"):
        code_digest("lob.losses.soft")
    (lab / "lab/constants.py").write_text("HEAT = = 1\n")
    with pytest.raises(FairexpError, match=r"constants\.py, line 1"):
        code_digest("lab.losses.soft")
