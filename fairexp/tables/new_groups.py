"""The groups of new rows, parsed and spelt as they were when a model or its thresholds were fitted."""

from collections.abc import Iterable, Mapping

import pandas as pd

from fairexp.tables.cells import as_text_column
from fairexp.tables.columns import loose_key
from fairexp.tables.group_names import named_groups
from fairexp.tables.numerals import read_numerals
from fairexp.tables.parsing import in_unit, parse_category, with_words
from fairexp.tables.schema import NUMBER, Schema


def values_in(names: Iterable[str]) -> list[str]:
    """Return the group names and, for an intersection such as 'f & old', the values that it is made of."""
    return list(dict.fromkeys(value for name in names for value in (name, *name.split(" & "))))


def new_groups(
    cells: pd.DataFrame, cuts: Mapping[str, list[float]], schema: Schema, decimal: str, known: Iterable[str]
) -> pd.DataFrame:
    """Return the group names of new rows.

    `cells` has the sensitive columns under the schema's names, and `known` has the group names from the fit.
    """
    spellings = {loose_key(value): value for value in values_in(known)}
    columns = {}
    for name in map(str, cells.columns):
        entry = schema.entry(name)
        missing = schema.missing_in(name)
        if name in cuts or entry.type == NUMBER:
            numerals = read_numerals(cells[name], missing, decimal)
            columns[name] = with_words(in_unit(numerals, entry), numerals.words, cells[name])
        else:  # next month's export may write FEMALE for female
            text = as_text_column(parse_category(cells[name], missing))
            respelt = {value: spellings.get(loose_key(value), value) for value in text.dropna().unique()}
            columns[name] = text.map(respelt).astype("str")
    return named_groups(pd.DataFrame(columns), cuts, schema)
