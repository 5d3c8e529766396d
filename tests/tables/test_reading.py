import numpy as np
import pandas as pd
import pytest

from fairexp.errors import FairexpError, FairexpWarning
from fairexp.tables import reading, streams
from fairexp.tables.cells import without_words
from fairexp.tables.headers import Header
from fairexp.tables.names import find_column
from fairexp.tables.sources import read_table
from tests.populations import loans

CLEAN = loans(80)


def shouting(table):
    return table.assign(region=table["region"].where(table.index % 7 > 0, table["region"].str.upper() + " "))


def with_title(path, text):
    path.write_text("Loans, 2026\n\n" + text.replace("\n", "\n\n", 3) + ",,,,,\n")


def workbook(path):
    with pd.ExcelWriter(path) as writer:
        CLEAN.to_excel(writer, index=False, startrow=2)
        writer.sheets["Sheet1"]["A1"] = "Loans"


SAVINGS = {
    "tabs.tsv": lambda path: CLEAN.to_csv(path, index=False, sep="\t"),
    "german.csv": lambda path: CLEAN.to_csv(path, index=False, sep=";", decimal=",", encoding="cp1252"),
    "unicode.txt": lambda path: CLEAN.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "windows.csv": lambda path: CLEAN.to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n"),
    "titled.csv": lambda path: with_title(path, CLEAN.to_csv(index=False)),
    "spaced.csv": lambda path: path.write_text(CLEAN.to_csv(index=False).replace(",", ", ")),
    "markers.csv": lambda path: CLEAN.to_csv(path, index=False, na_rep="N/A"),
    "money.csv": lambda path: CLEAN.assign(income=CLEAN["income"].map("${:,.2f}".format)).to_csv(
        path, index=False
    ),
    "case.csv": lambda path: shouting(CLEAN).to_csv(path, index=False),
    "loans.parquet": lambda path: CLEAN.astype({"sex": "category"}).to_parquet(path),
    "loans.xlsx": workbook,
}


def read(tmp_path, text, **options):
    (tmp_path / "t.csv").write_text(text)
    return read_table(tmp_path / "t.csv", **options)


@pytest.mark.parametrize("name", SAVINGS)
def test_a_table_reads_the_same_however_it_was_saved(name, tmp_path):
    SAVINGS[name](tmp_path / name)
    pd.testing.assert_frame_equal(read_table(tmp_path / name).astype(CLEAN.dtypes), CLEAN)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a;b\n1.234;0,5\n12;1\n", [1234, 12]),
        ("a,b\n1.234,x\n12,y\n", [1.234, 12]),
        ('a,b\n"1,234",0.5\n(12),1\n', [1234, -12]),
        ("a;b\n1 234,5;x\n7;y\n", [1234.5, 7]),
        ("a;b\n50%;x\n12,5;y\n0,4 %;z\n-999;z\n", [0.5, 0.125, 0.004, -999]),
        ("a,b\n50%,x\n0.4,y\n", [0.5, 0.4]),
        ("a\n1\n2\n", [1, 2]),
    ],
)
def test_numbers_follow_the_rest_of_the_file(text, values, tmp_path):
    assert read(tmp_path, text)["a"].tolist() == values


def test_an_ambiguous_number_is_never_guessed(tmp_path):
    with pytest.raises(FairexpError, match="'1,234' in column 'a'"):
        read(tmp_path, "a;b\n1,234;x\n12;y\n")
    assert read(tmp_path, "a;b\n1,234;x\n12;y\n", decimal=",")["a"][0] == 1.234


def test_a_stray_word_among_numbers_is_counted(tmp_path):
    with pytest.warns(FairexpWarning, match="1 cells are words"):
        numbers = without_words(
            read(tmp_path, "a,b\n" + "".join(f"{n},x\n" for n in range(30)) + "ask Bob,x\n")["a"]
        )
    assert numbers.sum() == 435 and np.isnan(numbers.iloc[-1])


def test_the_markers_of_an_empty_cell_can_be_set(tmp_path):
    assert read(tmp_path, "a,b\nNA,1\nEU,2\n")["a"].isna().tolist() == [True, False]
    assert read(tmp_path, "a,b\nNA,1\nEU,2\n", missing=[])["a"].tolist() == ["NA", "EU"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<!DOCTYPE html><html>Quota exceeded</html>", "web page"),
        (b"", "empty"),
        (b"a,b\n", "no rows"),
        (b"a,b\n1,2\n3,4\n5,6,7\n", "5,6,7"),
        (b"a,b\n1,\x00\n" + bytes(range(256)), "t.csv"),
    ],
)
def test_a_broken_file_is_named(content, message, tmp_path):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(FairexpError, match=message):
        read_table(tmp_path / "t.csv")


def test_a_workbook_with_several_sheets_asks_which(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as writer:
        CLEAN.head(3).to_excel(writer, sheet_name="2025", index=False)
        CLEAN.to_excel(writer, sheet_name="2026", index=False)
    with pytest.raises(FairexpError, match="'2025', '2026'"):
        read_table(path)
    assert len(read_table(path, sheet="2026")) == 80


def test_a_file_past_the_limit_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "MAX_FILE_BYTES", 5)
    with pytest.raises(FairexpError, match="limit"):
        read(tmp_path, "a,b\n1,2\n")


def test_columns_are_found_in_any_letter_case_or_listed():
    assert find_column(CLEAN, "Applicant ID") == "applicant_id"
    with pytest.raises(FairexpError, match=r"Did you mean 'sex'.*'income'"):
        find_column(CLEAN, "sexx")


@pytest.mark.parametrize(
    "text", ['a,h,y\n1,5,0\n2,6,"see\n3,7,1\n', 'a,h,y\n0,4,0\n1,"5 ft,0\n2,6,1\n3,"7 ft,1\n']
)
def test_a_stray_quote_never_swallows_rows(text, tmp_path):
    with pytest.raises(FairexpError, match=r"quote.*line 3\b"):
        read(tmp_path, text)


def test_a_quoted_line_break_is_one_cell(tmp_path):
    assert read(tmp_path, 'a,b\n1,"two\nlines"\n2,x\n')["b"].tolist() == ["two\nlines", "x"]


@pytest.mark.parametrize("text", ["a\tb\n926\tx\n1.606\ty\n", 'a,b\n"1,200","1,2"\n950,"2,4"\n'])
def test_thousands_are_not_taken_for_decimals_on_thin_evidence(text, tmp_path):
    with pytest.raises(FairexpError, match="ambiguous"):
        read(tmp_path, text)


@pytest.mark.parametrize("text", ["a,b\n7,1,2\n8,3,4\n", "a,b\n1,2,\n3,4,\n"])
def test_a_header_with_one_name_too_few(text, tmp_path):
    assert read(tmp_path, text)[["a", "b"]].to_numpy().tolist() == [[1, 2], [3, 4]]


def test_a_code_for_missing_is_found_however_the_number_was_saved(tmp_path):
    table = pd.DataFrame({"age": [30.5, -999.0], "b": 1})
    table.to_parquet(tmp_path / "t.parquet")
    table.to_csv(tmp_path / "t.csv", index=False)
    for name in ("t.parquet", "t.csv"):
        assert read_table(tmp_path / name, missing=["-999"])["age"].isna().tolist() == [False, True]


@pytest.mark.parametrize("units", [",EUR,years", ",-,-"])
def test_a_row_of_units_and_trailing_separators_are_no_ones(units, tmp_path):
    rows = "".join(f"x,{n},{2 * n}\n" for n in range(1, 6))
    with pytest.warns(FairexpWarning, match="units"):
        table = read(tmp_path, f"a,b,c\n{units}\n{rows},,\n,,\n")
    assert table["b"].tolist() == [1, 2, 3, 4, 5]
    assert len(read(tmp_path, f"a,b,c\nx,Exempt,Exempt\n{rows}x,Exempt,Exempt\n")) == 7


def test_a_sheet_of_notes_is_passed_over(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx") as writer:
        pd.DataFrame({"Notes": ["Exported on Monday"]}).to_excel(writer, sheet_name="Notes", index=False)
        CLEAN.to_excel(writer, sheet_name="Loans", index=False)
    assert len(read_table(path)) == 80


def test_two_different_columns_with_a_needed_name_are_refused(tmp_path):
    def read_expecting_sex(text):
        (tmp_path / "t.csv").write_text(text)
        return reading.read_raw(tmp_path / "t.csv", header=Header(expected=["sex", "y"])).cells

    with pytest.raises(FairexpError, match=r"different.*'sex'"):
        read_expecting_sex("sex,y,sex\nf,1,m\nm,0,m\n")
    with pytest.warns(FairexpWarning, match="Two columns"):
        assert read_expecting_sex("sex,y,sex\nf,1,f\nm,0,m\n").shape == (2, 3)
