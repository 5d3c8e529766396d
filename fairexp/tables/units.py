"""A column has one unit: within a table, and from training to prediction."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fairexp.arrays import Floats
from fairexp.errors import FairexpError, listing
from fairexp.tables.numerals import DIVISORS, SENTINELS, units_written

MIXED = "several units"
_ATTRIBUTE = "units"


def units_of(table: pd.DataFrame) -> dict[str, str]:
    """The unit that each column of a tidied table was written with, for those that had one."""
    return dict(table.attrs.get(_ATTRIBUTE, {}))


def note_units(table: pd.DataFrame, units: Mapping[str, str]) -> None:
    table.attrs = {_ATTRIBUTE: dict(units)} if units else {}


def in_one_unit(numerals: pd.Series, faces: pd.Series) -> tuple[pd.Series, str]:
    """The numbers whose face values are `faces`, and their unit. Among 45% and 38%, 41 is 41%, and so is 0.41."""
    units = units_written(numerals.where(faces.notna()))
    if set(units) - {""} == {"k", "m"}:  # beside thousands, m is no metre
        faces, units = faces.mask(units == "m", faces * 1000), units.replace("m", "k")
    found = sorted(set(units) - {""})
    if len(found) > 1:
        examples = [numerals[units == unit].iloc[0] for unit in found]
        raise FairexpError(
            f"Column {numerals.name!r} holds numbers in several units: {listing(examples, 4)}. Write them in "
            "one, or leave the column out."
        )
    unit = found[0] if found else ""
    if unit not in DIVISORS:
        return faces, unit
    divisor, is_marked = DIVISORS[unit], units == unit
    is_bare = ~is_marked & faces.notna() & ~faces.isin([0, *SENTINELS])
    if is_bare.any() and (size := typical_size(faces[is_marked].to_numpy())):
        factor = factor_to_match(typical_size(faces[is_bare].to_numpy()), size, divisor)
        if factor is None:
            raise FairexpError(
                f"Column {numerals.name!r} holds both {numerals[is_marked].iloc[0]!r} and "
                f"{numerals[is_bare].iloc[0]!r}, which may be in different units. Write them in one, "
                "and leave empty a cell that stands for no value."
            )
        if factor == 1:  # they have lost their sign; 99 is then 99%, and no code
            is_marked |= is_bare | faces.between(0, faces[is_marked].max() * 2)
    return faces.mask(is_marked, faces / divisor), unit


def has_one_unit(numerals: pd.Series) -> bool:
    found = set(units_written(numerals)) - {""}
    return len(found) <= 1 or found == {"k", "m"}


def typical_size(numbers: Floats) -> float:
    """The median of the sizes that are not 0, or 0 if there are none."""
    sizes = abs(numbers[abs(numbers) > 0])
    return float(np.median(sizes)) if len(sizes) else 0.0


def factor_to_match(size: float, wanted: float, factor: float) -> float | None:
    """1 or `factor`, if `size` times it is clearly the nearer to `wanted`."""
    steps = np.log(wanted / size) / np.log(factor)
    return 1.0 if abs(steps) < 1 / 3 else factor if abs(steps - 1) < 1 / 3 else None
