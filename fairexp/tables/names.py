"""Find columns by name. Letter case, and space against underscore, may differ."""

from collections.abc import Mapping, Sequence

import pandas as pd

from fairexp.errors import FairexpError, setting, unknown_choice


def name_key(name: object) -> str:
    return " ".join(str(name).replace("_", " ").casefold().split())


def as_names(given: object) -> list[str]:
    """Return the value of a setting that takes one name or several as a list of names."""
    if given is None:
        return []
    return [str(name) for name in given] if isinstance(given, list | tuple | Mapping) else [str(given)]


def has_column(table: pd.DataFrame, name: object) -> bool:
    return name in table.columns or name_key(name) in map(name_key, table.columns)


def find_column(table: pd.DataFrame, name: str) -> str:
    """Return a column's name as the table spells it."""
    if name in table.columns:
        return name
    matches = [column for column in table.columns if name_key(column) == name_key(name)]
    if len(matches) != 1:
        raise unknown_choice("column", name, table.columns)
    return str(matches[0])


def find_columns(table: pd.DataFrame, names: str | Sequence[str]) -> list[str]:
    listed = [names] if isinstance(names, str) else names
    return list(dict.fromkeys(find_column(table, name) for name in listed))


def columns_named(table: pd.DataFrame, key: str, given: object) -> list[str]:
    """Do as `find_columns` does for the value `given` of the setting `key`, and name that setting in any error."""
    try:
        return find_columns(table, as_names(given))
    except FairexpError as error:
        raise FairexpError(f"Check {setting(key)}. {error}") from error
