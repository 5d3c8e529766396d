"""The groups, levels, periods and labels of a table on an engine.

The engine lists each column's different values. Those are parsed in pandas, by the schema, like any table. The
engine is then told which code each value has. So every row is checked, and there is only one parser.
"""

from dataclasses import dataclass, field
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from fairexp.arrays import Floats, Ids
from fairexp.audit.cells.rows import in_pandas
from fairexp.audit.sources.engine_numbers import number_in
from fairexp.audit.sources.engine_roles import Roles
from fairexp.errors import FairexpError, listing, setting
from fairexp.tables.cells import as_text_column, level_key
from fairexp.tables.dates import as_datetimes
from fairexp.tables.engines import SECONDS, EngineTable
from fairexp.tables.row_roles import LAST_REAL_DAY

MAX_VALUES = 10_000
MAX_COMBINATIONS = 1_000_000
# Every time zone's midnight falls on a quarter of an hour in UTC.
QUARTER_HOUR = 900
DAY = 86_400
ROWS = "rows"
TIME = "time"


@dataclass(frozen=True)
class Survey:
    """The distinct combinations of values in some columns.

    `combinations` has the values as the engine writes them in text, and the number of ROWS that hold each
    combination. `keys` maps the user's name of each column to the engine's.
    """

    keys: dict[str, str]
    combinations: pd.DataFrame

    def lookup(self, codes: Ids, names: list[str] | None = None) -> nw.Expr:
        """Return an expression for each row's code, given the `codes` of the surveyed combinations.

        If the codes depend on only some columns, `names` lists them. A combination is numbered in mixed radix,
        with one digit for each column and 0 for a blank, in the same way on the engine and in numpy.
        """
        combination: nw.Expr = nw.lit(0, nw.Int64)
        numbers = np.zeros(len(self.combinations), dtype=np.int64)
        for key in map(self.keys.__getitem__, names or self.keys):
            places, values = pd.factorize(self.combinations[key])
            place = _replaced(
                nw.col(key).cast(nw.String), values.tolist(), list(range(1, len(values) + 1)), 0
            )
            combination = combination * (len(values) + 1) + place
            numbers = numbers * (len(values) + 1) + places + 1
        code_of = dict(zip(numbers.tolist(), codes[: len(numbers)].tolist(), strict=True))
        return _replaced(combination, list(code_of), list(code_of.values()), -1)


@dataclass(frozen=True)
class Times:
    """The distinct `cells` of the time column, and how many `rows` hold each.

    Times in text or numbers are listed by a `survey`. Typed dates and times are rounded down to days or quarter
    hours, and `starts` has the start of each such interval, in the unit of the column SECONDS.
    """

    cells: pd.Series
    rows: np.ndarray
    survey: Survey | None = None
    starts: Floats | None = None

    def check(self, parsed: pd.Series, is_dated: bool) -> None:
        faults = {"no time": parsed.isna(), "a date centuries ahead": (parsed > LAST_REAL_DAY) & is_dated}
        for fault, has_fault in faults.items():
            if has_fault.any():
                raise FairexpError(
                    f"Column {self.cells.name!r} ({setting('data.time')}) has {fault} in "
                    f"{self.rows[has_fault.to_numpy()].sum():,} rows. Fill them in, or remove them."
                )

    def key_and_period(self, periods: Ids) -> tuple[nw.Expr, nw.Expr]:
        """Given the period of each of `cells`, return two expressions.

        The first makes the column TIME, which the rows are summed by. The second gives the period from that
        column.
        """
        if self.survey is not None:
            ((name, key),) = self.survey.keys.items()
            renamed = Survey({name: TIME}, self.survey.combinations.rename(columns={key: TIME}))
            return nw.col(key), renamed.lookup(periods)
        assert self.starts is not None
        return by_range(nw.col(SECONDS), self.starts, periods[: len(self.starts)]), nw.col(TIME)


@dataclass
class KeyColumns:
    """Lists the values of the columns that divide a table's rows into cells.

    `frame` is the table's frame, with a further column for each number that is cut into bands, and for a typed
    time.
    """

    table: EngineTable
    roles: Roles
    sample: pd.DataFrame
    frame: Any = field(init=False)

    def __post_init__(self) -> None:
        self.frame = self.table.with_seconds(str(self.roles.time)) if self.has_instants else self.table.frame
        if self.roles.cuts:
            self.frame = self.frame.with_columns(
                **{self._key(name): self._band(name) for name in self.roles.cuts}
            )

    @property
    def has_instants(self) -> bool:
        """Whether the time column has a date or datetime type. Text and numbers are looked up by value."""
        return self.roles.time is not None and self.table.type_of(self.roles.time) in (nw.Date, nw.Datetime)

    def survey(self, names: list[str]) -> Survey:
        keys = {name: self._key(name) for name in names}
        counted = self.frame.group_by(*keys.values()).agg(nw.len().alias(ROWS))
        combinations = in_pandas(
            counted.with_columns(nw.col(*keys.values()).cast(nw.String)).head(MAX_COMBINATIONS + 1)
        )
        combinations = combinations.astype(dict.fromkeys(keys.values(), "str")).sort_values(
            list(keys.values()), ignore_index=True
        )
        crowded = [name for name, key in keys.items() if combinations[key].nunique() > MAX_VALUES]
        if crowded or len(combinations) > MAX_COMBINATIONS:
            raise FairexpError(
                f"Column {listing(crowded or names)} has over {MAX_VALUES:,} different values, which is the limit. "
                f"Cast a column of times to a date, and divide numbers into bands with {setting('data.cut')}."
            )
        return Survey(keys, combinations)

    def cells(self, survey: Survey, name: str) -> pd.Series:
        """A surveyed column with the type that pandas would have read it as."""
        texts = survey.combinations[survey.keys[name]].rename(name)
        return texts.astype(float) if name in self.roles.cuts or self._is_numeric(name) else texts

    def rows_with_rare_values(self, survey: Survey) -> list[pd.DataFrame]:
        """Fetch one whole row for each surveyed value that the sample lacks."""
        fetched = []
        for name, key in survey.keys.items():
            if name in self.roles.cuts:
                sampled = self._band_of(self.sample[name].astype(float).to_numpy(), name)
                is_known = self.cells(survey, name).isin(sampled)
            else:
                is_known = _level_keys(self.cells(survey, name)).isin(
                    _level_keys(self.sample[name].drop_duplicates())
                )
            rare = survey.combinations[key][~is_known].dropna().unique().tolist()
            if rare:
                rows = self.frame.filter(nw.col(key).cast(nw.String).is_in(rare)).unique(key)
                fetched.append(self.table.cells(rows.select(*map(self.table.key, self.table.names))))
        return fetched

    def times(self) -> Times:
        name = str(self.roles.time)
        if not self.has_instants:
            survey = self.survey([name])
            return Times(self.cells(survey, name), survey.combinations[ROWS].to_numpy(), survey=survey)
        zone = (
            getattr(self.sample[name].dtype, "tz", None) if self.table.type_of(name) == nw.Datetime else None
        )
        step = QUARTER_HOUR if zone else DAY
        intervals = self.frame.select(stretch=(nw.col(SECONDS) / step).floor())
        counts = in_pandas(intervals.group_by("stretch").agg(nw.len().alias(ROWS)).head(MAX_COMBINATIONS + 1))
        if len(counts) > MAX_COMBINATIONS:
            raise FairexpError(f"The times in column {name!r} cover too many years. Audit fewer at a time.")
        counts = counts.sort_values("stretch")
        starts = counts["stretch"].to_numpy(dtype=float) * step
        cells = as_datetimes(starts / DAY).rename(name)
        if zone:
            cells = cells.dt.tz_localize("UTC").dt.tz_convert(zone)
        return Times(cells, counts[ROWS].to_numpy(), starts=starts)

    def _key(self, name: str) -> str:
        return self.table.key(name) + ("_band" if name in self.roles.cuts else "")

    def _is_numeric(self, name: str) -> bool:
        return self.table.type_of(name).is_numeric() and is_numeric_dtype(self.sample[name])

    def _band(self, name: str) -> nw.Expr:
        """An expression that replaces a number by a representative of its band. A code such as -999 is kept."""
        number = number_in(self.table, name, self.roles)
        cuts = self.roles.cuts[name]
        band = nw.when(~number.is_null()).then(
            by_range(number, np.array([-np.inf, *cuts]), _inside_bands(cuts))
        )
        codes = self.roles.schema.entry(name).codes
        return nw.when(number.is_in(codes)).then(number).otherwise(band) if codes else band

    def _band_of(self, numbers: Floats, name: str) -> Floats:
        cuts = self.roles.cuts[name]
        bands = _inside_bands(cuts)[np.searchsorted(cuts, numbers[~np.isnan(numbers)], side="right")]
        return np.append(np.unique(bands), self.roles.schema.entry(name).codes or [])


def by_range(number: nw.Expr, starts: Floats, results: np.ndarray) -> nw.Expr:
    """The result for the last of the rising `starts` that the number has reached, by binary search."""
    is_new = np.append(True, results[1:] != results[:-1])
    starts = starts[is_new]
    results = results[is_new]
    if len(results) == 1:
        return nw.lit(results[0].item(), nw.Float64 if results.dtype == float else nw.Int32)
    middle = len(results) // 2
    below = by_range(number, starts[:middle], results[:middle])
    above = by_range(number, starts[middle:], results[middle:])
    return nw.when(number < float(starts[middle])).then(below).otherwise(above)


def _inside_bands(cuts: list[float]) -> Floats:
    """A representative number inside each band. Dividing by pi avoids whole numbers, which could be taken for
    codes.
    """
    ends = np.array([cuts[0] - 1, *cuts, cuts[-1] + 1])
    return ends[:-1] + np.diff(ends) / np.pi


def _replaced(values: nw.Expr, old: list[Any], new: list[int], default: int) -> nw.Expr:
    if not old:
        return nw.lit(default, nw.Int64)
    return values.replace_strict(old, new, default=default, return_dtype=nw.Int64).fill_null(default)


def _level_keys(cells: pd.Series) -> pd.Series:
    texts = as_text_column(cells)
    return texts.map({text: level_key(text) for text in texts.dropna().unique()})
