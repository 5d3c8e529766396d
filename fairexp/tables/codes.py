"""The numbers that exports write for "no value", such as -999. Only those on a fixed list are ever inferred."""

import numpy as np

from fairexp.arrays import Floats

_NINES = [10.0**digits - 1 for digits in range(2, 10)]
USUAL_CODES = np.array(
    sorted(
        [
            *_NINES,
            997,
            998,
            7777,
            8888,
            9997,
            9998,
            -1,
            -7,
            -8,
            -9,
            -98,
            -998,
            *(-each for each in _NINES[:6]),
        ]
    )
)
RANGES_AWAY = 3
LARGEST_BESIDE_99 = 10
FEWEST_AMOUNTS = 10


def usual_codes_beside(numbers: Floats) -> list[float]:
    """The usual codes that cannot be amounts in a column of these numbers, whether the column holds them or not."""
    amounts = numbers[~np.isnan(numbers)]
    amounts = amounts[~np.isin(amounts, USUAL_CODES)]
    if not len(amounts):
        return []
    least, most = float(amounts.min()), float(amounts.max())
    # A first look at a few rows spares sorting a long column.
    is_varied = least >= 0 and any(
        len(np.unique(part)) >= FEWEST_AMOUNTS for part in (amounts[:200], amounts)
    )
    return usual_codes_outside(least, most, is_never_negative=is_varied)


def usual_codes_outside(least: float, most: float, is_never_negative: bool) -> list[float]:
    if least == most:
        return []
    reach = RANGES_AWAY * (most - least)
    is_code = (least - reach > USUAL_CODES) | (most + reach < USUAL_CODES)
    is_code &= (USUAL_CODES != 99) | (most <= LARGEST_BESIDE_99)  # 99 days or years are common enough
    is_code |= (USUAL_CODES < 0) & is_never_negative
    return [float(code) for code in USUAL_CODES[is_code]]
