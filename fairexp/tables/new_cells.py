"""Parse one column of new rows. A cell that has two readings is read as in training, or the batch is stopped."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fairexp.arrays import Floats
from fairexp.errors import FairexpError, listing, setting, warn
from fairexp.tables.batch_checks import AMBIGUOUS, MIN_BATCH, OTHER_UNIT, RETYPED, Fault, typical_size
from fairexp.tables.cells import as_text_column
from fairexp.tables.columns import EMPTY_LEVEL, RARE_LEVEL, LevelColumn, NumberColumn
from fairexp.tables.dates import AmbiguousDatesError, date_format_of, holds_dates, holds_durations, read_dates
from fairexp.tables.numerals import OTHER_MARK, Numerals, marks_seen, read_numerals
from fairexp.tables.parsing import (
    DIVISORS,
    SHARES,
    bare_amounts,
    in_unit,
    other_units,
    parse_category,
    unit_of,
    with_words,
)
from fairexp.tables.robust import RobustColumn
from fairexp.tables.schema import NO_UNIT, Entry, Schema

Column = NumberColumn | LevelColumn

_YES_OR_NO = {
    "1": 1.0,
    "true": 1.0,
    "t": 1.0,
    "yes": 1.0,
    "y": 1.0,
    "0": 0.0,
    "false": 0.0,
    "f": 0.0,
    "no": 0.0,
    "n": 0.0,
}
# A reading is the clear one if the other lies this many times further outside the training range.
CLEARLY_FURTHER = 3.0


def decimal_mark_of(
    columns: Sequence[Column], cells: Mapping[str, pd.Series], schema: Schema, separator: str
) -> tuple[str, list[Fault]]:
    """The mark for a cell such as 5,200, and a fault if the rest of the file puts that in doubt.

    It is the mark of training, unless the file has another separator: such a file is wholly in another dialect.
    """
    usual = schema.decimal
    if separator not in ("", schema.separator or ","):
        usual = "." if separator == "," else None
    elif separator in ("", ","):
        usual = usual or "."
    as_text = [
        cells[column.name]
        for column in columns
        if isinstance(column, NumberColumn)
        and not schema.entry(column.name).format
        and cells[column.name].dtype in ("str", object, "category")
    ]
    # Only a mark with three digits after it has two readings, and most batches hold none.
    if not any(column.astype("str").str.contains(r"[1-9]\d*[.,]\d{3}(?:\D|$)").any() for column in as_text):
        return usual or ".", []
    seen = {str(column.name): marks_seen(column, schema.missing_in(str(column.name))) for column in as_text}
    evidence = {mark: example for name in sorted(seen) for mark, example in seen[name].only_under.items()}
    unclear = min((name for name in seen if len(seen[name].two_readings)), default=None)
    if usual is None and len(evidence) == 1:
        return next(iter(evidence)), []
    if unclear is None or (usual is not None and OTHER_MARK[usual] not in evidence):
        return usual or ".", []
    against = (
        f", and {evidence[OTHER_MARK[usual]]} has another decimal mark than training had" if usual else ""
    )
    sentence = (
        f"The numbers are ambiguous: {seen[unclear].two_readings.min()!r} in column {unclear!r} could be thousands "
        f"or decimals{against}. Give the decimal mark, '.' or ',', as {setting('decimal') or 'decimal'}."
    )
    return usual or ".", [Fault(unclear, AMBIGUOUS, sentence)]


def parse_new_cells(
    column: Column, cells: pd.Series, schema: Schema, mark: str
) -> tuple[pd.Series, list[Fault]]:
    entry, missing = schema.entry(column.name), schema.missing_in(column.name)
    if isinstance(column, LevelColumn):
        return _levels(column, parse_category(cells, missing, one_spelling=False)), []
    if entry.format:
        return _dates(cells, entry, missing)
    return _numbers(column, cells, entry, read_numerals(cells, missing, mark))


def _levels(column: LevelColumn, text: pd.Series) -> pd.Series:
    """Where training had yes and no, true and Y are the same two levels."""
    levels = [level for level in column.levels if level not in (EMPTY_LEVEL, RARE_LEVEL)]
    level_by_meaning = {_YES_OR_NO.get(level.lower()): level for level in levels}
    if len(levels) != 2 or set(level_by_meaning) != {0, 1}:
        return text
    text = as_text_column(text)
    return text.str.lower().map(_YES_OR_NO).map(level_by_meaning).astype("str").fillna(text)


def _numbers(
    column: NumberColumn, cells: pd.Series, entry: Entry, numerals: Numerals
) -> tuple[pd.Series, list[Fault]]:
    numbers, words, faults = in_unit(numerals, entry), numerals.words, []
    if foreign := other_units(numerals, entry):
        had = f"with {entry.unit!r}" if unit_of(entry) else "in one unit"
        sentence = f"Column {column.name!r} is written with {listing(foreign, 4)}, and was written {had} in training."
        faults.append(Fault(column.name, OTHER_UNIT, sentence))
    elif entry.unit != NO_UNIT:
        numbers, faults = _with_sign_gained_or_lost(column, numerals, entry, numbers)
    if words is not None and column.usual_range == (0, 1):
        meanings = words.str.lower().map(_YES_OR_NO).to_numpy(dtype=float, na_value=np.nan)
        numbers, words = np.where(np.isnan(meanings), numbers, meanings), words.where(np.isnan(meanings))
    if words is not None and not isinstance(
        column, RobustColumn
    ):  # the paper's encoding has no place for a word
        if words.count() and len(cells) > 1 and 2 * words.count() > cells.count():
            sentence = (
                f"Column {column.name!r} should hold numbers, not {listing(words.dropna().unique(), 5)}."
            )
            faults.append(Fault(column.name, RETYPED, sentence))
        words = None
    return with_words(numbers, words, cells), faults


def _with_sign_gained_or_lost(
    column: NumberColumn, numerals: Numerals, entry: Entry, numbers: Floats
) -> tuple[Floats, list[Fault]]:
    """Where only one of a cell and its column has a % or a K, the cell may mean 45 or 0.45.

    It is read as training wrote its numbers, unless only the other reading is near the training range.
    """
    trained = unit_of(entry)
    sign = trained or next((unit for unit in sorted(numerals.units_used) if unit in DIVISORS), "")
    if sign not in DIVISORS or trained == "m":
        return numbers, []
    differs = bare_amounts(numerals) if trained else numerals.has_unit(sign) & (numerals.faces != 0)
    if not differs.any():
        return numbers, []
    faces = numerals.faces[differs]
    as_trained = faces if not trained and sign in SHARES else numbers[differs]
    otherwise = np.where(as_trained == faces, faces / DIVISORS[sign], faces)
    off_as_trained, off_otherwise = (_times_outside(column, each) for each in (as_trained, otherwise))
    is_otherwise = off_as_trained > CLEARLY_FURTHER * off_otherwise
    is_as_trained = off_otherwise > CLEARLY_FURTHER * off_as_trained
    numbers = numbers.copy()
    numbers[differs] = np.where(is_otherwise, otherwise, as_trained)
    if is_otherwise.all():
        warn(
            f"Column {column.name!r} is written otherwise than in training, and its numbers are rescaled to match."
        )
        return numbers, []
    if not is_otherwise.any() and (is_as_trained.any() or _is_nearer_in_size(column, as_trained, otherwise)):
        return numbers, []
    had, has = (repr(sign), "no unit") if trained else ("no unit", repr(sign))
    example = int(np.argmin(is_as_trained | is_otherwise))
    sentence = (
        f"Column {column.name!r} is written with {has}, and was written with {had} in training. A cell could mean "
        f"{as_trained[example]:g} or {otherwise[example]:g}. Write the column as in training."
    )
    return numbers, [Fault(column.name, AMBIGUOUS, sentence)]


def _times_outside(column: NumberColumn, numbers: Floats) -> Floats:
    """By what factor each number's size lies outside the sizes of training: 1 for a number within them."""
    low, high = column.usual_range
    smallest, largest = max(low, -high, 0), max(abs(low), abs(high), 1e-300)
    return np.maximum.reduce([np.ones(len(numbers)), smallest / np.abs(numbers), np.abs(numbers) / largest])


def _is_nearer_in_size(column: NumberColumn, numbers: Floats, others: Floats) -> bool:
    """Whether a whole batch has the typical size of training under the first reading, and not the second."""
    if len(numbers) < MIN_BATCH or not (size := typical_size(column)):
        return False
    distance, other_distance = (abs(np.log(np.median(np.abs(each)) / size)) for each in (numbers, others))
    return bool(2 * distance < other_distance)


def _dates(cells: pd.Series, entry: Entry, missing: list[str]) -> tuple[pd.Series, list[Fault]]:
    """Dates that are written otherwise than in training are read in the only way that they can be."""
    name, written_as = str(cells.name), str(entry.format)
    if holds_dates(cells) or holds_durations(cells):
        return with_words(read_dates(cells, written_as), None, cells), []
    text = as_text_column(parse_category(cells, missing, one_spelling=False))
    days = read_dates(text, written_as, entry.first_year)
    unread = text.notna().to_numpy() & np.isnan(days)
    if not unread.any():
        return with_words(days, None, cells), []
    try:
        other_format = date_format_of(text[unread])
        other_days = read_dates(text, other_format, entry.first_year)
        if "%y" in other_format and entry.first_year is None:
            raise FairexpError(
                f"Column {name!r} has years of two digits, and nothing says which century each is in."
            )
        if np.isfinite(other_days[unread]).any() and (differ := np.abs(other_days - days) > 0).any():
            raise AmbiguousDatesError(
                f"In column {name!r}, {text[differ].min()!r} could be {written_as} or {other_format}.", []
            )
    except FairexpError as error:
        sentence = f"{error} Write its dates as in training, or as in 2024-01-31."
        return with_words(days, None, cells), [Fault(name, AMBIGUOUS, sentence)]
    days = np.where(unread, other_days, days)
    words = text.where(unread & np.isnan(days))
    return with_words(days, words if words.count() else None, cells), []
