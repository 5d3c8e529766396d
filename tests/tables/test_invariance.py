"""No result depends on the order of rows or columns, on groups' names, on which label is 1, or on the file's format."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fairexp import Predictor
from tests.tables.cases import applicants, audited, fitted, trained

pytestmark = pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")

FORMATS = {
    "parquet": lambda table, path: table.to_parquet(path, index=False),
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "csv": lambda table, path: table.to_csv(path, index=False, sep=";", decimal=",", encoding="utf-16"),
}
NAMES = {"f": "Zulu", "m": "Alpha"}  # they sort the other way


def drawn(seed, rows=700):
    random, table = np.random.default_rng(seed), applicants(rows, seed)
    return table.assign(
        debt=table["debt"].mask(random.random(rows) < 0.05),
        savings=np.exp(random.normal(8, 1.5, rows)).round(2),
        region=random.choice(["north", "south", "Île"], rows),
        part=random.choice(["train", "val", "test"], rows, p=[0.6, 0.2, 0.2]),
    )


def disguised(table, seed):
    """Every change at once, so that any one that matters shows. The index says where each row was."""
    moved = table.sample(frac=1, random_state=seed).sample(frac=1, random_state=seed, axis=1)
    return moved.assign(sex=moved["sex"].map(NAMES), y=1 - moved["y"])


def saved(table, suffix):
    FORMATS[suffix](table, path := Path(f"other.{suffix}"))
    return path


@pytest.mark.parametrize("estimator", ["linear", "trees"])
def test_a_fitted_predictor(estimator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    predictor = fitted(drawn(0).drop(columns="part"), estimator).predictor_
    for seed, suffix in enumerate(FORMATS, start=1):
        new = drawn(seed, 200)
        other = disguised(new, seed)
        decided = predictor.decide(saved(other, suffix), reasons=1).set_axis(other.index).sort_index()
        pd.testing.assert_frame_equal(decided, predictor.decide(new, reasons=1), rtol=1e-9)


@pytest.mark.parametrize(("seed", "suffix"), list(enumerate(FORMATS)))
def test_an_audit_of_given_scores(seed, suffix, fairexp):
    table = drawn(seed).drop(columns="part")
    table["score"] = expit((table["income"] - 52_000.5) / 8_000).round(6)
    other = disguised(table, seed)
    path = saved(other.assign(score=1 - other["score"]), suffix)
    data = ["data=table", f"data.path={path}", "data.target=y", "data.sensitive=sex"]
    fairexp("audit", *data, "score=score", "favourable=negative", "remedies=false")
    found = pd.read_csv(next(Path("outputs").rglob("impact.csv"))).set_index("group")
    expected = (
        audited(table, "sex", target="y", favourable="positive").impact.replace(NAMES).set_index("group")
    )
    numbers = [name for name in expected.select_dtypes("number") if not name.startswith("scoring")]
    assert {"n", "rate", "ratio"} <= set(numbers)
    np.testing.assert_allclose(found.loc[expected.index, numbers], expected[numbers], rtol=1e-5)


@pytest.mark.parametrize(("seed", "suffix"), list(enumerate(FORMATS)))
def test_a_linear_fit_with_a_given_split(seed, suffix, fairexp):
    table, aim = drawn(seed), ["lam=0.1", "tolerance=0.04", "tolerance=0.06"][seed]
    run, _ = trained(fairexp, table, "data.split=part", aim, "favourable=positive")
    other, _ = trained(
        fairexp, saved(disguised(table, seed), suffix), "data.split=part", aim, "favourable=negative"
    )
    new = drawn(seed + 9)
    first, second = (Predictor.load(each.path).decide(new) for each in (run, other))
    np.testing.assert_allclose(first["score"], 1 - second["score"], atol=1e-5)
    assert (first["decision"] != second["decision"]).all()
