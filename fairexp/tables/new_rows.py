"""Parse new rows for a stored model, by its schema.

A row's values depend on the row, the schema and its file's dialect alone. The other rows can stop a batch, where
they put a cell's reading in doubt, and they never change it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from fairexp.errors import FairexpError, has_setting, setting, warn
from fairexp.tables.batch_checks import AMBIGUOUS, LOST, MAX_BLANK, MIN_BATCH, Fault, faults_in
from fairexp.tables.columns import LevelColumn, NumberColumn
from fairexp.tables.declared import checked_decimal
from fairexp.tables.headers import Header
from fairexp.tables.names import find_column, name_key
from fairexp.tables.new_cells import decimal_mark_of, parse_new_cells
from fairexp.tables.notes import NoteCounts, are_no_applicants, notes_on
from fairexp.tables.reading import RawTable, read_raw
from fairexp.tables.schema import Schema

Column = NumberColumn | LevelColumn
FRAME = "the DataFrame"  # the source of rows that come with their own types
NO_APPLICANT = "no applicant: this row holds units, totals or a remark"


@dataclass(frozen=True)
class Reading:
    """How a caller wants new rows read. The fields are keys of `fairexp predict`."""

    sheet: str | None = None
    header: int | None = None
    decimal: str | None = None
    max_blank: float = MAX_BLANK
    allow: str | Collection[str] = ()


@dataclass(frozen=True)
class Part(RawTable):
    """Some rows of a large input whose checks have been made. `context` has rows from all over that input.

    Both are parsed together, so that a cell is in doubt here just when it would be among all the rows.
    """

    context: pd.DataFrame = field(kw_only=True)


Source: TypeAlias = Path | pd.DataFrame | RawTable


@dataclass(frozen=True)
class NewRows:
    """`raw` is the input as it came. `table` has the same rows, with the model's columns parsed, by their names.

    `notes` says, for each row, which cells could not be taken as they are, and `counts` counts them.
    `decimal` is the mark that its numbers were read with.
    """

    raw: RawTable
    table: pd.DataFrame
    is_applicant: NDArray[np.bool_]
    notes: NDArray[np.object_]
    counts: NoteCounts = field(default_factory=NoteCounts)
    faults: list[Fault] = field(default_factory=list)
    decimal: str = "."

    @property
    def applicants(self) -> pd.DataFrame:
        """The rows of `table` that get a decision."""
        return self.table if self.is_applicant.all() else self.table[self.is_applicant]

    def spread(self, decided: pd.DataFrame) -> pd.DataFrame:
        """From a line for each applicant, a line for each row, with its note."""
        if not self.is_applicant.all():
            decided = (
                decided.astype({"decision": "Int64"})
                .set_axis(self.applicants.index)
                .reindex(self.table.index)
            )
        return decided.assign(note=self.notes)

    def checked(self, allow: str | Collection[str] = ()) -> "NewRows":
        """For making decisions: a fault is an error, unless its column is allowed."""
        allowed = set(map(name_key, [allow] if isinstance(allow, str) else allow))
        # An unclear cell would be read one way or another, and there is no telling which is right.
        if unclear := [fault for fault in self.faults if fault.kind == AMBIGUOUS]:
            raise FairexpError(" ".join(map(str, unclear)))
        if faults := [fault for fault in self.faults if name_key(fault.column) not in allowed]:
            columns = list(dict.fromkeys(fault.column for fault in self.faults))
            waiver = (
                f"give {setting('allow', columns)}"
                if has_setting("allow")
                else f"call predictor_.decide with allow={columns}"
            )
            raise FairexpError(
                f"{' '.join(map(str, faults))} The scores could mislead. Mend the rows or, to score them as they "
                f"are, {waiver}."
            )
        return self

    def warn_of_notes(self) -> None:
        """Whoever reads an input in parts warns once, for them all."""
        if str(self.counts) and not isinstance(self.raw, Part):
            warn(str(self.counts))


def read_source(source: Source, columns: Sequence[str], reading: Reading) -> RawTable:
    """A file without its empty rows, or a DataFrame with every row. `columns` are those that it should have."""
    if isinstance(source, RawTable):
        return source
    if isinstance(source, Path):
        return read_raw(source, reading.sheet, Header(reading.header, columns, "header"))
    cells = source.set_axis(list(map(str, source.columns)), axis=1).reset_index(drop=True)
    if not cells.columns.is_unique:
        twice = cells.columns[cells.columns.duplicated()]
        if needed := [name for name in twice if name_key(name) in map(name_key, columns)]:
            raise FairexpError(f"Two columns are named {needed[0]!r}.")
        cells = cells.loc[:, ~cells.columns.duplicated()]
    return RawTable(cells, FRAME)


def read_new_rows(
    columns: Sequence[Column],
    schema: Schema,
    source: Source,
    reading: Reading | None = None,
    *,
    groups: Collection[str] = (),
    fills_blanks: bool = True,
    are_all_applicants: bool = False,
) -> NewRows:
    """Nothing is raised for a fault: to make decisions, call `checked` on the result.

    `columns` are the model's. A row that names one of the `groups` is a person, whatever else it holds.
    Unless our encoder `fills_blanks`, the notes cannot say what a blank is scored as.
    """
    reading = reading or Reading()
    raw = read_source(source, [each.name for each in columns], reading)
    given, faults = _cells_of(columns, raw.cells)
    to_parse = [each for each in columns if not _is_ready(each, given[each.name], schema)]
    if reading.decimal is None:
        mark, doubts = decimal_mark_of(to_parse, given, schema, raw.separator)
        faults += doubts
    else:
        mark = checked_decimal(reading.decimal, "decimal")
    parsed = dict(given)
    for column in to_parse:
        cells = given[column.name]
        if isinstance(raw, Part) and isinstance(column, NumberColumn):
            context = _cells_of([column], raw.context)[0][column.name]
            cells = pd.concat([cells, context.set_axis(-1 - np.arange(len(context)))])
        cells, found = parse_new_cells(column, cells, schema, mark)
        parsed[column.name] = cells.iloc[: len(raw.cells)]
        faults += found
    table = pd.DataFrame(parsed, raw.cells.index, copy=False)

    # A row or two with nothing to parse, check or note is the commonest call of a service.
    to_check = columns if len(table) >= MIN_BATCH else to_parse
    if isinstance(raw, Part):
        to_check = []
    is_applicant = np.ones(len(table), dtype=bool)
    if to_parse and not are_all_applicants:
        is_applicant = ~are_no_applicants(columns, table, raw.cells, groups)
    applicants = table if is_applicant.all() else table[is_applicant]
    faulty = {fault.column for fault in faults}
    for column in (each for each in to_check if each.name not in faulty):
        faults += faults_in(column, schema.entry(column.name), applicants, reading.max_blank)
    notes = np.full(len(table), NO_APPLICANT, dtype=object)
    notes[is_applicant], counts = notes_on(to_parse, applicants, schema, fills_blanks)
    counts = replace(counts, others=len(table) - len(applicants))
    return NewRows(raw, table, is_applicant, notes, counts, faults, mark)


def _cells_of(columns: Sequence[Column], cells: pd.DataFrame) -> tuple[dict[str, pd.Series], list[Fault]]:
    """By the model's names. A column that is absent is a fault, and is empty."""
    given, faults = {}, []
    for column in columns:
        try:
            found = cells[find_column(cells, column.name)]
            given[column.name] = found if found.name == column.name else found.rename(column.name)
        except FairexpError as error:
            faults.append(Fault(column.name, LOST, str(error)))
            given[column.name] = pd.Series(np.nan, cells.index, name=column.name)
    return given, faults


def _is_ready(column: Column, cells: pd.Series, schema: Schema) -> bool:
    """Whether every cell is a level, or a plain number within the range, of training. Parsing would change none."""
    entry = schema.entry(column.name)
    if isinstance(column, LevelColumn):
        return cells.dtype in ("str", "category") and set(cells.unique().tolist()) <= set(column.levels)
    if not is_numeric_dtype(cells) or entry.unit or entry.format:
        return False
    (low, high), numbers = column.usual_range, cells.to_numpy()
    has_numeric_marker = any(marker[-1:].isdigit() for marker in schema.missing_in(column.name))
    is_in_range = numbers.dtype.kind in "if" and bool(((numbers >= low) & (numbers <= high)).all())
    return is_in_range and not has_numeric_marker
