"""Decide an input of any size in constant memory: check a sample of all of it, and then score it a part at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, Self

import pandas as pd
import pyarrow as pa

from fairexp.errors import FairexpError, recorded_warnings, warn, warnings_of_all_parts
from fairexp.tables.columns import LevelColumn, NumberColumn
from fairexp.tables.headers import Header
from fairexp.tables.names import find_column, has_column
from fairexp.tables.new_rows import NewRows, Part, Reading
from fairexp.tables.notes import NoteCounts
from fairexp.tables.reading import is_workbook, without_empty_rows
from fairexp.tables.sampling import TableSample, sample_of, sample_size
from fairexp.tables.streams import TableStream
from fairexp.terminal import progress

CONTEXT_ROWS = 1000
# It takes the input's cells, their decisions, and the file's own type of each column.
Receiver = Callable[[pd.DataFrame, pd.DataFrame, dict[str, pa.DataType]], None]


class DecidesRows(Protocol):
    @property
    def columns(self) -> list[NumberColumn | LevelColumn]: ...

    def read_and_decide(
        self, source: Any, reading: Reading, reasons: int = 0
    ) -> tuple[NewRows, pd.DataFrame]: ...


@dataclass(frozen=True)
class CheckedInput:
    """What deciding a part needs, once the input as a whole has passed. `example` has some rows' decisions."""

    predictor: DecidesRows
    reading: Reading
    reasons: int
    empty_part: Part
    example: pd.DataFrame

    @classmethod
    def of(cls, predictor: DecidesRows, sample: TableSample, reading: Reading, reasons: int) -> Self:
        raw = sample.raw
        with recorded_warnings(), sample.named_in_errors():  # the parts will warn, with their exact counts
            new, _ = predictor.read_and_decide(raw, reading)
            reading = replace(reading, decimal=new.decimal)
            part = Part(raw.cells.iloc[:0], raw.source, raw.separator, context=sample.few(CONTEXT_ROWS))
            _, example = predictor.read_and_decide(replace(part, cells=raw.cells.head(10)), reading, reasons)
        return cls(predictor, reading, reasons, part, example)

    def decide(self, cells: pd.DataFrame) -> tuple[NewRows, pd.DataFrame]:
        part = replace(self.empty_part, cells=cells.reset_index(drop=True))
        return self.predictor.read_and_decide(part, self.reading, self.reasons)


def decide_file(
    predictor: DecidesRows, path: Path, reading: Reading, reasons: int, receive: Receiver
) -> None:
    """Workbooks, pictures and texts are read whole, and so is a table that fits in one part."""
    header = Header(reading.header, [each.name for each in predictor.columns], "header")
    stream = TableStream.open(path, header) if predictor.columns and not is_workbook(path) else None
    if stream is None or not stream.has_more_rows_than(stream.rows_in_a_part):
        new, decided = predictor.read_and_decide(path, reading, reasons)
        receive(new.raw.cells, decided, stream.types if stream else {})
        return

    named = pd.DataFrame(columns=stream.names)
    numbers = [each.name for each in predictor.columns if isinstance(each, NumberColumn)]
    by_form = [find_column(named, name) for name in numbers if has_column(named, name)]
    sample = sample_of(stream, sample_size(len(stream.names)), seed=0, by_form=by_form)
    checked, counts, start = CheckedInput.of(predictor, sample, reading, reasons), NoteCounts(), 0
    with warnings_of_all_parts(), progress("Deciding", sample.rows) as advance:
        for part in stream.parts():
            cells = without_empty_rows(stream.cells(part).set_axis(stream.names, axis=1))
            if len(cells):
                try:
                    new, decided = checked.decide(cells)
                except FairexpError as error:
                    raise FairexpError(
                        f"Among rows {start + 1:,} to {start + len(part):,}: {error}"
                    ) from error
                receive(new.raw.cells, decided, stream.types)
                counts += new.counts
            start += len(part)
            advance(len(part))
    if str(counts):
        warn(str(counts))


def decisions_in_arrow(decided: pd.DataFrame) -> dict[str, pa.Array]:
    """A column has one type in every part, even in a part where it is empty."""
    types = {"score": pa.float64(), "probability": pa.float64(), "decision": pa.int64()}
    columns = {}
    for name in map(str, decided.columns):
        column = decided[name]
        kind = types.get(name, pa.float64() if name.endswith("_logit") else pa.string())
        columns[name] = pa.array(column, from_pandas=True).cast(kind)
    return columns


def name_in_output(name: str, decided: pd.DataFrame) -> str:
    """For a column of the input that is copied beside the decisions."""
    return f"input {name}" if name.lower() in decided else name
