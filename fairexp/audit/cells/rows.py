"""The audited rows, as one frame in pandas, polars, DuckDB or Spark. The audit only ever sums them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd

from fairexp.audit.sources.attributes import Attribute
from fairexp.audit.sources.partitions import Partition
from fairexp.errors import FairexpError, setting
from fairexp.metrics.counts import UNKNOWN_NAME
from fairexp.tables.engines import collected

MAX_CELLS = 5_000_000
# The keys of a cell. Each is a code from 0, or -1 for an unknown label and for a row that got no score.
LEVEL = "level"
PERIOD = "period"
LABEL = "label"  # the true outcome
OUTCOME = "outcome"  # the decision: 0 for refused and 1 for selected, or else the tier

# The optional columns of a row.
VALUE = "value"  # an amount, or a score that is signed so that higher is more favourable
WEIGHT = "weight"
COUNT = "count"  # how many people the row stands for
PERSON = "person"  # an id that one person's rows share


def group_key(place: int) -> str:
    """The key that holds the group by the attribute at this place, or -1 for an unknown group."""
    return f"group_{place}"


@dataclass(frozen=True, eq=False)
class DecisionRows:
    """The audited rows, with groups, levels, periods, labels and decisions as integer codes.

    - `frame` is a narwhals frame. Its columns have fairexp's names, so no user's text is ever part of a query.
    - `keys` are the columns of `frame` that the rows are first summed by.
    - `codes` has an expression of those columns for each key of a cell that `frame` lacks. An engine can then
      turn text into codes once for each cell, and not once for each row.
    - `attributes` are the sensitive columns, and `crossings` their intersections. Only their names are used
      here.
    - `good_label` is the true label that deserves the favourable decision.
    - `boundary` is the lowest OUTCOME that counts as selected. OUTCOME is the decision, and higher is better.
    - `tiers` names each OUTCOME, if there is more than a yes and a no. For amounts, the tiers are the
      quartiles.
    - `is_better_low` is True for an amount that people want to be low, such as a price.
    - `sample` has a row for each sampled person in memory, when amounts are on an engine or in a table of
      counts.
    """

    frame: Any
    keys: list[str]
    attributes: list[Attribute]
    crossings: list[Attribute]
    levels: Partition | None = None
    periods: Partition | None = None
    good_label: int = 1
    boundary: int = 1
    codes: Mapping[str, nw.Expr] = field(default_factory=dict)
    tiers: tuple[str, ...] = ()
    is_of_amounts: bool = False
    is_better_low: bool = False
    sample: "DecisionRows | None" = None

    @property
    def all_attributes(self) -> list[Attribute]:
        return self.attributes + self.crossings

    @property
    def cell_keys(self) -> list[str]:
        return [*map(group_key, range(len(self.all_attributes))), LEVEL, PERIOD, LABEL, OUTCOME]

    @property
    def is_on_an_engine(self) -> bool:
        return isinstance(self.frame, nw.LazyFrame)

    def key_of(self, attribute: Attribute) -> str:
        return group_key([known.name for known in self.all_attributes].index(attribute.name))

    def has(self, column: str) -> bool:
        return column in self._columns

    def code(self, key: str) -> nw.Expr:
        """An expression for each row's code in one key of a cell, such as LEVEL."""
        return self.codes.get(key, nw.col(key))

    @property
    def people_in_row(self) -> nw.Expr:
        return nw.col(COUNT) if self.has(COUNT) else nw.lit(1.0, nw.Float64)

    @property
    def weight_of_row(self) -> nw.Expr:
        return self.people_in_row * nw.col(WEIGHT) if self.has(WEIGHT) else self.people_in_row

    def summed(self, sums: Mapping[str, nw.Expr], further_keys: Mapping[str, nw.Expr]) -> Any:
        """A frame of sums by the keys of a cell, still in the engine. Two rows may have the same keys."""
        rows = self.frame.with_columns(**further_keys, **sums)
        summed = rows.group_by(*self.keys, *further_keys).agg(nw.col(*sums).sum())
        return summed.with_columns(**self.codes) if self.codes else summed

    def totals(self, sums: Mapping[str, nw.Expr], further_keys: Mapping[str, nw.Expr]) -> pd.DataFrame:
        """Run `summed`, and return one pandas row for each cell, sorted by the keys."""
        keys = [*self.cell_keys, *further_keys]
        table = in_pandas(self.summed(sums, further_keys).select(*keys, *sums).head(MAX_CELLS + 1))
        if len(table) > MAX_CELLS:
            raise FairexpError(
                f"The groups, levels and periods divide the rows into over {MAX_CELLS:,} cells, which is the limit. "
                f"Audit fewer sensitive columns at a time, or give a longer {setting('period')}."
            )
        table = table.astype(dict.fromkeys(keys, np.int64) | dict.fromkeys(sums, float))
        return table.groupby(keys, as_index=False).sum()

    def without(self, people: list[dict[str, str]]) -> Self:
        """Return the rows without some people. Each entry of `people` maps every sensitive column to a group name."""

        def is_of(attribute: Attribute, group: str) -> nw.Expr:
            codes = {name: code for code, name in enumerate(attribute.groups.names)} | {UNKNOWN_NAME: -1}
            return self.code(self.key_of(attribute)) == codes.get(group, -2)  # a sample may lack the group

        frame = self.frame
        for groups in people:
            matches = (is_of(column, groups[column.name]) for column in self.attributes)
            frame = frame.filter(~nw.all_horizontal(*matches, ignore_nulls=False))
        return replace(self, frame=frame, sample=self.sample and self.sample.without(people))

    @cached_property
    def _columns(self) -> list[str]:
        return self.frame.collect_schema().names()


def in_pandas(frame: Any) -> pd.DataFrame:
    """Run a query whose result is small."""
    return (collected(frame) if isinstance(frame, nw.LazyFrame) else frame).to_pandas()
