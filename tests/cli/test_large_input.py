"""`predict` and training on tables that are read in parts."""

import numpy as np
import pandas as pd
import pytest

from fairexp import FairClassifier
from fairexp.errors import FairexpWarning
from fairexp.tables import streams
from tests.audit.examples import only
from tests.large import as_if_large

pytestmark = pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")

PREDICT = ["predict", "run=model", "input=rows.csv", "output=out.csv", "keep=id", "reasons=1"]


def applicants(rows=9000):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"id": np.arange(rows) + 2**60, "sex": random.choice(["f", "m"], rows)})
    table = table.assign(
        income=random.lognormal(10, 1, rows).round(), work=random.choice(["a", "=b", 'c,"d'], rows)
    )
    return table.assign(good=1 * (np.log(table["income"]) + random.normal(size=rows) > 10))


@pytest.fixture
def predictor(fairexp, monkeypatch):
    table = applicants(1000)
    model = FairClassifier(tolerance=0.3).fit(
        table[["income", "work"]], table["good"], sensitive_features=table["sex"]
    )
    model.predictor_.save("model")
    as_if_large(monkeypatch)
    return model.predictor_


@pytest.mark.parametrize(("source", "output"), [("rows.csv", "out.csv"), ("rows.parquet", "out.parquet")])
def test_parts_give_the_whole_inputs_decisions_in_order(fairexp, predictor, source, output):
    # Sorted, the first part alone would look as if it were in another unit, and the last as if it had lost a column.
    table = applicants().sort_values("income", ignore_index=True)
    table.loc[7000:, "work"] = None
    table.to_csv(source, index=False) if source.endswith("csv") else table.to_parquet(source)
    for _ in range(2):
        with pytest.warns(FairexpWarning, match="2,000 of 9,000 rows hold .* 2,000 in 'work'"):
            fairexp(*PREDICT, f"input={source}", f"output={output}")
    found = (
        pd.read_csv(output, float_precision="round_trip")
        if output.endswith("csv")
        else pd.read_parquet(output)
    )
    expected = predictor.decide(table, reasons=1)
    assert found["id"].tolist() == table["id"].tolist()
    for name in ("score", "decision", "reason_1_logit"):
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-12)
    assert found["note"].fillna("").tolist() == expected["note"].tolist()


@pytest.mark.parametrize(
    ("cells", "said"),
    [({10: "5,200", 8990: "3,5"}, "ambiguous"), (dict.fromkeys(range(3000, 9000), ""), "is blank in")],
)
def test_the_checks_cover_every_part_and_a_failure_keeps_the_earlier_output(
    fairexp, predictor, tmp_path, cells, said
):
    table = applicants().astype({"income": int}).astype({"income": str})
    table.to_csv("rows.csv", index=False)
    fairexp(*PREDICT)
    earlier = (tmp_path / "out.csv").read_bytes()
    table.loc[list(cells), "income"] = list(cells.values())
    table.to_csv("rows.csv", index=False)
    assert said in fairexp(*PREDICT, status=1).output
    assert (tmp_path / "out.csv").read_bytes() == earlier


def test_a_failure_after_some_parts_are_written_leaves_no_file(fairexp, predictor, monkeypatch, tmp_path):
    applicants().to_csv("rows.csv", index=False)
    parts, passes = streams.TableStream.parts, []

    def until_the_disk_fails(stream):
        passes.append(stream)
        for number, part in enumerate(parts(stream)):
            if len(passes) == 2 and number == 2:
                assert [each.stat().st_size > 0 for each in tmp_path.glob(".partial-*")] == [True]
                raise OSError(5, "Input/output error", "rows.csv")
            yield part

    monkeypatch.setattr(streams.TableStream, "parts", until_the_disk_fails)
    assert "Input/output" in fairexp(*PREDICT, status=1).output
    assert sorted(each.name for each in tmp_path.iterdir()) == ["model", "rows.csv"]


def test_text_that_a_spreadsheet_would_run_stays_text(fairexp, predictor):
    (table := applicants()).to_csv("rows.csv", index=False)
    fairexp(*PREDICT, "keep=work")
    assert pd.read_csv("out.csv")["work"].tolist() == table["work"].replace("=b", "'=b").tolist()


def test_training_refuses_a_table_that_is_too_large_and_max_rows_samples_all_of_it(
    fairexp, monkeypatch, tmp_path
):
    applicants().sort_values("sex").to_parquet("rows.parquet")
    as_if_large(monkeypatch)
    monkeypatch.setattr(streams, "MAX_ROWS", 5000)
    keys = [
        "data=table",
        "data.path=rows.parquet",
        "data.target=good",
        "data.sensitive=sex",
        "lam=0",
        "logger=disabled",
    ]
    assert "max_rows" in fairexp(*keys, status=1).output
    fairexp(*keys, "max_rows=1000")
    assert pd.read_csv(only(tmp_path, "results.csv"))["n"].sum() == pytest.approx(1000, abs=3)
    sizes = pd.read_csv(only(tmp_path, "group_rates.csv")).groupby("group")["n"].sum()
    assert sizes["f"] / sizes.sum() == pytest.approx(0.5, abs=0.06)
    fairexp("audit", "run=outputs/runs", "remedies=false")
    assert "income" in set(pd.read_csv(only(tmp_path, "proxies.csv"))["column"])
