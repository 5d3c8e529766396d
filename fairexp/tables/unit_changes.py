"""Whether a column of new rows is in the unit that training saw."""

import re

import numpy as np

from fairexp.arrays import Floats
from fairexp.tables.columns import NumberColumn
from fairexp.tables.headers import words_of
from fairexp.tables.numerals import DIVISORS
from fairexp.tables.robust import RobustColumn
from fairexp.tables.units import factor_to_match, typical_size

# Fewer rows may be unusual applicants.
MIN_BATCH = 20
# Pounds for kilograms; and a month's amount for a year's, which may well stay within a long tail's range.
FACTOR_OUTSIDE_RANGE, FACTOR_WITHIN_RANGE = 1.5, 8.0

_GROWING = re.compile(
    r"\b(year|quarter|month|week|day|date|period|wave|visit|time|timestamp|epoch|tenure|since|elapsed|cumulative|"
    r"cum|lifetime|ytd|sequence|seq|serial|counter|index|vintage|cohort|batch)s?\b"
)


def grows_with_time(name: str) -> bool:
    return bool(_GROWING.search(words_of(name))) and "per" not in words_of(name).split()


def trained_unit(column: NumberColumn) -> str:
    return (column.unit or "") if isinstance(column, RobustColumn) else ""


def factor_between(column: NumberColumn, numbers: Floats, unit: str) -> float | None:
    """What brings numbers that were written with `unit` into the column's own, or None if that is not clear.

    45.2% is read as 0.452. Where only one side had the sign, the other may have written either number.
    """
    trained = trained_unit(column)
    numbers = numbers[abs(numbers) > 0]
    if unit == trained or not len(numbers):
        return 1.0
    if unit and trained:
        return None
    if (unit or trained) not in DIVISORS:
        return 1.0
    factor = DIVISORS[unit] if unit else 1 / DIVISORS[trained]
    fitting = [each for each in (1.0, factor) if _share_outside(column, numbers * each) < 0.5]
    if len(fitting) == 1:
        return fitting[0]
    wanted = _training_size(column)
    return (
        factor_to_match(typical_size(numbers), wanted, factor)
        if len(numbers) >= MIN_BATCH and wanted
        else None
    )


def other_unit(column: NumberColumn, numbers: Floats) -> str:
    """A sentence, if a whole batch's numbers are of another size than those of training."""
    numbers, before = numbers[abs(numbers) > 0], _training_size(column)
    if len(numbers) < MIN_BATCH or not np.ptp(numbers) or not before:
        return ""
    low, now, high = np.quantile(abs(numbers), [0.25, 0.5, 0.75])
    if now > before and grows_with_time(column.name):
        return ""
    sizes = column.sizes if isinstance(column, RobustColumn) else None
    factor, is_larger = max(now / before, before / now), now > before
    # A unit scales the spread too. What has only moved on, as a counter does, keeps its own.
    spread = (
        (high - low) / (sizes[2] - sizes[0]) if sizes and sizes[2] > sizes[0] and high > low else now / before
    )
    is_scaled = (spread if is_larger else 1 / spread) > factor ** (1 / 3)
    if _share_outside(column, numbers) > 0.5:
        is_counter = is_larger and not is_scaled and not (numbers % 1).any() and factor < FACTOR_WITHIN_RANGE
        is_far = _share_outside(column, numbers, reach=2) > 0.5 and not is_counter
        is_negated = np.median(numbers) * column.median < 0
        is_other = is_far or is_negated or (is_scaled and factor > FACTOR_OUTSIDE_RANGE)
    else:
        on_one_side = ((abs(numbers) > before) == is_larger).mean()
        is_sure = on_one_side > max(0.8, 0.5 + 2 / np.sqrt(len(numbers)))
        is_other = is_scaled and factor > FACTOR_WITHIN_RANGE and is_sure
    if not is_other:
        return ""
    sign = "-" if np.median(numbers) < 0 else ""
    return (
        f"Column {column.name!r} seems to be in another unit: its numbers are typically {sign}{_short(now)}, and "
        f"were {_short(np.copysign(before, column.median))} in training."
    )


def _short(number: float) -> str:
    return np.format_float_positional(number, precision=3, fractional=False, trim="-")


def _training_size(column: NumberColumn) -> float:
    """Encodings of earlier releases, and the paper's, have only their median."""
    if isinstance(column, RobustColumn):
        return column.sizes[1] if column.sizes else abs(column.median)
    low, high = column.usual_range
    return abs(column.median) if low <= column.median <= high and (low, high) != (0, 1) else 0.0


def _share_outside(column: NumberColumn, numbers: Floats, reach: float = 0) -> float:
    low, high = column.usual_range
    return float(((numbers < low - reach * (high - low)) | (numbers > high + reach * (high - low))).mean())
