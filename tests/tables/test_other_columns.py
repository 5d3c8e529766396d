"""Scores, offsets, counts and times get the checks that features get. Each case once gave a wrong number in silence."""

from pathlib import Path

import deltalake
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.special import expit

from fairexp import FairClassifier
from fairexp.errors import FairexpError
from fairexp.tables.reading import read_raw, table_digest
from tests.tables.cases import (
    applicants,
    audit_by_command,
    audited,
    decisions,
    fitted,
    labelled,
    predicted,
    trained,
)

pytestmark = pytest.mark.filterwarnings("ignore::fairexp.errors.FairexpWarning")

CLEAN = applicants()
LOGITS = (CLEAN["income"] - 52_000) / 8_000
POINTS = (680 + 45 * LOGITS).round()


def test_a_code_in_the_audited_score_stops_until_it_is_settled():
    table = CLEAN.assign(score=POINTS.mask((CLEAN["sex"] == "f") & (CLEAN.index % 3 == 0), 8888))
    with pytest.raises(FairexpError, match=r"holds 8888 .* missing=\{'score': \[8888\]\}"):
        audited(table, "sex", threshold=680)
    known = table[table["score"] < 8888]
    rates = audited(table, "sex", threshold=680, missing={"score": [8888]}).impact.set_index("group")["rate"]
    assert rates[["f", "m"]].tolist() == pytest.approx(
        (known["score"] > 680).groupby(known["sex"]).mean().tolist()
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (POINTS, expit(LOGITS), "another unit"),
        (LOGITS, expit(LOGITS), "another unit"),
        (LOGITS, POINTS, "another unit"),
        (POINTS, 0, r"'old' is 0\b"),
        (POINTS, POINTS.mask(CLEAN.index == 5, 9999), "holds 9999"),
    ],
    ids=["points to chances", "logits to chances", "logits to points", "zeros", "a code"],
)
def test_an_offset_that_comes_back_otherwise_stops(old, new, message):
    X = CLEAN[["income", "debt"]]
    model = FairClassifier(lam=0.1).fit(X, CLEAN["y"], CLEAN["sex"], offset=old.rename("old"))
    assert len(model.predictor_.decide(X.assign(old=old))) == len(X)
    with pytest.raises(FairexpError, match=message):
        model.predictor_.decide(X.assign(old=new))


@pytest.mark.parametrize("role", ["offset", "weight", "time"])
def test_a_code_in_a_column_that_every_row_needs_is_named(role):
    with pytest.raises(FairexpError, match=rf"'extra'.*data\.{role}.*99999.*\b12\b"):
        labelled(CLEAN.assign(extra=POINTS.mask(CLEAN.index < 12, 99_999)), **{role: "extra"})


def test_a_batch_with_a_changed_offset_cannot_be_checked(fairexp):
    run, _ = trained(fairexp, CLEAN.assign(old=POINTS), "data.offset=old", "lam=0.1", "favourable=positive")
    CLEAN.assign(old=0).to_csv("new.csv", index=False)
    said = fairexp(
        "audit", f"run={run.path}", "input=new.csv", "strict=true", "remedies=false", status=1
    ).output
    assert "'old' is lost" in said


def test_saved_thresholds_refuse_scores_on_another_scale(fairexp):
    CLEAN.assign(points=POINTS).to_csv("t.csv", index=False)
    fairexp(
        "audit",
        "data.path=t.csv",
        "data.target=y",
        "data.sensitive=sex",
        "score=points",
        "threshold=680",
        "fpr=0.2",
    )
    command = ["predict", f"thresholds={next(Path('outputs').rglob('thresholds-*'))}", "score=points"]
    fairexp(*command, "input=t.csv")
    CLEAN.assign(points=expit(LOGITS)).to_csv("new.csv", index=False)
    assert "another unit" in fairexp(*command, "input=new.csv", status=1).output


def test_a_number_is_a_number_unless_the_schema_lists_it():
    random = np.random.default_rng(0)
    table = CLEAN.assign(
        amount=random.choice([500, 1000, 2000, 50_000, 100_000], len(CLEAN)), late=CLEAN.index % 31
    )
    table["y"] = 1 * (random.random(len(table)) < expit(4 - table["late"] / 5 - table["amount"] / 30_000))
    predictor, row = fitted(table).predictor_, table.head(1)
    for name, values in {"amount": [50_000, 75_000, 100_000], "late": [98, 99, 100]}.items():
        low, middle, high = predictor.decide(row.loc[[0] * 3].assign(**{name: values}))["score"]
        assert min(low, high) <= middle <= max(low, high)


def test_a_column_that_really_moves_can_be_declared():
    random = np.random.default_rng(0)
    table, later = (CLEAN.assign(rate=random.uniform(*span, len(CLEAN))) for span in ((4, 5), (1.2, 1.5)))
    with pytest.raises(FairexpError, match=r"'rate'.*`may_move: true`"):
        fitted(table).predictor_.decide(later)
    moving = fitted(table, lam=0, schema={"columns": {"rate": {"may_move": True}}})
    assert moving.predictor_.decide(later)["decision"].notna().all()


COUNTS = pd.DataFrame(
    [
        (job, group, score, n)
        for job in ("A", "B")
        for group, score, n in (("f", 1, 30), ("f", 0, 70), ("m", 1, 40), ("m", 0, 60))
    ],
    columns=["job", "group", "score", "n"],
)


def test_subtotals_count_no_one_twice(fairexp):
    totals = COUNTS.groupby(["group", "score"], as_index=False)["n"].sum().assign(job="Total")
    impact = audit_by_command(fairexp, pd.concat([totals, COUNTS]), "data.count=n", "data.within=job")
    assert impact["n"].tolist()[:2] == [200, 200]
    with pytest.raises(FairexpError, match=r"'job'.*sums.*total_labels"):
        audited(pd.concat([totals.assign(n=7), COUNTS]), count="n")


def test_a_total_needs_its_label_and_its_arithmetic():
    rows = [("f", 1, 10, "x"), ("f", 0, 40, "x"), ("m", 0, 50, "x"), ("m", 1, 100, None)]
    impact = audited(pd.DataFrame(rows, columns=["group", "score", "n", "remark"]), count="n").impact
    assert impact.set_index("group")["rate"]["m"] == pytest.approx(2 / 3)
    cover = CLEAN.assign(cover=np.where(CLEAN.index == CLEAN.index[-1], "Total", "Partial"))
    assert len(labelled(cover)[0].features) == len(CLEAN)
    total = pd.DataFrame([{"sex": "Total", "income": CLEAN["income"].sum(), "y": 1}])
    assert len(labelled(pd.concat([CLEAN, total]))[0].features) == len(CLEAN)


def months():
    parts = [
        decisions({"f": (60, 200) if month == 4 else (120, 200), "m": (120, 200)}).assign(
            day=pd.Timestamp(2024, month, 1)
        )
        for month in range(1, 5)
    ]
    return pd.concat(parts, ignore_index=True)


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("zone", ["Europe/London", "Europe/Berlin", "America/Denver"])
def test_months_are_local(zone, as_text):
    table = months()
    local = table["day"].dt.tz_localize(zone)
    found = audited(table.assign(day=local.astype(str) if as_text else local), time="day").trend
    pd.testing.assert_frame_equal(found, audited(table, time="day").trend)
    assert sorted(set(found["period"])) == ["2024-01", "2024-02", "2024-03", "2024-04"]


def test_day_numbers_are_asked_about_and_too_many_periods_are_refused():
    table = months()
    serial = table.assign(day=(table["day"] - pd.Timestamp("1899-12-30")).dt.days)
    with pytest.raises(FairexpError, match=r"dates=\{'day': 'serial'\}"):
        audited(serial, time="day")
    pd.testing.assert_frame_equal(
        audited(serial, time="day", dates={"day": "serial"}).trend, audited(table, time="day").trend
    )
    with pytest.raises(FairexpError, match=r"\b600\b.*\b500\b"):
        audited(table.assign(day=table.index % 600), time="day")


def test_decisions_in_words_with_outcomes_for_one_side_give_rates_and_hit_rates():
    table = decisions({"f": (100, 400), "m": (200, 400)})
    table["repaid"] = (1 * (table.index % 4 > 0)).astype(float)
    table["repaid"] = table["repaid"].where(table["score"] == 1)
    table["hash"] = np.resize(["725e517809", "00ab34cd11", "9f00000001"], len(table))
    words = table.assign(score=table["score"].map({1: "Approved", 0: "Declined"}))
    report = audited(words, target="repaid", positive_name="Approved")
    assert report.impact["ratio"].min() == audited(table, target="repaid").impact["ratio"].min() == 0.5
    assert "is 75.0% of 100 for 'f', 75.0% of 200 for 'm'" in " ".join(report.cautions)


def test_a_number_in_within_can_be_cut(fairexp):
    table = CLEAN.assign(score=CLEAN["y"])
    within = audited(table, "sex", control_features="income", cut={"income": 50_000}).within
    assert {"under 50000", "50000 or over"} <= set(within["level"])
    run, _ = trained(fairexp, CLEAN)
    fairexp("audit", f"run={run.path}", "data.within=income", "data.cut={income:50000}", "remedies=false")
    assert "under 50000" in next(Path("outputs").rglob("within.csv")).read_text()
    assert "only divides" in fairexp("audit", f"run={run.path}", "data.cut={sex:1}", status=1).output


def test_durations_are_numbers_and_a_dropped_list_is_ignored(fairexp):
    days = CLEAN.assign(tenure=CLEAN.index * 7 % 1000)
    days.assign(tenure=pd.to_timedelta(days["tenure"], "D"), tags=[["a"]] * len(days)).to_parquet("t.parquet")
    plain, typed = trained(fairexp, days)[0], trained(fairexp, Path("t.parquet"), "data.drop=tags")[0]
    fairexp("predict", f"run={typed.path}", "input=t.parquet", "output=typed.csv")
    np.testing.assert_allclose(pd.read_csv("typed.csv")["score"], predicted(fairexp, plain, days)["score"])


def test_a_delta_table_is_read_as_it_now_is(tmp_path):
    deltalake.write_deltalake(tmp_path, CLEAN.head(50), partition_by="sex")
    before = table_digest(tmp_path)
    deltalake.write_deltalake(tmp_path, CLEAN.tail(20), mode="overwrite", partition_by="sex")
    cells = read_raw(tmp_path).cells
    assert sorted(zip(cells["income"], cells["sex"], strict=True)) == sorted(
        zip(CLEAN["income"][-20:], CLEAN["sex"][-20:], strict=True)
    )
    assert table_digest(tmp_path) != before


def test_parquet_as_spark_and_polars_write_it(tmp_path):
    days = pa.array(np.array(["9999-12-31", "2020-02-01"], "datetime64[us]"))
    pq.write_table(pa.table({"end": days}), tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    assert read_raw(tmp_path / "t.parquet").cells["end"].dt.year.tolist() == [9999, 2020]
    pl.from_pandas(CLEAN).write_parquet(tmp_path / "parts", partition_by="sex")
    assert (
        read_raw(tmp_path / "parts").cells["sex"].value_counts().to_dict()
        == CLEAN["sex"].value_counts().to_dict()
    )


def test_long_ids_from_polars_with_a_blank_stay_apart():
    ids = pl.Series("id", [None, *(2**60 + row // 2 for row in range(1, len(CLEAN)))])
    model = FairClassifier(lam=0).fit(CLEAN[["income", "debt"]], CLEAN["y"], CLEAN["sex"], person=ids)
    assert model.predictor_.report.held_out["train"].people.max() + 1 == len(CLEAN) // 2 + 1
