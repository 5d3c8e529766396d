"""Bring new rows into the form that a model was trained on, and say where they cannot be."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from fairexp.arrays import Floats
from fairexp.errors import FairexpError, has_setting, listing, setting, warn
from fairexp.tables.cells import as_text_column, numbers_and_words
from fairexp.tables.columns import EMPTY_LEVEL, RARE_LEVEL, LevelColumn, NumberColumn
from fairexp.tables.encoding import TableEncoder
from fairexp.tables.headers import name_key
from fairexp.tables.reading import find_column
from fairexp.tables.robust import RobustColumn
from fairexp.tables.unit_changes import MIN_BATCH, factor_between, grows_with_time, other_unit, trained_unit
from fairexp.tables.units import MIXED, units_of

MAX_BLANK = 0.5
LOST, RETYPED, OTHER_UNIT = "lost", "other type", "other unit"

_YES_OR_NO = dict.fromkeys(("1", "true", "t", "yes", "y"), 1.0) | dict.fromkeys(
    ("0", "false", "f", "no", "n"), 0.0
)

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Fault:
    """A used column that no longer means what it did. `kind` is LOST, RETYPED or OTHER_UNIT."""

    column: str
    kind: str
    sentence: str

    def __str__(self) -> str:
        return self.sentence


@dataclass(frozen=True)
class NewRows:
    """`table` has all its columns, and those that the model uses are ready for its encoder.

    `notes` says, for each row, which cells could not be taken as they are, and `summary` counts them.
    """

    table: pd.DataFrame
    notes: NDArray[np.object_]
    summary: str
    faults: list[Fault]

    def checked(self, allow: str | Collection[str] = ()) -> "NewRows":
        """For making decisions: a fault is an error, unless its column is allowed."""
        allowed = set(map(name_key, [allow] if isinstance(allow, str) else allow))
        if faults := [fault for fault in self.faults if name_key(fault.column) not in allowed]:
            columns = list(dict.fromkeys(fault.column for fault in self.faults))
            waiver = f", or give {setting('allow', columns)} to score them all the same"
            mend = (
                f"Mend the rows{waiver}."
                if has_setting("allow")
                else f"Mend the rows. predictor_.decide takes allow={columns}."
            )
            raise FairexpError(f"{' '.join(map(str, faults))} The scores would mislead. {mend}")
        if self.summary:
            warn(self.summary)
        return self


def conform(
    encoder: TableEncoder, table: pd.DataFrame, max_blank: float = MAX_BLANK, fills: bool = True
) -> NewRows:
    """`table` is tidy. Nothing is raised for a fault: NewRows.checked does that.

    Unless our encoder `fills` the blanks, the notes cannot say what they are scored as.
    """
    units, mended = units_of(table), {}
    faults: list[Fault] = []
    marks: dict[tuple[str, str], Flags] = {}
    for column in encoder.columns:
        try:
            given = cells = table[find_column(table, column.name)]
        except FairexpError as error:
            faults.append(Fault(column.name, LOST, str(error)))
            given, cells = None, pd.Series(np.nan, table.index, name=column.name)
        if len(table) < MIN_BATCH and not units and _is_usual(column, cells):
            continue
        found: list[Fault] = []
        if isinstance(column, LevelColumn):
            cells = _as_trained_levels(column, cells, found)
        else:
            cells = _as_trained_numbers(column, cells, units.get(str(cells.name), ""), found)
        if given is not None:
            faults += found or list(_lost(column, cells, max_blank, table))
        if cells is not given:
            mended[str(cells.name)] = cells
        for what, rows in _marks(column, cells):
            if rows.any():
                marks[column.name, what if fills else what.partition(", scored as")[0]] = rows
    notes = np.full(len(table), "", dtype=object)
    for (name, what), rows in marks.items():
        notes[rows] += f"; {name}: {what}"
    noted = notes != ""
    notes[noted] = [each[2:] for each in notes[noted]]
    counts = "; ".join(f"{rows.sum():,} in {name!r} ({what})" for (name, what), rows in marks.items())
    summary = (
        f"{noted.sum():,} of {len(table):,} rows hold what training never saw: {counts}." if marks else ""
    )
    if mended:
        table = table.copy(deep=False)
        for name, cells in mended.items():
            table[name] = cells
    return NewRows(table, notes, summary, faults)


def is_date(column: NumberColumn | LevelColumn) -> bool:
    return isinstance(column, RobustColumn) and column.date_format is not None


def _is_usual(column: NumberColumn | LevelColumn, cells: pd.Series) -> bool:
    """A quick way out for the commonest call: a row or two, with nothing to mend or note."""
    if isinstance(column, LevelColumn):
        return set(cells.tolist()) <= set(column.levels)
    (low, high), numbers = column.usual_range, cells.to_numpy()
    return (
        numbers.dtype.kind in "if"
        and not trained_unit(column)
        and bool(((numbers >= low) & (numbers <= high)).all())
    )


def _as_trained_levels(column: LevelColumn, cells: pd.Series, faults: list[Fault]) -> pd.Series:
    is_new = column.is_new(cells) & cells.notna().to_numpy()
    if not is_new.any():
        return cells
    text = as_text_column(cells)
    levels = pd.Series([each for each in column.levels if each not in (EMPTY_LEVEL, RARE_LEVEL)], dtype="str")
    meanings, own = text.str.lower().map(_YES_OR_NO), levels.str.lower().map(_YES_OR_NO)
    if sorted(own) == [0, 1] and meanings[is_new].notna().all():
        return text.mask(is_new, meanings.map(dict(zip(own, levels, strict=True))))
    if is_new.sum() < 0.9 * cells.notna().sum() or levels.empty:
        return cells
    # One new value in every row is a new branch or product. Several in place of all the old are another coding.
    were_numbers, are_numbers = (numbers_and_words(each)[0].notna().mean() for each in (levels, text[is_new]))
    values, is_open = text[is_new].nunique(), RARE_LEVEL in column.levels
    is_recoded = is_new.sum() >= MIN_BATCH and 1 < values <= (2 * len(levels) if is_open else np.inf)
    if (is_recoded and not grows_with_time(column.name)) or (
        not is_open and abs(were_numbers - are_numbers) == 1
    ):
        sentence = (
            f"Column {column.name!r} holds other values than in training, where it had {listing(levels, 5)}."
        )
        faults.append(Fault(column.name, RETYPED, sentence))
    return cells


def _as_trained_numbers(column: NumberColumn, cells: pd.Series, unit: str, faults: list[Fault]) -> pd.Series:
    if unit == MIXED:
        faults.append(Fault(column.name, OTHER_UNIT, f"Column {column.name!r} holds numbers in {MIXED}."))
        return pd.Series(np.nan, cells.index, name=cells.name)
    if not is_numeric_dtype(cells) and column.usual_range == (0, 1):
        text = as_text_column(cells)
        cells = as_text_column(text.str.lower().map(_YES_OR_NO)).fillna(text)
    try:
        measures = column.measures(cells)
    except FairexpError as error:
        faults.append(Fault(column.name, RETYPED, str(error)))
        return (
            pd.Series(np.nan, cells.index, name=cells.name)
            if is_date(column)
            else numbers_and_words(cells)[0]
        )
    if is_date(column):
        return cells
    if (factor := factor_between(column, measures, unit)) is None:
        had, has = (repr(each) if each else "no unit" for each in (trained_unit(column), unit))
        sentence = f"Column {column.name!r} is written with {has}, and was written with {had} in training."
        faults.append(Fault(column.name, OTHER_UNIT, sentence))
        return cells
    if factor != 1:
        measures = _rounded(measures * factor)
        scaled = pd.Series(measures, cells.index, name=cells.name)
        cells = (scaled if is_numeric_dtype(cells) else as_text_column(scaled)).fillna(cells)
        warn(
            f"Column {column.name!r} is written otherwise than in training. Its numbers are multiplied by {factor:g}."
        )
    if sentence := other_unit(column, measures):
        faults.append(Fault(column.name, OTHER_UNIT, sentence))
    return cells


def _rounded(numbers: Floats) -> Floats:
    """45.2 / 100 * 100 is not quite 45.2, and a tree may split just there."""
    values, places = np.unique(numbers, return_inverse=True)
    return np.array([float(f"{value:.14g}") for value in values])[places]


def _lost(
    column: NumberColumn | LevelColumn, cells: pd.Series, most: float, table: pd.DataFrame
) -> Iterator[Fault]:
    """A column that an export lost would give everyone the same value, and look like a good day's decisions."""
    if len(cells) < MIN_BATCH:
        return
    usual = column.empty_share if column.empty_share is not None else MAX_BLANK / 2 * column.has_empty
    if (share := _are_blank(column, cells).mean()) - usual > most:
        yield Fault(
            column.name,
            LOST,
            f"Column {column.name!r} is blank in {share:.0%} of the rows, far more than in training "
            f"({setting('max_blank', 1)} accepts any share).",
        )
    elif isinstance(column, RobustColumn) and _is_zeroed(column, cells, table):
        yield Fault(column.name, LOST, f"Column {column.name!r} is 0 in every row, unlike in training.")


def _is_zeroed(column: RobustColumn, cells: pd.Series, table: pd.DataFrame) -> bool:
    was_varied = column.median and column.sizes and column.sizes[0] < column.sizes[2]
    if not was_varied or column.measures(cells).any():
        return False
    # Rows that vary one applicant, to see what would happen, hold most of their columns still.
    return bool(2 * (table.head(1000).nunique() > 1).sum() >= table.shape[1])


def _are_blank(column: NumberColumn | LevelColumn, cells: pd.Series) -> Flags:
    return column.is_blank(cells) if isinstance(column, RobustColumn) else cells.isna().to_numpy()


def _marks(column: NumberColumn | LevelColumn, cells: pd.Series) -> Iterator[tuple[str, Flags]]:
    """Each note that rows may get for this column, with those that do."""
    is_empty = cells.isna().to_numpy()
    if isinstance(column, LevelColumn):
        if not column.has_empty:
            yield f"blank, scored as {'the commonest' if column.usual else 'no'} category", is_empty
        yield "a new or rare category", column.is_new(cells) & ~is_empty
        return
    # A matrix whose training rows had blanks passes them on, and has no median.
    if not column.has_empty and not np.isnan(column.median):
        yield "blank, scored as the median", is_empty
    if isinstance(column, RobustColumn):
        taken = "a blank" if column.has_empty else "the median"
        yield f"a word or a code, scored as {taken}", column.is_blank(cells) & ~is_empty
        if not (is_date(column) or grows_with_time(column.name)):
            yield "far outside the training range", column.is_wild(column.measures(cells))
