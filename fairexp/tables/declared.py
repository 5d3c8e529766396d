"""What the user has said about a table, in a schema and in the `data` keys. A key overrules the schema."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

import pandas as pd

from fairexp.errors import FairexpError, listing, setting
from fairexp.metrics.groups import as_text
from fairexp.tables.dates import AS_NUMBERS
from fairexp.tables.names import as_names, columns_named, find_column, has_column, name_key
from fairexp.tables.schema import CATEGORY, DATE, FEATURE, IGNORED, NUMBER, Entry, Schema

NO_PERSON = "none"
NEARLY = 0.8
# Where a column has several roles, the last here is the one that its entry shows.
KEY_OF_ROLE = {
    "split": "split", "person": "person", "membership": "membership", "group": "sensitive", "time": "time",
    "weight": "weight", "count": "count", "selected": "selected",
    "offset": "offset", "score": "score", "amount": "amount", "label": "target",
}  # fmt: skip
_KEYS_OF_GROUPS = ("sensitive", "membership")


def with_schema(data: Mapping[str, Any]) -> dict[str, Any]:
    """The `data` keys with the schema's content in place of its path, and its roles for the keys that are empty.

    So a run is named by what the schema says, and a queued job does not depend on the file.
    """
    if data.get("schema") is None:
        return dict(data)
    schema = Schema.of(data["schema"])
    filled = {**data, "schema": schema.to_dict(reasons=False)}
    for role, key in KEY_OF_ROLE.items():
        names = schema.named(role)
        is_given = any(data.get(each) for each in (_KEYS_OF_GROUPS if key in _KEYS_OF_GROUPS else [key]))
        if not names or is_given or key not in data:
            continue
        if len(names) > 1 and key not in _KEYS_OF_GROUPS:
            raise FairexpError(
                f"The schema gives the role {role} to {listing(names)}. Only one column can have it."
            )
        filled[key] = names if key in _KEYS_OF_GROUPS else names[0]
    return filled


def key_for(role: str) -> str:
    """The key that gives a column this role, as a user types it."""
    return role if role in ("score", "amount") else f"data.{KEY_OF_ROLE[role]}"


def columns_by_role(table: pd.DataFrame, options: Mapping[str, Any]) -> dict[str, list[str]]:
    """The table's own spellings of the columns that the keys name, for the roles that have any."""
    found = {}
    for role, key in KEY_OF_ROLE.items():
        names = as_names(options.get(key))
        is_waiver = (
            role == "person"
            and list(map(name_key, names)) == [NO_PERSON]
            and not has_column(table, NO_PERSON)
        )
        if names and not is_waiver:
            found[role] = columns_named(table, key_for(role), names)
    return found


def declared_schema(table: pd.DataFrame, options: Mapping[str, Any]) -> Schema:
    """An entry for each column of the table, which holds only what the user has said."""
    schema = Schema.of(options.get("schema"))
    roles = columns_by_role(table, options)
    entries = dict.fromkeys(map(str, table.columns), Entry()) | _given_entries(table, schema, roles)

    def declare(names: list[str], **values: Any) -> None:
        entries.update({name: entries[name].setting(**values) for name in names})

    def named(key: str) -> list[str]:
        return columns_named(table, f"data.{key}", options.get(key))

    declare(named("categorical") + roles.get("person", []), type=CATEGORY)
    formats = options["dates"] if isinstance(options.get("dates"), Mapping) else {}
    for given, name in zip(as_names(options.get("dates")), named("dates"), strict=False):
        written_as = as_text(formats[given]) if formats.get(given) else entries[name].format
        is_number = written_as == AS_NUMBERS
        declare([name], type=NUMBER if is_number else DATE, format=None if is_number else written_as)
        if entries[name].role == IGNORED:
            declare([name], role=None)
    declare(named("allow"), role=FEATURE)
    declare(named("drop"), role=IGNORED)
    for role, names in roles.items():
        declare(names, role=role)

    if options.get("decimal") is not None:
        schema = schema.setting(decimal=checked_decimal(options["decimal"], "data.decimal"), separator=None)
    if options.get("missing") is not None and not isinstance(options["missing"], Mapping):
        schema = schema.setting(missing=as_names(options["missing"]))
    if options.get("person") is not None:
        schema = schema.setting(copies_are_one_person=False)
    return schema.model_copy(update={"columns": entries})


def checked_decimal(mark: object, key: str) -> str:
    if mark not in (".", ","):
        raise FairexpError(f"{setting(key)} must be '.' or ',', not {mark!r}.")
    return str(mark)


def _given_entries(table: pd.DataFrame, schema: Schema, roles: Mapping[str, list[str]]) -> dict[str, Entry]:
    """The schema's entries under the table's own spellings, less the roles that the keys have taken from them."""
    entries, listed = {}, set(map(name_key, schema.columns))
    is_for_other_roles = any(
        schema.named(role)
        and set(map(name_key, roles.get(role, []))) - set(map(name_key, schema.named(role)))
        for role in ("label", "group")
    )
    for name, entry in schema.columns.items():
        if entry.role not in (None, FEATURE) and not has_column(table, name):
            # One schema serves tables with and without their ids, labels and weights. But a column that the
            # schema lacks, under nearly this name, shows a slip.
            unlisted = [each for each in map(str, table.columns) if name_key(each) not in listed]
            if entry.role != IGNORED or not get_close_matches(name, unlisted, cutoff=NEARLY):
                continue
        try:
            column = find_column(table, name)
        except FairexpError as error:
            raise FairexpError(f"Check {setting('data.schema')}. {error}") from error
        if entry.role in KEY_OF_ROLE and column not in roles.get(str(entry.role), []):
            entry = entry.setting(role=IGNORED)
        elif entry.role == FEATURE and is_for_other_roles:
            entry = entry.setting(role=None)  # it was never screened against this label or these groups
        entries[column] = entry
    return entries
