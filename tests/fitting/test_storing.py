"""Saving loses nothing of the user's, and a stored model decides as it did or is refused."""

import json

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fairexp import Predictor
from fairexp.errors import FairexpError
from fairexp.runs.folder import RunFolder
from tests.tables.cases import applicants, fitted, trained

TABLE = applicants(600).assign(home=np.resize(["own", "rent", "let"], 600))


def test_saving_again_replaces_only_what_was_saved(tmp_path):
    fitted(TABLE, "trees").predictor_.save(tmp_path)
    own = {tmp_path / "sign-off.txt": "approved", tmp_path / "trees" / "remarks.md": "too deep"}
    for path, text in own.items():
        path.write_text(text)
    linear = fitted(TABLE).predictor_
    for _ in range(2):
        linear.save(tmp_path)
    assert {path: path.read_text() for path in own} == own
    assert [path.name for path in (tmp_path / "trees").iterdir()] == ["remarks.md"]
    pd.testing.assert_frame_equal(Predictor.load(tmp_path).decide(TABLE), linear.decide(TABLE))


def test_a_saved_file_that_the_user_has_edited_is_not_replaced(tmp_path):
    predictor = fitted(TABLE).predictor_
    schema = predictor.save(tmp_path) / "schema.yaml"
    schema.write_text(edited := schema.read_text() + "# mine\n")
    with pytest.raises(FileExistsError, match=r"schema\.yaml"):
        predictor.save(tmp_path)
    assert schema.read_text() == edited and not list(tmp_path.glob(".*"))


def test_a_folder_of_links_is_refused_as_one(tmp_path):
    saved = fitted(TABLE, "trees").predictor_.save(tmp_path / "model")
    (saved / "trees" / "0.txt").rename(tmp_path / "0.txt")
    (saved / "trees" / "0.txt").symlink_to(tmp_path / "0.txt")
    with pytest.raises(FairexpError, match=r"0\.txt.*link"):
        Predictor.load(saved)


ENCODING = make_column_transformer((OneHotEncoder(), ["home"]), remainder=StandardScaler())


@pytest.mark.parametrize(
    "estimator",
    [RandomForestClassifier(5, min_samples_leaf=9), make_pipeline(ENCODING, LogisticRegression())],
)
def test_an_estimator_that_no_longer_gives_its_stored_scores_is_refused(estimator, tmp_path):
    predictor = fitted(TABLE, estimator).predictor_
    folder = RunFolder(predictor.save(tmp_path))
    assert Predictor.load(tmp_path).decide(TABLE[:0]).shape == (0, 5)
    record, trial = folder.record(), json.loads((tmp_path / "trial.json").read_text())
    assert not set(trial["rows"]["income"]) & set(TABLE["income"])
    trial["scores"][0][3] += 0.001  # as if the library had scored this row otherwise
    (tmp_path / "trial.json").write_text(json.dumps(trial))
    folder.finish(record)
    with pytest.raises(FairexpError, match=r"scores.*scikit-learn"):
        Predictor.load(tmp_path)


def test_trees_with_linear_leaves_decide_and_say_that_they_give_no_reasons(tmp_path):
    predictor = fitted(
        TABLE, LGBMClassifier(n_estimators=10, linear_tree=True), lam=0.05, select=0.6
    ).predictor_
    for each in (predictor, Predictor.load(predictor.save(tmp_path))):
        assert each.decide(TABLE)["decision"].mean() == pytest.approx(0.6, abs=0.1)
        with pytest.raises(FairexpError, match="linear leaves"):
            each.decide(TABLE, reasons=1)


@pytest.mark.parametrize(
    "keys", [["select=0.6", "tolerance=0.2"], ["tolerance=0.2"], ["tolerance=0.9", "floor=0.3"]]
)
def test_a_runs_folder_names_the_surrogate_that_it_used(fairexp, keys):
    run, _ = trained(fairexp, TABLE, *keys)
    assert run.path.name.partition("-")[0] == run.record().results["surrogate"][0]
    asked = run.path.rename(run.path.with_name(f"logsig_diff-{run.path.name.partition('-')[2]}"))
    data = ["data.path=t.csv", "data.target=y", "data.sensitive=sex", "logger=disabled"]
    written = (asked / "run.json").stat().st_mtime_ns
    fairexp(*data, *keys, f"output_dir={asked.parents[2]}")
    # The run is found under its earlier name, and is not trained again.
    assert list(asked.parents[2].rglob("run.json")) == [asked / "run.json"]
    assert (asked / "run.json").stat().st_mtime_ns == written
