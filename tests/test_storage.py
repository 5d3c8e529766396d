import pandas as pd
import pytest

from fairexp.storage import atomic, write_csv


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(OSError, match="disk"), atomic(path) as scratch:
        scratch.write_text("half of the n")
        raise OSError("disk full")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("kept.txt", "old")]


def test_text_that_a_spreadsheet_would_run_stays_text(tmp_path):
    write_csv(tmp_path / "t.csv", pd.DataFrame({"=SUM(A1)": ["=SUM(A1)", "@x", "ok"], "n": [-1.5, 2, 3]}))
    assert (tmp_path / "t.csv").read_text().split() == ["'=SUM(A1),n", "'=SUM(A1),-1.5", "'@x,2.0", "ok,3.0"]
