"""The scores, weights and people of a table on an engine, as pandas would parse them. Every row is checked."""

import narwhals as nw
import numpy as np
import pandas as pd

from fairexp.audit.cells.rows import in_pandas
from fairexp.audit.sources.engine_roles import Roles
from fairexp.errors import FairexpError, setting
from fairexp.tables.engines import EngineTable
from fairexp.tables.numerals import face_values
from fairexp.tables.row_roles import codes_error


def number_in(table: EngineTable, name: str, roles: Roles) -> nw.Expr:
    """The column as floats, with null for NaN, for infinity and for a marker such as -999."""
    if not table.type_of(name).is_numeric():
        raise FairexpError(
            f"Column {name!r} should hold numbers, but its type is {table.type_of(name)}. Cast it first."
        )
    number = nw.col(table.key(name)).cast(nw.Float64)
    is_a_number = number.is_finite()
    markers = _numeric_markers(name, roles)
    if markers:
        is_a_number &= ~number.is_in(markers)
    return nw.when(is_a_number).then(number)


def person_in(table: EngineTable, name: str, roles: Roles) -> nw.Expr:
    """An expression for the person id, or null for a blank. Letter case and surrounding spaces are ignored."""
    column = nw.col(table.key(name))
    kind = table.type_of(name)
    if kind.is_float():
        return number_in(table, name, roles)
    text = column.cast(nw.String)
    if not kind.is_numeric():
        column = text = text.str.strip_chars().str.to_lowercase()
    markers = ["", *(marker.strip().lower() for marker in roles.schema.missing_in(name))]
    if kind.is_numeric() and not _numeric_markers(name, roles):
        return column
    return nw.when(~text.is_in(markers)).then(column)


def check_numbers(table: EngineTable, roles: Roles, are_decisions: bool) -> None:
    """Raise if any row has a bad score or weight. All faults are counted in one pass over the table.

    The scores `are_decisions` if the sample's are all 0 or 1. Any other number is then a fault.
    """
    frame = table.frame
    flags: dict[str, nw.Expr] = {}
    if are_decisions:
        score = number_in(table, roles.score, roles)
        flags["no_decision"] = (score != 0) & (score != 1)
    if roles.weight:
        weight = number_in(table, roles.weight, roles)
        flags |= {"no_weight": weight.is_null(), "negative_weight": weight < 0}
    coded = {str(roles.schema.entry(roles.score).role): roles.score, "data.weight": roles.weight}
    coded_columns = {
        key: str(name)
        for key, name in coded.items()
        if name in roles.numbers and roles.schema.entry(str(name)).codes
    }
    has_a_code = {name: _has_a_code(table, name, roles) for name in coded_columns.values()}
    flags |= {f"coded_{table.key(name)}": flag for name, flag in has_a_code.items()}
    if not flags:
        return
    marked = frame.select(**{name: flag.cast(nw.Int64) for name, flag in flags.items()})
    fault_counts = in_pandas(marked.select(nw.all().sum())).astype(float).fillna(0).astype(int).iloc[0]

    for key, name in coded_columns.items():
        count = fault_counts[f"coded_{table.key(name)}"]
        if count:
            distinct_codes = in_pandas(
                frame.filter(has_a_code[name]).select(code=number_in(table, name, roles)).unique()
            )
            raise codes_error(name, distinct_codes["code"].tolist(), count, key)
    count = fault_counts.get("no_decision")
    if count:
        raise FairexpError(
            f"Column {roles.score!r} ({setting('score')}) holds decisions as 0 and 1, but another number in "
            f"{count:,} rows. Mend those rows, or name the number in {setting('data.missing')}."
        )
    for flag, fault in (("no_weight", "no weight"), ("negative_weight", "a negative weight")):
        count = fault_counts.get(flag)
        if count:
            raise FairexpError(
                f"Column {roles.weight!r} ({setting('data.weight')}) has {fault} in {count:,} rows. Weights are 0 "
                "or above. Give 0 to a row that should not count."
            )


def _has_a_code(table: EngineTable, name: str, roles: Roles) -> nw.Expr:
    number = number_in(table, name, roles)
    codes = roles.schema.entry(name).codes or []
    # Codes are whole numbers, and that test is much the quicker.
    return nw.when(number == number.floor()).then(number.is_in(codes))


def _numeric_markers(name: str, roles: Roles) -> list[float]:
    markers = face_values(pd.Series(roles.schema.missing_in(name), dtype="str"), ".").to_numpy()
    return markers[np.isfinite(markers)].tolist()
