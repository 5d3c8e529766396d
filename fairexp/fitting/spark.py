"""Decide a Spark DataFrame on its workers. The driver sees only the sample that it checks."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from fairexp.errors import FairexpError, recorded_warnings
from fairexp.fitting.in_parts import CheckedInput, DecidesRows, decisions_in_arrow, name_in_output
from fairexp.tables.engines import SparkTable
from fairexp.tables.new_rows import FRAME, Reading
from fairexp.tables.streams import arrow_in_pandas


def decided_on_workers(predictor: DecidesRows, table: SparkTable, reading: Reading, reasons: int) -> Any:
    """Return a lazy Spark DataFrame with the decisions appended. Each worker needs fairexp installed."""
    from pyspark.sql.pandas.types import from_arrow_schema
    from pyspark.sql.types import StructType

    if not predictor.columns:
        raise FairexpError(
            "Only a model of a table decides on Spark. For pictures or texts, use fairexp predict."
        )
    sample = table.sample(seed=0)
    checked = CheckedInput.of(
        predictor, replace(sample, raw=replace(sample.raw, source=FRAME)), reading, reasons
    )
    added = from_arrow_schema(pa.table(decisions_in_arrow(checked.example)).schema)
    names = table.names  # the function is sent to the workers, and must not hold the table

    def decide(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in filter(len, batches):
            cells = arrow_in_pandas(pa.Table.from_batches([batch])).set_axis(names, axis=1)
            with recorded_warnings():  # no one reads a worker's log, and each row has its note
                _, decided = checked.decide(cells)
            columns = dict(zip(batch.schema.names, batch.columns, strict=True)) | decisions_in_arrow(decided)
            yield from pa.table(columns).to_batches()

    result = table.native.mapInArrow(decide, StructType([*table.native.schema, *added]))
    return result.toDF(*(name_in_output(name, checked.example) for name in names), *checked.example)
