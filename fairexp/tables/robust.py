"""Encode a user's numbers so that no wild cell, code for "unknown" or long tail flattens the others.

Everything is worked out from the distinct values and their shares of the weight. So a whole-number weight
acts as that many rows, and the weights' unit does not matter.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from fairexp.arrays import Floats
from fairexp.metrics.groups import as_text
from fairexp.tables.cells import FEW_VALUES, MAX_WORDS, holds_numbers, level_keys, numbers_and_words
from fairexp.tables.columns import EMPTY_LEVEL, LevelColumn, NumberColumn, Slot, are_rare
from fairexp.tables.dates import DAYS_IN_A_YEAR
from fairexp.tables.parsing import unit_of
from fairexp.tables.schema import Entry

FAR = 2.0  # a gap this many times as wide as all the values before it sets the later ones apart
FAR_AMONG_FEW = 10.0
MIN_SHARE_OF_A_CODE = 0.005
MAX_SHARE_OF_WILD_CELLS = 0.05
TAIL = 0.05
SKEW = 3.0
HUGE = 1e150  # its square is still finite


@dataclass(frozen=True, kw_only=True)
class RobustColumn(NumberColumn):
    """A number held between `floor` and `ceiling`, less its mean `low`, over its standard deviation `span`.

    The usual values run from `least` to `most`. A long tail gets a second feature, asinh((x - origin) / unit),
    standardised: `log` holds the origin, unit, mean and deviation. Each of `codes` and `words` gets an
    indicator, and counts as the median. The schema's other codes are `blank_codes`, which count as blanks.
    With a `date_format`, the numbers are days. `unit` is what they were written with.

    A batch is checked against `sizes`, the quartiles of the numbers that are not 0, and `share_within_0_and_1`.
    Encodings of earlier releases lack these.
    """

    floor: float
    ceiling: float
    least: float
    most: float
    log: list[float] = field(default_factory=list)
    codes: list[float] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    date_format: str | None = None
    unit: str | None = None
    sizes: list[float] | None = None
    blank_codes: list[float] = field(default_factory=list)
    share_within_0_and_1: float | None = None

    @property
    def feature_names(self) -> list[str]:
        others = [*(["(log)"] if self.log else []), *self._marks, *([EMPTY_LEVEL] if self.has_empty else [])]
        return [self.name, *(f"{self.name}_{other}" for other in others)]

    @property
    def slot_count(self) -> int:
        return 1 + bool(self.log) + bool(self._marks or self.has_empty)

    @property
    def usual_range(self) -> tuple[float, float]:
        return self.least, self.most

    def describe(self) -> str:
        notes = [
            *(["a long tail"] if self.log else []),
            *(["empty cells"] if self.has_empty else []),
            *([f"an indicator for {', '.join(self._marks)}"] if self._marks else []),
        ]
        kind = "a date, as elapsed days" if self.date_format else "a number"
        if "%y" in (self.date_format or ""):
            first, last = (1970 + day // DAYS_IN_A_YEAR for day in self.usual_range)
            kind += f", taken to run from {first:.0f} to {last:.0f}"
        return f"{kind}, with {' and '.join(notes)}" if notes else kind

    def numbers(self, column: pd.Series) -> Floats:
        return self._read(column)[0]

    def measures(self, column: pd.Series) -> Floats:
        numbers, marks = self._read(column)
        return np.where(marks >= 0, np.nan, numbers)

    def native(self, column: pd.Series) -> Floats:
        """Each word is a value below the others, so that a tree can tell it from a blank."""
        numbers, marks = self._read(column)
        below = min([self.floor, self.least, *self.codes]) - self.span * (1 + marks)
        numbers = numbers if self.has_empty else np.where(np.isnan(numbers), self.median, numbers)
        return np.where(marks >= len(self.codes), below, numbers)

    @property
    def native_marks(self) -> dict[str, float]:
        """By each code and word, the value that `native` gives it."""
        cells = pd.Series([*self.codes, *self.words], dtype=object)
        return dict(zip(self._marks, self.native(cells).tolist(), strict=True))

    def is_blank(self, column: pd.Series) -> NDArray[np.bool_]:
        """Whether each cell is empty, or holds a word or a code for "unknown" that training never saw."""
        numbers, marks = self._read(column)
        return np.isnan(numbers) & (marks < 0)

    def slots(self, column: pd.Series) -> Iterator[Slot]:
        numbers, marks = self._read(column)
        empty = np.isnan(numbers) & (marks < 0)
        filled = np.where(empty | (marks >= 0), self.median, numbers)
        scaled = (filled.clip(self.floor, self.ceiling) - self.low) / self.span
        yield 0, scaled, 0 if self.has_empty else int(empty.sum())
        if self.log:
            origin, unit, mean, deviation = self.log
            yield 1, (np.arcsinh((filled.clip(self.least, self.most) - origin) / unit) - mean) / deviation, 0
        if self._marks or self.has_empty:
            marks = np.where(empty & self.has_empty, len(self._marks), marks)
            yield 1 + bool(self.log) + np.maximum(marks, 0), marks >= 0, 0

    def is_wild(self, numbers: Floats) -> NDArray[np.bool_]:
        """Whether each number lies far from all the usual ones."""
        reach = FAR * (self.most - self.least) or np.inf
        return (numbers < self.least - reach) | (numbers > self.most + reach)

    @property
    def _marks(self) -> list[str]:
        return [*map(as_text, self.codes), *self.words]

    def _read(self, column: pd.Series) -> tuple[Floats, NDArray[np.intp]]:
        """The numbers, and each cell's place among the codes and words, or -1."""
        numbers, words = _numbers(column)
        if self.blank_codes:
            numbers = np.where(np.isin(numbers, self.blank_codes), np.nan, numbers)
        marks = np.full(len(column), -1)
        for place, code in enumerate(self.codes):
            marks[numbers == code] = place
        if words is not None:
            places = level_keys(pd.Series(self.words, dtype="str"))
            known = pd.Index(places).get_indexer(level_keys(words))
            marks = np.where(known >= 0, len(self.codes) + known, marks)
        return numbers, marks


def fit_robust_column(
    column: pd.Series, weights: Floats, entry: Entry, people: NDArray[Any] | None = None
) -> RobustColumn | LevelColumn:
    """For a parsed column. Every weight is above 0. Given each row's person, no one's own value is kept."""
    numbers, words = _numbers(column) if holds_numbers(column) else (np.array([]), None)
    is_code = np.isin(numbers, entry.codes or [])
    is_amount = ~np.isnan(numbers) & ~is_code
    if not is_amount.any():
        return LevelColumn.fit_robustly(column, weights, people)
    if words is not None and people is not None:
        places, keys = pd.factorize(level_keys(words))
        words = words.mask(np.append(are_rare(places, len(keys), people), False)[places])
    kept_words, is_word = ([], False) if words is None else _commonest(words, weights)
    code_shares = (
        pd.Series(weights[is_code]).groupby(numbers[is_code]).sum() / weights[is_amount | is_code].sum()
    )
    common_codes = code_shares.index[code_shares >= MIN_SHARE_OF_A_CODE - 1e-12].tolist()
    is_filled = is_amount | is_word | np.isin(numbers, common_codes)
    places, values = pd.factorize(numbers[is_amount], sort=True)
    mass = np.bincount(places, weights[is_amount]).astype(np.float64)
    is_usual = ~_are_wild(values, mass / mass.sum())
    values, mass = values[is_usual], mass[is_usual]
    # A rare code counts as a blank, but it is too rare to give the column an indicator for blanks.
    is_empty = ~(is_filled | is_code)
    return RobustColumn(
        name=str(column.name),
        has_empty=bool(is_empty.any()),
        empty_share=round(float(np.average(is_empty, weights=weights)), 9),
        unit=unit_of(entry) or None,
        sizes=_sizes(values, mass),
        share_within_0_and_1=round(float(mass[(values >= 0) & (values <= 1)].sum() / mass.sum()), 2),
        codes=common_codes,
        blank_codes=sorted(set(entry.codes or []) - set(common_codes)),
        words=kept_words,
        date_format=entry.format,
        **_scaling(values, mass),
    )


def _commonest(words: pd.Series, weights: Floats) -> tuple[list[str], NDArray[np.bool_]]:
    """The words that get an indicator, and the cells that hold one."""
    keys = level_keys(words).array
    kept = pd.Series(weights).groupby(keys).sum().nlargest(MAX_WORDS).index
    return sorted(words.groupby(keys).min()[kept]), pd.Series(keys).isin(kept).to_numpy()


def _numbers(column: pd.Series) -> tuple[Floats, pd.Series | None]:
    if is_numeric_dtype(column):
        return column.to_numpy(dtype=float, na_value=np.nan).clip(-HUGE, HUGE), None
    numbers, words = numbers_and_words(column)
    return numbers.to_numpy().clip(-HUGE, HUGE), words


def _are_wild(values: Floats, shares: Floats) -> NDArray[np.bool_]:
    """Which of the distinct values are rare and far from the others, so that they should not set the scale."""
    is_wild = np.zeros(len(values), dtype=bool)
    half = max(1, (len(values) - 1) // 2)
    if len(values) < 3:
        return is_wild
    # Start from the narrowest stretch that holds half of the values, and go outwards until a gap is too wide.
    first = int(np.argmin(values[half:] - values[:-half]))
    above = _past_a_gap(values, first, first + half)
    below = _past_a_gap(-values[::-1], len(values) - 1 - first - half, len(values) - 1 - first)
    for far in (above, below[::-1]):
        if shares[far].sum() <= MAX_SHARE_OF_WILD_CELLS + 1e-12:
            is_wild |= far
    return is_wild


def _past_a_gap(values: Floats, first: int, last: int) -> NDArray[np.bool_]:
    far = FAR if len(values) > FEW_VALUES else FAR_AMONG_FEW
    wide = np.diff(values[last:]) > far * (values[last:-1] - values[first])
    return np.concatenate([np.zeros(last + 1, dtype=bool), np.logical_or.accumulate(wide)])


def _scaling(values: Floats, mass: Floats) -> dict[str, Any]:
    median = _quantile(values, mass, 0.5)
    # Where most rows hold one value, such as 0, the tails are those of the others.
    others = mass <= mass.sum() / 2
    kept = others if others.any() else ~others
    low, high = (_quantile(values[kept], mass[kept], share) for share in (TAIL, 1 - TAIL))
    low, high = min(low, median), max(high, median)
    floor, ceiling = low - (high - low), high + (high - low)
    mean, deviation = _moments(values.clip(floor, ceiling), mass)
    is_cut = mass[(values < floor) | (values > ceiling)].sum() > MIN_SHARE_OF_A_CODE * mass.sum()
    log = []
    if len(values) > FEW_VALUES and (is_cut or high - median > SKEW * (median - low)):
        origin = max(float(values[0]), 0.0)
        distances = abs(values - origin)
        order = np.argsort(distances, kind="stable")[int((distances == 0).any()) :]
        unit = max(_quantile(distances[order], mass[order], TAIL), 1 / HUGE)
        log = [origin, unit, *_moments(np.arcsinh((values - origin) / unit), mass)]
    ends = {"floor": floor, "ceiling": ceiling, **_ends(values)}
    return {"low": mean, "span": deviation, "median": median, "log": log, **ends}


def _ends(values: Floats) -> dict[str, float]:
    """Rounded outwards to two digits of their distance, as the very highest income is someone's own."""
    least, most = float(values[0]), float(values[-1])
    if len(values) > FEW_VALUES:
        digits = 1 - int(np.floor(np.log10(most - least)))
        step = 10.0 ** -min(digits, 300)
        least, most = (
            min(least, round(least // step * step, digits)),
            max(most, round(-(-most // step) * step, digits)),
        )
    return {"least": least, "most": most}


def _sizes(values: Floats, mass: Floats) -> list[float]:
    order = np.argsort(abs(values), kind="stable")[int((values == 0).any()) :]
    quartiles = (_quantile(abs(values[order]), mass[order], share) for share in (0.25, 0.5, 0.75))
    return [float(f"{each:.4g}") for each in quartiles] if len(order) else []


def _quantile(values: Floats, mass: Floats, share: float) -> float:
    return float(values[np.searchsorted(mass.cumsum(), (share - 1e-12) * mass.sum())])


def _moments(values: Floats, mass: Floats) -> tuple[float, float]:
    if not np.ptp(values):
        return float(values[0]), 1.0
    shares = mass / mass.sum()
    mean = float(shares @ values)
    return mean, float(np.sqrt(shares @ (values - mean) ** 2)) or 1.0
