"""Which columns of a table on an engine the findings need, and how its sample says that they are parsed."""

from dataclasses import dataclass
from typing import Self

import pandas as pd
from pandas.api.types import is_numeric_dtype

from fairexp.audit.options import AuditOptions
from fairexp.errors import FairexpError, recorded_warnings, setting
from fairexp.tables.cuts import cuts_of_groups, cuts_of_levels
from fairexp.tables.declared import columns_by_role
from fairexp.tables.group_names import plain_columns
from fairexp.tables.inference import parse_table
from fairexp.tables.names import columns_named
from fairexp.tables.parsing import DIVISORS, unit_of
from fairexp.tables.sampling import TableSample
from fairexp.tables.schema import NUMBER, Schema


@dataclass(frozen=True)
class Roles:
    """The names of the columns that the findings need, with the schema that was inferred from the sample.

    `cuts` maps each numeric column of groups or levels to the ends of its bands. `score` may name a column of
    amounts.
    """

    schema: Schema
    groups: list[str]
    levels: list[str]
    cuts: dict[str, list[float]]
    score: str
    label: str | None
    time: str | None
    weight: str | None
    person: str | None
    has_tier_names: bool = False

    @classmethod
    def of(cls, sample: TableSample, options: AuditOptions) -> Self:
        data = options.table_keys
        with recorded_warnings(), sample.named_in_errors():  # the sample's audit will warn again
            table, schema = parse_table(sample.raw, data)
            named = columns_by_role(table, data)
            groups = named.get("group", [])
            levels = columns_named(table, "data.within", data.get("within"))
            if not groups:
                raise FairexpError(f"Name a column as {setting('data.sensitive')}.")
            cuts = cuts_of_groups(plain_columns(table[groups]), table[levels], data.get("cut"))
        single = {
            role: next(iter(named.get(role, [])), None) for role in ("label", "time", "weight", "person")
        }
        cuts |= cuts_of_levels(table[levels], data.get("cut"))
        roles = cls(
            schema,
            groups,
            levels,
            cuts,
            named[options.column_key][0],
            **single,
            has_tier_names=bool(options.tier_names),
        )
        roles._check_units(sample.raw.cells)
        return roles

    @property
    def numbers(self) -> list[str]:
        """The columns that are used as numbers. Every other one is used by its different values."""
        is_a_number = self.schema.entry(self.score).type == NUMBER and not self.has_tier_names
        score = [self.score] if is_a_number else []
        return list(dict.fromkeys([*score, *filter(None, [self.weight]), *self.cuts]))

    @property
    def all(self) -> list[str]:
        others = filter(None, [self.label, self.time, self.weight, self.person])
        return list(dict.fromkeys([*self.groups, *self.levels, self.score, *others]))

    @property
    def has_other_rows(self) -> bool:
        """Whether the table has rows of units or of totals."""
        return bool(self.schema.units_row) or any(
            entry.total_labels for entry in self.schema.columns.values()
        )

    def _check_units(self, cells: pd.DataFrame) -> None:
        for name in self.numbers:
            if is_numeric_dtype(cells[name]) and unit_of(self.schema.entry(name)) in DIVISORS:
                raise FairexpError(
                    f"Column {name!r} holds plain numbers, which an engine takes as they are. Remove its unit from "
                    "the schema."
                )


def can_be_summed(options: AuditOptions) -> bool:
    """Whether the audit can leave the rows where they lie. In every other case, it needs them all in memory."""
    data = options.data
    return (
        bool(options.column) and not (data.get("count") or data.get("membership")) and options.repair is None
    )
