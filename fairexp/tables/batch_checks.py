"""Drift checks on a batch of new rows: does each column still mean what it did in training?

The checks look for a lost column, another type and another unit. A check can stop a batch, but never changes a
value.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairexp.arrays import Floats
from fairexp.errors import listing, setting
from fairexp.tables.cells import as_text_column, numbers_and_words
from fairexp.tables.columns import EMPTY_LEVEL, RARE_LEVEL, Column, LevelColumn, NumberColumn
from fairexp.tables.numerals import face_values
from fairexp.tables.robust import RobustColumn
from fairexp.tables.schema import Entry, schema_line

# The kinds of Fault.
LOST = "lost"
RETYPED = "other type"
OTHER_UNIT = "other unit"
AMBIGUOUS = "ambiguous"

MAX_BLANK = 0.5  # by how much the share of blanks may exceed the share in training
# A smaller batch may just hold unusual applicants, who get a note.
MIN_BATCH = 20
MIN_CELLS_OF_ANOTHER_TYPE = 5
FACTOR_OUTSIDE_RANGE = 1.5  # small enough to catch pounds in place of kilograms
# A monthly amount in place of a yearly one may well stay within the range of a long-tailed column.
FACTOR_WITHIN_RANGE = 8.0
TOO_UNLIKELY = 1e-9


@dataclass(frozen=True)
class Fault:
    """A problem with a column that the model uses. `kind` is LOST, RETYPED, OTHER_UNIT or AMBIGUOUS."""

    column: str
    kind: str
    sentence: str

    def __str__(self) -> str:
        return self.sentence


def faults_in(column: Column, entry: Entry, table: pd.DataFrame, max_blank: float) -> list[Fault]:
    """Return a list that holds the first fault of a parsed column, or an empty list."""
    cells = table[column.name]
    if isinstance(column, LevelColumn):
        checks = [(RETYPED, _other_levels(column, cells, entry))]
    else:
        checks = [(RETYPED, _words_for_numbers(column, cells, entry))]
        if not (entry.format or entry.may_move):
            checks += [(OTHER_UNIT, _other_unit(column, cells)), (LOST, _all_zero(column, cells, table))]
    checks.append((LOST, _too_many_blanks(column, cells, max_blank)))
    # Each check returns the end of a sentence, or '' if it passes.
    for kind, problem in checks:
        if problem:
            return [Fault(column.name, kind, f"Column {column.name!r} {problem}")]
    return []


def typical_size(column: NumberColumn) -> float:
    """Return the median absolute value of the nonzero training numbers, or 0 if that is not known.

    The paper's encoding and those of early releases store only the plain median, which is then used instead.
    """
    if isinstance(column, RobustColumn):
        return column.sizes[1] if column.sizes else abs(column.median)
    low, high = column.usual_range
    return abs(column.median) if low <= column.median <= high and (low, high) != (0, 1) else 0.0


def _if_it_has_moved(name: str) -> str:
    return f"A column that really moves, as a market rate or a year does, needs {schema_line(name, 'may_move', True)}."


def _other_levels(column: LevelColumn, cells: pd.Series, entry: Entry) -> str:
    """Check for recoded categories.

    One new value in every row is just a new branch or product. Several new values that replace all the old ones are
    another coding.
    """
    is_new = column.is_new(cells) & cells.notna().to_numpy()
    levels = pd.Series(
        [level for level in column.levels if level not in (EMPTY_LEVEL, RARE_LEVEL)], dtype="str"
    )
    if is_new.sum() < max(MIN_CELLS_OF_ANOTHER_TYPE, 0.9 * cells.count()) or levels.empty or entry.may_move:
        return ""
    new_values = pd.Series(as_text_column(cells)[is_new].unique(), dtype="str")
    were_numbers = face_values(levels, ".").notna().mean()
    are_numbers = face_values(new_values, ".").notna().mean()
    expects_new_values = RARE_LEVEL in column.levels
    most_values = 2 * len(levels) if expects_new_values else np.inf
    is_recoded = is_new.sum() >= MIN_BATCH and 1 < len(new_values) <= most_values
    if is_recoded or (not expects_new_values and abs(were_numbers - are_numbers) == 1):
        training_levels = listing(levels, 5)
        return f"holds other values than in training, where it had {training_levels}. {_if_it_has_moved(column.name)}"
    return ""


def _words_for_numbers(column: NumberColumn, cells: pd.Series, entry: Entry) -> str:
    words = numbers_and_words(cells)[1]
    if words is None:
        return ""
    unknown_words = words[column.is_blank(cells)].dropna()
    if len(unknown_words) < MIN_CELLS_OF_ANOTHER_TYPE or 2 * len(unknown_words) <= cells.count():
        return ""
    return f"should hold {'dates' if entry.format else 'numbers'}, not {listing(unknown_words.unique(), 5)}."


def _too_many_blanks(column: Column, cells: pd.Series, max_blank: float) -> str:
    """Check for a column that an export has lost. Everyone would get the same value, and nothing would look wrong."""
    if len(cells) < MIN_BATCH:
        return ""
    training_share = (
        column.empty_share if column.empty_share is not None else MAX_BLANK / 2 * column.has_empty
    )
    share = (cells.isna() if isinstance(column, LevelColumn) else column.is_blank(cells)).mean()
    if share - training_share <= max_blank:
        return ""
    hint = f"{setting('max_blank', 1)} accepts any share"
    return f"is blank in {share:.0%} of the rows, far more than in training ({hint})."


def _all_zero(column: NumberColumn, cells: pd.Series, table: pd.DataFrame) -> str:
    sizes = column.sizes if isinstance(column, RobustColumn) else None
    was_varied = column.median and sizes and sizes[0] < sizes[2]
    if len(cells) < MIN_BATCH or not was_varied or column.measures(cells).any():
        return ""
    # In a what-if analysis of one applicant, most columns are constant on purpose.
    varying_columns = (table.head(1000).nunique() > 1).sum()
    is_a_real_batch = 2 * varying_columns >= table.shape[1]
    return "is 0 in every row, unlike in training." if is_a_real_batch else ""


def _other_unit(column: NumberColumn, cells: pd.Series) -> str:
    numbers = column.measures(cells)
    training_size = typical_size(column)
    numbers = numbers[abs(numbers) > 0]
    if len(numbers) < MIN_BATCH or not np.ptp(numbers) or not training_size:
        return ""
    if not (_has_other_size(column, numbers, training_size) or _became_probabilities(column, numbers)):
        return ""
    batch_size = np.copysign(np.median(abs(numbers)), np.median(numbers))
    return (
        f"is in another unit, or has really moved: its numbers are typically {_short(batch_size)}, and were "
        f"{_short(np.copysign(training_size, column.median))} in training. {_if_it_has_moved(column.name)}"
    )


def _has_other_size(column: NumberColumn, numbers: Floats, training_size: float) -> bool:
    """Return whether the nonzero `numbers` look like the training numbers multiplied by a constant."""
    low, batch_size, high = np.quantile(abs(numbers), [0.25, 0.5, 0.75])
    sizes = column.sizes if isinstance(column, RobustColumn) else None
    factor = max(batch_size / training_size, training_size / batch_size)
    is_larger = batch_size > training_size
    # A new unit scales the interquartile range too. A column that has only shifted, as a counter does, keeps it.
    has_spreads = sizes is not None and sizes[2] > sizes[0] and high > low
    spread_ratio = (
        (high - low) / (sizes[2] - sizes[0]) if sizes and has_spreads else batch_size / training_size
    )
    is_scaled = (spread_ratio if is_larger else 1 / spread_ratio) > factor ** (1 / 3)
    if _share_outside(column, numbers) > 0.5:
        is_counter = is_larger and not is_scaled and not (numbers % 1).any() and factor < FACTOR_WITHIN_RANGE
        is_far = _share_outside(column, numbers, reach=2) > 0.5 and not is_counter
        is_negated = np.median(numbers) * column.median < 0
        return bool(is_far or is_negated or (is_scaled and factor > FACTOR_OUTSIDE_RANGE))
    on_one_side = ((abs(numbers) > training_size) == is_larger).mean()
    is_sure = on_one_side > max(0.8, 0.5 + 2 / np.sqrt(len(numbers)))
    return bool(is_scaled and factor > FACTOR_WITHIN_RANGE and is_sure)


def _became_probabilities(column: NumberColumn, numbers: Floats) -> bool:
    """Detect logits that now arrive as probabilities. They have a similar size and range, so other checks miss
    them.
    """
    share = column.share_within_0_and_1 if isinstance(column, RobustColumn) else None
    if share is None or not ((numbers > 0) & (numbers <= 1)).all():
        return False
    return bool(share <= 0.8 and share ** len(np.unique(numbers)) < TOO_UNLIKELY)


def _short(number: float) -> str:
    return np.format_float_positional(number, precision=3, fractional=False, trim="-")


def _share_outside(column: NumberColumn, numbers: Floats, reach: float = 0) -> float:
    """Return the share of numbers that lie outside the training range by more than `reach` times its width."""
    low, high = column.usual_range
    return float(((numbers < low - reach * (high - low)) | (numbers > high + reach * (high - low))).mean())
