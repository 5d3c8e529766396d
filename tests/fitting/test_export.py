"""An exported file against the predictor, on rows that its own check never saw."""

import json
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from onnx.reference import ReferenceEvaluator
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from fairexp import FairClassifier
from fairexp.errors import FairexpError
from fairexp.fitting.calibration import Calibration
from fairexp.fitting.decider import Decider
from fairexp.fitting.export import export
from fairexp.fitting.offset import Offset
from fairexp.learners.boosted import BoostedModel, Trees
from fairexp.learners.linear.model import LinearModel
from fairexp.learners.weighted import WeightedModel
from fairexp.tables.encoding import TableEncoder, dense
from tests.populations import population
from tests.tables.cases import encoder_of

RUNS = Path(__file__).parents[1] / "runs"
BENT = Calibration([-1.0, 0.5], [0.4, 1.3, 0.7], 0.2)


def applicants(rows, seed, is_new=False):
    """A long tail, a code, blanks, words among numbers, many levels, and a column named as an output is."""
    random = np.random.default_rng(seed)

    def sometimes(cell, others, share=0.08):
        return pd.Series(others).mask(random.random(rows) < share, cell)

    table = pd.DataFrame(
        {
            "income": sometimes(np.nan, np.exp(random.normal(10, 1.2, rows)).round()),
            "région": sometimes(None, random.choice([f"Süd {each}" for each in range(90)], rows)).astype(
                "str"
            ),
            "score": sometimes(
                -999.0, 2.0 * random.integers(150, 400, rows) + is_new * random.integers(2, size=rows)
            ),
            "years": sometimes("retired", random.normal(0, 3, rows).round(1).astype(object)),
            "home": pd.Series(random.choice(["own", "rent"], rows), dtype="str"),
        }
    )
    years = pd.to_numeric(table["years"], errors="coerce").fillna(4)
    wealth = np.log(table["income"].fillna(5000)) - 10 + (table["score"].clip(200) - 550) / 150 + years / 3
    labels = (
        wealth + table["région"].str.contains("1|7") + (table["home"] == "own") + random.logistic(size=rows)
        > 1
    )
    if is_new:
        odd = {
            "income": (1e12, -5.0),
            "région": ("Nord",),
            "score": (np.nan, 99999.0),
            "years": (np.nan, "never", "Retired "),
        }
        for name, cells in (odd | {"home": (None, "boat", "own  ", " RENT")}).items():
            for cell in cells:
                table[name] = sometimes(cell, table[name], 0.05)
    return table, labels.to_numpy().astype(int)


(KNOWN, LABELS), (NEW, _) = applicants(3000, 0), applicants(2000, 1, is_new=True)
ENCODER = encoder_of(KNOWN)
ENCODED = dense(ENCODER.transform(KNOWN))


def served(path, table):
    """As a server would feed it, knowing only the file."""
    session, feeds = onnxruntime.InferenceSession(path), {}
    for each in session.get_inputs():
        cells = table[each.name.removeprefix("input ").removesuffix("_word")]
        if each.type == "tensor(string)":
            feeds[each.name] = np.array(
                [[cell if isinstance(cell, str) else ""] for cell in cells], dtype=object
            )
        else:
            feeds[each.name] = pd.to_numeric(cells, errors="coerce").to_numpy(float)[:, None]
    return session.run(["score", "probability", "decision"], feeds)


def assert_served_alike(decider, folder, table=NEW, tolerance=1e-12):
    export(decider, folder / "model.onnx")
    score, probability, decision = served(folder / "model.onnx", table)
    logits = decider.logits(table)
    np.testing.assert_allclose(score, expit(logits), rtol=0, atol=tolerance)
    np.testing.assert_allclose(probability, decider.probabilities(logits), rtol=0, atol=10 * tolerance)
    assert (decision == (logits > decider.cutoff)).all() and 0.05 < decision.mean() < 0.95


def blend(**options):
    def trees(labels):
        rows = lightgbm.Dataset(ENCODER.native(KNOWN), labels, categorical_feature=ENCODER.native_categories)
        return lightgbm.train(
            {"objective": "binary", "verbosity": -1, "min_data_per_group": 20} | options, rows, 8
        )

    first, second = trees(LABELS), trees(np.roll(LABELS, 1))
    return BoostedModel({Trees(first, 0, 3): 1.0, Trees(first, 3, 5): 1.4, Trees(second): -0.4})


def linear():
    fitted = LogisticRegression().fit(ENCODED, LABELS)
    return LinearModel(np.append(fitted.coef_, fitted.intercept_))


def test_the_columns_are_of_every_kind():
    income, _, score, years, _ = ENCODER.columns
    assert income.log and income.has_empty and score.codes == [-999] and years.words == ["retired"]


def test_a_linear_model_has_the_inputs_and_outputs_that_are_documented(tmp_path):
    assert_served_alike(Decider(linear(), ENCODER, 0.3, BENT), tmp_path)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    number, text = ("tensor(double)", ["rows", 1]), ("tensor(string)", ["rows", 1])
    assert {each.name: (each.type, each.shape) for each in session.get_inputs()} == {
        "income": number,
        "région": text,
        "input score": number,
        "years": number,
        "years_word": text,
        "home": text,
    }
    assert [each.name for each in session.get_outputs()] == ["score", "probability", "decision"]


def test_one_row_of_blanks(tmp_path):
    export(decider := Decider(linear(), ENCODER), tmp_path / "model.onnx")
    row = NEW.iloc[:0].reindex([0])
    np.testing.assert_allclose(served(tmp_path / "model.onnx", row)[0], expit(decider.logits(row)))


def test_a_file_computes_what_a_hand_does(tmp_path):
    table = pd.DataFrame({"debt": [0.0, 2.0, 10.0], "home": pd.Series(["own", "rent", "own"], dtype="str")})
    model = LinearModel(np.array([-3.0, 1.0, 0.25, 0.5]))
    export(Decider(model, TableEncoder.fit(table), 0.1, BENT), tmp_path / "model.onnx")
    score, probability, decision = served(tmp_path / "model.onnx", table.assign(debt=[5.0, np.nan, 0.0]))
    np.testing.assert_allclose(score, expit([-1.5 + 1 + 0.5, -0.6 + 0.25 + 0.5, 1 + 0.5]))
    assert probability[2] == pytest.approx(expit(0.2 + 0.4 * -1 + 1.3 * 0.5 + 0.7 * 1.5))
    assert decision.tolist() == [0, 1, 1]


@pytest.mark.parametrize("columns", [["income", "score"], ["région", "home"]], ids=["numbers", "text"])
def test_a_table_of_one_kind_with_no_calibration(columns, tmp_path):
    encoder = encoder_of(KNOWN[columns])
    fitted = LogisticRegression().fit(encoder.transform(KNOWN), LABELS)
    assert_served_alike(Decider(WeightedModel([(fitted, 1.0)]), encoder), tmp_path, tolerance=1e-5)
    assert np.isnan(served(tmp_path / "model.onnx", NEW)[1]).all()


@pytest.mark.parametrize("options", [{}, {"zero_as_missing": True}, {"use_missing": False}], ids=str)
def test_a_blend_of_trees_moves_no_row_that_lies_on_a_split(options, tmp_path):
    assert_served_alike(Decider(blend(**options), ENCODER, -0.1, BENT), tmp_path)


@pytest.mark.parametrize("options", [{}, {"linear_tree": True}], ids=str)
def test_a_blend_of_trees_is_one_lightgbm_file(options, tmp_path):
    decider = Decider(blend(**options), ENCODER, -0.1, BENT)
    export(decider, file := tmp_path / "model.txt")
    booster = lightgbm.Booster(model_file=file)
    notes = json.loads(file.read_text().partition("\nfairexp:")[2].splitlines()[0])
    assert booster.num_trees() == 16 and notes["threshold"] == expit(-0.1)

    def number(cell, column):
        if pd.isna(cell):
            return column["blank"]
        if isinstance(cell, str):
            known = {str(text).lower(): code for text, code in column["cells"]}
            return known.get(cell.strip().lower(), column["other_text"])
        return dict(column["cells"]).get(cell, cell)

    rows = np.array(
        [[number(cell, each) for cell in NEW[name]] for name, each in notes["columns"].items()], float
    ).T
    np.testing.assert_allclose(booster.predict(rows), expit(decider.logits(NEW)), atol=1e-12)


@pytest.mark.parametrize(
    ("estimator", "tolerance"),
    [
        (RandomForestClassifier(10, random_state=0), 1e-12),  # a tenth of its rows tie at the threshold
        (ExtraTreesClassifier(4, max_depth=8, random_state=0), 1e-12),
        (HistGradientBoostingClassifier(max_iter=8), 1e-12),
        (make_pipeline(StandardScaler(), lightgbm.LGBMClassifier(n_estimators=5, verbosity=-1)), 1e-12),
        (GradientBoostingClassifier(n_estimators=8), 1e-5),
        (make_pipeline(StandardScaler(), LogisticRegression()), 1e-5),
        (RidgeClassifier(), 1e-5),
        (SGDClassifier(alpha=0.1, random_state=0), 1e-5),
        (VotingClassifier([("linear", LogisticRegression()), ("bayes", GaussianNB())]), 1e-5),
        (GaussianNB(var_smoothing=0.1), 1e-5),
    ],
    ids=lambda each: type(each).__name__,
)
def test_an_estimator_whose_positive_label_sorts_first(estimator, tolerance, tmp_path):
    model = WeightedModel([(estimator.fit(ENCODED, np.where(LABELS, "grant", "refuse")), 1.0)], "grant")
    assert_served_alike(Decider(model, ENCODER, 0.0, BENT), tmp_path, tolerance=tolerance)


@pytest.mark.parametrize("model", [linear, blend, lambda: BoostedModel({})], ids=["linear", "trees", "none"])
@pytest.mark.parametrize("offset", [Offset("old"), Offset("old", False, 6.0, -3.0)], ids=["chance", "points"])
def test_a_correction_is_added_to_the_old_score_which_may_not_be_blank(model, offset, tmp_path):
    table = NEW.assign(old=np.linspace(0, 1, len(NEW)))
    assert_served_alike(Decider(model(), ENCODER, 0.1, BENT, offset=offset), tmp_path, table)
    for refused in [np.nan, np.inf, *([1.5] if offset.is_probability else [])]:
        with pytest.raises(Exception, match="a row has no score"):
            served(tmp_path / "model.onnx", table.assign(old=refused))


def test_a_blend_of_pipelines_that_encode_for_themselves(tmp_path):
    columns = ["income", "région", "home"]

    def fitted(strength):
        encoding = make_column_transformer(
            (make_pipeline(SimpleImputer(), StandardScaler()), ["income"]),
            (OneHotEncoder(handle_unknown="ignore"), ["région", "home"]),
        )
        return make_pipeline(encoding, LogisticRegression(C=strength)).fit(KNOWN[columns], LABELS)

    encoder = encoder_of(KNOWN[columns])
    model = WeightedModel([(fitted(1.0), 0.7), (fitted(0.01), 0.3)])
    assert_served_alike(Decider(model, encoder, takes_frame=True), tmp_path, tolerance=1e-5)


def test_a_file_that_would_differ_or_cannot_be_made_leaves_the_earlier_one(tmp_path):
    class Capped(LinearModel):
        def logits(self, inputs):
            return super().logits(inputs).clip(-2, 2)

    decider = Decider(linear(), ENCODER)
    export(decider, file := tmp_path / "model.onnx")
    before = file.read_bytes()
    with pytest.raises(FairexpError, match=r"\bscore .* differ"):
        export(replace(decider, model=Capped(decider.model.theta)), file)
    unknown = make_pipeline(FunctionTransformer(np.tanh), LogisticRegression()).fit(ENCODED, LABELS)
    with pytest.raises(FairexpError, match=r"skl2onnx.*Pipeline"):
        export(replace(decider, model=WeightedModel([(unknown, 1.0)])), file)
    with pytest.raises(FairexpError, match=r"LightGBM.*model\.onnx"):
        export(decider, tmp_path / "model.txt")
    with pytest.raises(FairexpError, match=r"model\.pkl.*\.onnx"):
        export(decider, tmp_path / "model.pkl")
    assert file.read_bytes() == before and list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize("name", ["model.onnx", "model.txt"])
def test_only_an_earlier_export_is_replaced(name, tmp_path):
    decider, file = Decider(blend(), ENCODER), tmp_path / name
    export(decider, file)
    export(decider, file)
    file.write_text("tree\nmy own notes")
    with pytest.raises(FairexpError, match=name):
        export(decider, file)
    assert file.read_text() == "tree\nmy own notes"


@pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")
@pytest.mark.parametrize("run", ["format-1/linear", "format-2/trees", "format-2/forest"])
def test_the_command_exports_what_predict_decides(run, fairexp):
    rows = RUNS / "format-1/rows.csv"
    model = [f"run={RUNS / run}", f"lam={json.loads((RUNS / run / 'run.json').read_text())['lams'][-1]}"]
    output = fairexp("export", *model, "output=model.onnx").output
    assert "outcome" in output and "grant" in output  # the label, and what a decision of 1 stands for
    fairexp("predict", *model, f"input={rows}", "output=scored.csv")
    scored, (score, _, decision) = pd.read_csv("scored.csv"), served("model.onnx", pd.read_csv(rows))
    np.testing.assert_allclose(score, scored["score"], atol=1e-12)
    assert (decision == scored["decision"]).all()


@pytest.mark.parametrize(
    "estimator", ["linear", lightgbm.LGBMClassifier(n_estimators=6), LogisticRegression()], ids=str
)
def test_a_model_fitted_on_an_array_exports_what_it_predicts(estimator, tmp_path):
    X, y, s = population(1200)
    model = FairClassifier(estimator, lam=0.05).fit(X, y, s)
    file = model.predictor_.export(tmp_path / "model.onnx")
    _, probability, decision = served(file, pd.DataFrame(X).add_prefix("x"))
    np.testing.assert_allclose(probability, model.predict_proba(X)[:, 1], atol=1e-5)
    assert (decision == model.predict(X)).all()


@pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")
def test_what_a_run_reads_as_a_blank_is_one_to_its_file(fairexp):
    def with_markers(table):
        table = table.drop(columns=["score", "years"])
        table.loc[::9, "income"], table.loc[::7, "home"], table.loc[3::7, "home"] = 5555.0, "Not Given", "N/A"
        return table

    with_markers(KNOWN).assign(y=LABELS, sex=np.resize(["f", "m"], len(LABELS))).to_csv(
        "known.csv", index=False
    )
    (new := with_markers(NEW)).to_csv("new.csv", index=False)
    roles = ["data.target=y", "data.sensitive=sex", "data.missing={income:[5555],home:[Not Given]}"]
    fairexp("data=table", "data.path=known.csv", *roles, "lam=0", "logger=disabled")
    fairexp("export", "run=outputs/runs", "output=model.onnx")
    fairexp("predict", "run=outputs/runs", "input=new.csv", "output=scored.csv")
    np.testing.assert_allclose(served("model.onnx", new)[0], pd.read_csv("scored.csv")["score"], atol=1e-12)


SPELLINGS = {
    "sector": ["11", "11.0", " 11", "2", "2.0", "12"],
    "work": [
        "Full time\u00a0",
        "FULL  TIME    ",
        "full\u00a0time",
        "PhD student",
        "Phd Student",
        "time Full",
        "n/a",
        "Full",
    ],
}


def spelt_model(estimator="linear"):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "sector": random.choice(["11.0", "2.0", "ASSO\u00a0E\u0301te\u0301"], 900),
            "work": random.choice(["Full time", "Phd student", None], 900),
        }
    )
    y = (X["sector"] == "11.0") + 2.0 * X["work"].isna() - (X["work"] == "Full time") + random.logistic(
        size=900
    ) > 0.5
    return X, FairClassifier(estimator, lam=0).fit(X, y, random.choice(["f", "m"], 900)).predictor_


@pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")
def test_every_runtime_knows_the_spellings_that_the_predictor_knows_and_marks_the_others(tmp_path):
    predictor = spelt_model()[1]
    rows = pd.MultiIndex.from_product(SPELLINGS.values(), names=SPELLINGS).to_frame(index=False)
    decided, feeds = (
        predictor.decide(rows, allow=list(rows)),
        {name: rows[[name]].to_numpy(dtype=object) for name in rows},
    )
    path = str(predictor.export(tmp_path / "model.onnx", notes=True))
    for runtime in (onnxruntime.InferenceSession(path), ReferenceEvaluator(path)):
        score, _, _, note = runtime.run(None, feeds)
        np.testing.assert_allclose(score, decided["score"], atol=1e-12)
        assert note.tolist() == decided["note"].str.contains("new or rare").tolist()
    assert len(onnxruntime.InferenceSession(predictor.export(path)).get_outputs()) == 3


def test_the_lightgbm_file_refuses_a_frame_of_categories(tmp_path):
    X, predictor = spelt_model(lightgbm.LGBMClassifier(n_estimators=5))
    booster = lightgbm.Booster(model_file=predictor.export(tmp_path / "trees.txt"))
    with pytest.raises(ValueError, match="categorical_feature do not match"):
        booster.predict(X.astype("category"))
