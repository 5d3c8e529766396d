"""A real Spark cluster, with two worker processes on loopback, against pandas."""

import os
import shutil
import sys

import pandas as pd
import pyarrow as pa
import pytest

from fairexp import AuditReport, FairClassifier
from fairexp.errors import FairexpError
from tests.large import JOB, applications, as_if_large, assert_equal_findings

pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.skipif(shutil.which("java") is None, reason="no Java on PATH, so Spark is not tested"),
]


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.find_spark_home import _find_spark_home
    from pyspark.sql import SparkSession

    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.sql.session.timeZone": "Pacific/Auckland",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.cores.max": "2",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_HOME", _find_spark_home())
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        session = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
        yield session
        session.stop()


def test_spark_gives_the_findings_and_the_decisions_of_pandas(spark, monkeypatch):
    table = applications()
    frame = (
        spark.createDataFrame(pa.Table.from_pandas(table.reset_index(), preserve_index=False))
        .repartition(4)
        .cache()
    )
    arguments = {
        "sensitive": "sex",
        "score": "score",
        "target": "good",
        "favourable": "positive",
        "select": 0.3,
    }
    arguments |= {"control_features": JOB, "time": "applied", "weight": "w", "person": "who", "ratio": 0.8}
    expected = AuditReport(table, **arguments)
    known = table.dropna(subset="good")
    model = FairClassifier("trees", tolerance=0.2, margin=0)
    model.fit(
        known[["skill", "age", JOB, "applied"]], known["good"], sensitive_features=known["who"].str[-1] > "4"
    )
    predictor = model.predictor_
    as_if_large(monkeypatch)

    found = AuditReport(frame, **arguments)
    assert_equal_findings(found.comparisons, expected.comparisons)
    assert found.verdict == expected.verdict

    decided = predictor.decide(frame, reasons=1)
    assert decided.columns[: len(frame.columns)] == [
        name.replace("score", "input score") for name in frame.columns
    ]
    rows, in_pandas = decided.toArrow().to_pandas().sort_values("index"), predictor.decide(table, reasons=1)
    pd.testing.assert_frame_equal(rows[list(in_pandas)].reset_index(drop=True), in_pandas, check_dtype=False)
    with pytest.raises(FairexpError, match="skill"):
        predictor.decide(frame.withColumn("skill", frame["skill"] * 1000))

    workers = spark.sparkContext.parallelize(range(8), 8).map(lambda _: os.getppid()).collect()
    assert len(set(workers)) == 2 and os.getpid() not in workers
