import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from fairexp.errors import FairexpError, FairexpWarning
from fairexp.fitting.group_thresholds import SavedThresholds
from fairexp.storage import write_json
from fairexp.tables.new_rows import Reading, read_new_rows
from tests.audit.examples import loans, only


@pytest.fixture
def save(tmp_path):
    def write(**fields):
        usual = {"fpr": 0.2, "columns": ["sex"], "thresholds": {"f": 0.3, "m": 0.7, "x": None}, "common": 0.5}
        write_json(tmp_path / "saved.json", {"format_version": 2} | usual | fields)
        return tmp_path / "saved.json"

    return write


def apply(path, scores, run_id="abc", lam=0.1, score=None, **columns):
    saved = SavedThresholds.read(path)
    saved.check_source(path, run_id, lam, score)
    new = read_new_rows([], saved.table_schema, pd.DataFrame(columns))
    return saved.decide(new, np.array(scores)).tolist()


def test_each_group_has_its_threshold_and_a_tie_is_negative(save):
    path = save(run_id="abc", lam=0.1)
    decisions = apply(path, [0.3, 0.4, 0.7, 0.8, 0.4, 0.6], Sex=["f", "f", "m", "m", "x", "x"])
    assert decisions == [False, True, False, True, False, True]


def test_unknown_groups_get_the_common_threshold_with_a_warning(save):
    with pytest.warns(FairexpWarning, match=r"\b2 rows\b.*unknown"):
        assert apply(save(run_id="abc", lam=0.1), [0.4, 0.6], sex=[None, "Unknown"]) == [False, True]


def test_a_new_group_is_an_error_that_names_it(save):
    with pytest.raises(FairexpError, match="no group 'other'"):
        apply(save(run_id="abc", lam=0.1), [0.4], sex=["other"])


@pytest.mark.parametrize("ages", [[29.0], [29.0, 30.0], [29.0, 30.0, 64.0]])
@pytest.mark.parametrize("version", [{"format_version": 1}, {"cuts": {"age": [30]}}])
def test_a_number_is_cut_where_the_audit_cut_it_however_few_rows_there_are(save, ages, version):
    thresholds = {"f & 30 or over": 0.7, "f & under 30": 0.3}
    path = save(run_id="abc", lam=0.1, columns=["sex", "age"], thresholds=thresholds, **version)
    assert apply(path, [0.5] * len(ages), sex="f", age=ages) == [True, False, False][: len(ages)]


def test_the_audited_tables_own_word_for_empty_still_means_empty(save):
    thresholds = {"30 or over": 0.7, "under 30": 0.3}
    path = save(
        run_id="abc", lam=0.1, columns=["age"], thresholds=thresholds, missing=["-999"], cuts={"age": [30]}
    )
    with pytest.warns(FairexpWarning, match=r"\b1 rows?\b.*unknown"):
        assert apply(path, [0.4, 0.4], age=[-999.0, 20.0]) == [False, True]


@pytest.mark.parametrize(
    ("fitted", "run_id", "lam"),
    [
        ({"run_id": "abc", "lam": 0.1}, "other", 0.1),
        ({"run_id": "abc", "lam": 0.1}, "abc", 0.2),
        ({"run_id": "abc", "lam": 0.0}, None, None),
        ({"score_column": "model"}, "abc", 0.1),
        ({"score_column": "other model"}, None, None),
    ],
)
def test_thresholds_for_another_model_are_refused(save, fitted, run_id, lam):
    with pytest.raises(FairexpError, match="not for these scores"):
        apply(save(**fitted), [0.4], run_id, lam, None if run_id else "model", sex=["f"])


def test_a_file_that_is_something_else_is_refused(tmp_path, save):
    (page := tmp_path / "page.json").write_text("<html>")
    with pytest.raises(FairexpError, match=r"page\.json.*thresholds.*fpr="):
        apply(page, [0.4], sex=["f"])
    with pytest.raises(FairexpError, match="give score="):
        apply(save(score_column="model"), [0.4], None, sex=["f"])


def test_the_model_that_format_1_stored_gives_the_scores_that_it_gave(save):
    income = {"name": "income", "low": 10.0, "span": 2.0, "median": 9.0, "has_empty": True}
    columns = [income, {"name": "home", "levels": ["owns", "rents"]}]
    path = save(format_version=1, model={"columns": columns, "weights": [1, 0.5, 0.25, 0], "intercept": -1})
    rows = pd.DataFrame({"income": [12, 1000, np.nan], "home": ["owns", "rents", "rents"]})
    # That format held a scaled number within 2.5 of 0.
    assert logit(SavedThresholds.read(path).read_and_score(rows, Reading())[1]) == pytest.approx(
        [1 + 0.25 - 1, 2.5 - 1, -0.5 + 0.5 - 1]
    )
    notes = (
        SavedThresholds.read(path)
        .read_and_score(rows.assign(income=12, home=["owns", "boat", "rents"]), Reading())[0]
        .notes
    )
    assert list(notes) == ["", "home: a new or rare category", ""]


def test_a_group_called_na_gets_its_own_threshold_and_another_column_gets_none(fairexp, tmp_path):
    (table := loans(900, groups=("EU", "NA"))[["sex", "model", "repaid"]]).to_csv("loans.csv", index=False)
    fairexp(
        "audit",
        "data=table",
        "data.path=loans.csv",
        "data.target=repaid",
        "data.sensitive=sex",
        "score=model",
        "fpr=0.2",
    )
    command = ["predict", f"thresholds={only(tmp_path, '*.json')}", "input=loans.csv", "output=out.csv"]
    fairexp(*command, "score=model")
    wrongly = pd.read_csv("out.csv")["decision"][table["repaid"] == 0].groupby(table["sex"]).mean()
    assert wrongly.tolist() == pytest.approx([0.2, 0.2], abs=0.01)
    table.rename(columns={"model": "other"}).to_csv("loans.csv", index=False)
    assert "not for these scores" in fairexp(*command, "score=other", status=1).output
