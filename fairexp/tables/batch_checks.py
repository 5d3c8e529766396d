"""Whether a column of a whole batch still means what it did in training. A check can stop a batch, and no more."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairexp.arrays import Floats
from fairexp.errors import listing, setting
from fairexp.tables.cells import as_text_column, numbers_and_words
from fairexp.tables.columns import EMPTY_LEVEL, RARE_LEVEL, LevelColumn, NumberColumn
from fairexp.tables.numerals import face_values
from fairexp.tables.robust import RobustColumn
from fairexp.tables.schema import Entry, schema_line

LOST, RETYPED, OTHER_UNIT, AMBIGUOUS = "lost", "other type", "other unit", "ambiguous"
MAX_BLANK = 0.5
# Fewer rows may be unusual applicants, who get a note.
MIN_BATCH, MIN_CELLS_OF_ANOTHER_TYPE = 20, 5
# Pounds for kilograms; and a month's amount for a year's, which may well stay within a long tail's range.
FACTOR_OUTSIDE_RANGE, FACTOR_WITHIN_RANGE = 1.5, 8.0
TOO_UNLIKELY = 1e-9


@dataclass(frozen=True)
class Fault:
    """A used column that no longer means what it did. `kind` is LOST, RETYPED, OTHER_UNIT or AMBIGUOUS."""

    column: str
    kind: str
    sentence: str

    def __str__(self) -> str:
        return self.sentence


def faults_in(
    column: NumberColumn | LevelColumn, entry: Entry, table: pd.DataFrame, max_blank: float
) -> list[Fault]:
    """The first fault that a parsed column has, if it has any."""
    cells = table[column.name]
    if isinstance(column, LevelColumn):
        found = [(RETYPED, _other_levels(column, cells, entry))]
    else:
        found = [(RETYPED, _words_for_numbers(column, cells, entry))]
        if not (entry.format or entry.may_move):
            found += [(OTHER_UNIT, _other_unit(column, cells)), (LOST, _all_zero(column, cells, table))]
    found.append((LOST, _too_many_blanks(column, cells, max_blank)))
    return [Fault(column.name, kind, f"Column {column.name!r} {what}") for kind, what in found if what][:1]


def typical_size(column: NumberColumn) -> float:
    """The median size of the training numbers that are not 0. Early encodings, and the paper's, have only a median."""
    if isinstance(column, RobustColumn):
        return column.sizes[1] if column.sizes else abs(column.median)
    low, high = column.usual_range
    return abs(column.median) if low <= column.median <= high and (low, high) != (0, 1) else 0.0


def _if_it_has_moved(name: str) -> str:
    return f"A column that really moves, as a market rate or a year does, needs {schema_line(name, 'may_move', True)}."


def _other_levels(column: LevelColumn, cells: pd.Series, entry: Entry) -> str:
    """One new value in every row is a new branch or product. Several in place of all the old are another coding."""
    is_new = column.is_new(cells) & cells.notna().to_numpy()
    levels = pd.Series([each for each in column.levels if each not in (EMPTY_LEVEL, RARE_LEVEL)], dtype="str")
    if is_new.sum() < max(MIN_CELLS_OF_ANOTHER_TYPE, 0.9 * cells.count()) or levels.empty or entry.may_move:
        return ""
    new_values = pd.Series(as_text_column(cells)[is_new].unique(), dtype="str")
    were_numbers, are_numbers = (face_values(each, ".").notna().mean() for each in (levels, new_values))
    expects_new_values = RARE_LEVEL in column.levels
    most_values = 2 * len(levels) if expects_new_values else np.inf
    is_recoded = is_new.sum() >= MIN_BATCH and 1 < len(new_values) <= most_values
    if is_recoded or (not expects_new_values and abs(were_numbers - are_numbers) == 1):
        had = listing(levels, 5)
        return f"holds other values than in training, where it had {had}. {_if_it_has_moved(column.name)}"
    return ""


def _words_for_numbers(column: NumberColumn, cells: pd.Series, entry: Entry) -> str:
    if (words := numbers_and_words(cells)[1]) is None:
        return ""
    strays = words[column.is_blank(cells)].dropna()
    if len(strays) < MIN_CELLS_OF_ANOTHER_TYPE or 2 * len(strays) <= cells.count():
        return ""
    return f"should hold {'dates' if entry.format else 'numbers'}, not {listing(strays.unique(), 5)}."


def _too_many_blanks(column: NumberColumn | LevelColumn, cells: pd.Series, most: float) -> str:
    """A column that an export lost would give everyone the same value, and look like a good day's decisions."""
    if len(cells) < MIN_BATCH:
        return ""
    usual = column.empty_share if column.empty_share is not None else MAX_BLANK / 2 * column.has_empty
    share = (cells.isna() if isinstance(column, LevelColumn) else column.is_blank(cells)).mean()
    if share - usual <= most:
        return ""
    waiver = f"{setting('max_blank', 1)} accepts any share"
    return f"is blank in {share:.0%} of the rows, far more than in training ({waiver})."


def _all_zero(column: NumberColumn, cells: pd.Series, table: pd.DataFrame) -> str:
    sizes = column.sizes if isinstance(column, RobustColumn) else None
    was_varied = column.median and sizes and sizes[0] < sizes[2]
    if len(cells) < MIN_BATCH or not was_varied or column.measures(cells).any():
        return ""
    # Rows that vary one applicant, to see what would happen, hold most of their columns still.
    is_a_real_batch = 2 * (table.head(1000).nunique() > 1).sum() >= table.shape[1]
    return "is 0 in every row, unlike in training." if is_a_real_batch else ""


def _other_unit(column: NumberColumn, cells: pd.Series) -> str:
    numbers, before = column.measures(cells), typical_size(column)
    numbers = numbers[abs(numbers) > 0]
    if len(numbers) < MIN_BATCH or not np.ptp(numbers) or not before:
        return ""
    if not (_has_other_size(column, numbers, before) or _became_probabilities(column, numbers)):
        return ""
    now = np.copysign(np.median(abs(numbers)), np.median(numbers))
    return (
        f"is in another unit, or has really moved: its numbers are typically {_short(now)}, and were "
        f"{_short(np.copysign(before, column.median))} in training. {_if_it_has_moved(column.name)}"
    )


def _has_other_size(column: NumberColumn, numbers: Floats, before: float) -> bool:
    low, now, high = np.quantile(abs(numbers), [0.25, 0.5, 0.75])
    sizes = column.sizes if isinstance(column, RobustColumn) else None
    factor, is_larger = max(now / before, before / now), now > before
    # A unit scales the spread too. What has only moved on, as a counter does, keeps its spread.
    has_spreads = sizes is not None and sizes[2] > sizes[0] and high > low
    spread = (high - low) / (sizes[2] - sizes[0]) if sizes and has_spreads else now / before
    is_scaled = (spread if is_larger else 1 / spread) > factor ** (1 / 3)
    if _share_outside(column, numbers) > 0.5:
        is_counter = is_larger and not is_scaled and not (numbers % 1).any() and factor < FACTOR_WITHIN_RANGE
        is_far = _share_outside(column, numbers, reach=2) > 0.5 and not is_counter
        is_negated = np.median(numbers) * column.median < 0
        return bool(is_far or is_negated or (is_scaled and factor > FACTOR_OUTSIDE_RANGE))
    on_one_side = ((abs(numbers) > before) == is_larger).mean()
    is_sure = on_one_side > max(0.8, 0.5 + 2 / np.sqrt(len(numbers)))
    return bool(is_scaled and factor > FACTOR_WITHIN_RANGE and is_sure)


def _became_probabilities(column: NumberColumn, numbers: Floats) -> bool:
    """Logits that come back as probabilities keep their size, and stay within their range."""
    share = column.share_within_0_and_1 if isinstance(column, RobustColumn) else None
    if share is None or not ((numbers > 0) & (numbers <= 1)).all():
        return False
    return bool(share <= 0.8 and share ** len(np.unique(numbers)) < TOO_UNLIKELY)


def _short(number: float) -> str:
    return np.format_float_positional(number, precision=3, fractional=False, trim="-")


def _share_outside(column: NumberColumn, numbers: Floats, reach: float = 0) -> float:
    low, high = column.usual_range
    return float(((numbers < low - reach * (high - low)) | (numbers > high + reach * (high - low))).mean())
