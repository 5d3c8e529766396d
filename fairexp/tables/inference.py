"""Fill in what a schema leaves open about how cells are parsed, from the values alone, and parse the table.

Which columns a model may use is settled later, in `repeats` and `screening`. docs/schema.md lists every inference.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from fairexp.arrays import Floats
from fairexp.errors import FairexpError, has_setting, listing, setting
from fairexp.tables.cells import FEW_VALUES, MAX_WORDS, as_text_column, level_keys
from fairexp.tables.codes import usual_codes_beside
from fairexp.tables.dates import (
    AS_NUMBERS,
    AmbiguousDatesError,
    date_format_of,
    first_year_for,
    holds_dates,
    looks_like_dates,
    packed_format,
    read_dates,
)
from fairexp.tables.declared import declared_schema
from fairexp.tables.group_names import with_group_markers
from fairexp.tables.names import as_names, columns_named
from fairexp.tables.numerals import Numerals, marks_seen, read_numerals
from fairexp.tables.other_rows import without_other_rows
from fairexp.tables.parsing import DIVISORS, bare_amounts, in_unit, other_units, parse_category, with_words
from fairexp.tables.reading import RawTable
from fairexp.tables.schema import (
    CATEGORY,
    DATE,
    FEATURE,
    IGNORED,
    MISSING,
    NO_ANSWER,
    NUMBER,
    TEXT,
    Entry,
    Schema,
    schema_line,
)

MIN_SHARE_OF_NUMBERS = 0.9
SAMPLE_ROWS = 5000
# V57 and E888.1, or 0001F. 50K is an amount.
_LETTERED_CODE = r"[A-Za-z]{1,3}-?[0-9][0-9A-Za-z.]*|[0-9]+[A-JLN-Z][0-9A-Z]*"
_ROLES_WITHOUT_CODES = ("label", "person", "split", "membership")


def parse_table(raw: RawTable, options: Mapping[str, Any]) -> tuple[pd.DataFrame, Schema]:
    """The people in a table, with every column parsed, and the schema that was used. `options` are `data` keys."""
    cells, schema = without_other_rows(
        raw.cells, declared_schema(raw.cells, options), options, raw.is_a_sample
    )
    table, schema = parse_columns(replace(raw, cells=cells), schema, options)
    is_filled = table.notna().any(axis=1)
    if not is_filled.any():
        raise FairexpError(f"{raw.source} has no rows under its header.")
    return (table if is_filled.all() else table[is_filled]).reset_index(drop=True), schema


def parse_columns(raw: RawTable, schema: Schema, options: Mapping[str, Any]) -> tuple[pd.DataFrame, Schema]:
    """Every row is kept."""
    cells = raw.cells
    schema = _with_markers(cells, schema, options)
    schema = _with_decimal_mark(raw, schema)
    columns, entries = {}, {}
    for name in map(str, cells.columns):
        entry = schema.entry(name)
        try:
            columns[name], entries[name] = _parse(
                cells[name], entry, schema.missing_in(name), schema.decimal or "."
            )
        except FairexpError:
            if entry.role != IGNORED:
                raise
            columns[name], entries[name] = cells[name].astype("str"), entry
    return pd.DataFrame(columns, cells.index, copy=False), schema.with_entries(entries)


def _with_markers(cells: pd.DataFrame, schema: Schema, options: Mapping[str, Any]) -> Schema:
    """Lists by column in `data.missing` add to a column's words for a blank."""
    given = options["missing"] if isinstance(options.get("missing"), Mapping) else {}
    added = dict(
        zip(columns_named(cells, "data.missing", given), map(as_names, given.values()), strict=False)
    )
    levels = columns_named(cells, "data.within", options.get("within"))
    schema = with_group_markers(cells, schema, levels, added)
    lists = {name: list(dict.fromkeys([*schema.missing_in(name), *words])) for name, words in added.items()}
    schema = schema.with_entries(
        {name: schema.entry(name).setting(missing=words) for name, words in lists.items()}
    )
    # The default lists are written out, so that a user can edit them and a later release cannot change them.
    defaults = {"missing": list(MISSING), "no_answer": list(NO_ANSWER)}
    return schema.setting(**{key: words for key, words in defaults.items() if getattr(schema, key) is None})


def _with_decimal_mark(raw: RawTable, schema: Schema) -> Schema:
    """From the numbers that can be read only one way. An ignored column may settle it, but cannot put it in doubt."""
    evidence: dict[bool, dict[str, str]] = {True: {}, False: {}}  # by whether the column is used
    cells, separator, doubt = raw.cells, raw.separator, ""
    is_new_dialect = None not in (schema.separator, schema.decimal) and separator not in (
        "",
        schema.separator,
    )
    if schema.decimal is not None and not is_new_dialect:
        return schema.setting(separator=schema.separator or separator or None)
    schema = schema.setting(separator=separator or None, decimal=None)
    for name in sorted(map(str, cells.columns)):
        entry, column = schema.entry(name), cells[name].iloc[:: 1 + len(cells) // SAMPLE_ROWS]
        if entry.type not in (None, NUMBER) or column.dtype not in ("str", object) or _holds_lists(column):
            continue
        seen = marks_seen(column, schema.missing_in(name))
        # One word, such as Exempt, among a few numbers does not silence them.
        if seen.words > min(max(1, (1 - MIN_SHARE_OF_NUMBERS) * seen.cells), seen.cells / 2):
            continue
        evidence[entry.role != IGNORED] |= seen.only_under
        # Between commas, 1.234 is a decimal: a file with decimal commas is seldom saved that way.
        unclear = seen.two_readings[seen.two_readings.str.contains("," if separator in (",", "") else "[.,]")]
        if len(unclear) and entry.role != IGNORED:
            doubt = doubt or f"{unclear.min()!r} in column {name!r} could be thousands or decimals"
    marks = evidence[True] or evidence[False]
    if len(evidence[True]) == 2 and not raw.usual_decimal:
        doubt = f"{marks['.']} has a decimal point and {marks[',']} a decimal comma"
    elif len(marks) == 1 and not (
        doubt and "," in marks and separator == ","
    ):  # "1,2" may be a list of codes
        return schema.inferring("decimal", next(iter(marks)), "some numbers can be read only with this mark")
    elif raw.usual_decimal or (separator in ("", ",") and not doubt):
        return schema.inferring("decimal", raw.usual_decimal or ".", "no number shows another mark")
    elif not doubt:
        return schema
    mend = f"Give the decimal mark, '.' or ',', as {setting('data.decimal')}"
    raise FairexpError(
        f"The numbers are ambiguous: {doubt}. {mend if has_setting('data.decimal') else 'Parse them first'}."
    )


def _holds_lists(column: pd.Series) -> bool:
    return column.dtype == object and any(isinstance(cell, list | dict | np.ndarray) for cell in column)


def _parse(cells: pd.Series, entry: Entry, missing: list[str], mark: str) -> tuple[pd.Series, Entry]:
    if entry.type == TEXT:
        return as_text_column(cells).mask(cells == ""), entry
    if entry.type is None and cells.dtype == "category" and entry.role != "time":
        entry = entry.inferring("type", CATEGORY, "the column's own type says so")
    if entry.type is None and holds_dates(cells):
        entry = entry.inferring("type", DATE, "the column's own type says so")
    if entry.type in (None, NUMBER):
        numerals = read_numerals(cells, missing, mark)
        entry = entry if entry.type else _with_type(cells, numerals, entry)
        if entry.type == NUMBER:
            return _parse_numbers(cells, numerals, entry)
    # Dates that no one has asked for are left out, so their format need not be clear.
    is_asked_for = entry.role in (FEATURE, "time") or (entry.role is None and "type" not in entry.reasons)
    if entry.type == DATE and is_asked_for:
        return _parse_dates(cells if holds_dates(cells) else parse_category(cells, missing, False), entry)
    return parse_category(cells, missing), entry


def _with_type(cells: pd.Series, numerals: Numerals, entry: Entry) -> Entry:
    faces, words = numerals.faces[~np.isnan(numerals.faces)], numerals.words
    if entry.role == "time" and (words is not None or not len(faces)):
        return entry.inferring("type", DATE, "it gives the time, and its cells are not all numbers")
    if entry.role == "time":
        try:
            written_as = packed_format(pd.Series(faces, name=cells.name))
        except AmbiguousDatesError as error:
            raise _ask_for_format(error, str(cells.name)) from error
        if written_as != AS_NUMBERS:
            reason = "it gives the time, and every number is a date in digits"
            return entry.inferring("type", DATE, reason).inferring("format", written_as, reason)
    elif entry.role in (None, FEATURE, IGNORED) and _are_dates(faces, words):
        return entry.inferring("type", DATE, "nine cells in ten are written as dates are")
    if words is None and _are_too_long_for_floats(cells, faces):
        return entry.inferring("type", CATEGORY, "its whole numbers are too long to be amounts")
    if numerals.has_unit_words and _are_phrases(numerals):
        return entry.inferring(
            "type", CATEGORY, "it holds a few phrases such as '36 months', or several units"
        )
    if words is None:
        return entry.inferring("type", NUMBER, "every cell is a number or empty")
    if _are_stray_words(words.dropna(), faces):
        return entry.inferring(
            "type", NUMBER, f"over {FEW_VALUES} different numbers, with a few words among them"
        )
    return entry.inferring("type", CATEGORY, "it holds words or lettered codes")


def _are_dates(faces: Floats, words: pd.Series | None) -> bool:
    """Judged on an even sample of the distinct values, in order, so that the order of the rows does not matter."""
    if words is not None and words.count() > len(faces):
        values = np.sort(words.dropna().unique())
    elif (
        len(faces) and faces.max() >= 190_000 and not (faces % 1).any()
    ):  # as a number, a date has six digits
        values = np.unique(faces)
    else:
        return False
    return looks_like_dates(as_text_column(pd.Series(values[:: 1 + len(values) // 200])))


def _are_too_long_for_floats(cells: pd.Series, faces: Floats) -> bool:
    """Whether floats would merge some of the column's values, as they do for ids of 17 digits."""
    if not len(faces) or np.abs(faces).max() < 2**53:
        return False
    written = cells if is_numeric_dtype(cells) else as_text_column(cells).str.extract(r"(\d+)")[0]
    return bool(written.nunique() > len(np.unique(faces)))


def _are_phrases(numerals: Numerals) -> bool:
    """A few values such as 36 months and 60 months serve as well as levels, and so do 5 months and 3 years."""
    is_number = ~np.isnan(numerals.faces)
    is_mostly_worded = 2 * numerals.has_unit("").sum() < is_number.sum()
    has_several_units = len(numerals.units_used) > 1 and numerals.units_used != {"k", "m"}
    return len(np.unique(numerals.faces[is_number])) <= FEW_VALUES or (has_several_units and is_mostly_worded)


def _are_stray_words(words: pd.Series, faces: Floats) -> bool:
    """Words among many different numbers are slips or remarks. Among a few (1, 2, X) they are levels.

    Beside lettered codes (250.83, V57) the numbers are codes too.
    """
    different_numbers = len(np.unique(faces))
    if different_numbers <= FEW_VALUES:
        return False
    rows, cells = words.value_counts(), len(words) + len(faces)
    lettered = rows[rows.index.str.fullmatch(_LETTERED_CODE)]
    if lettered.sum() >= 0.01 * cells or len(lettered) > max(2, 0.01 * (len(rows) + different_numbers)):
        return False
    return bool(level_keys(words).nunique() <= MAX_WORDS or len(faces) >= MIN_SHARE_OF_NUMBERS * cells)


def _parse_numbers(cells: pd.Series, numerals: Numerals, entry: Entry) -> tuple[pd.Series, Entry]:
    name, used = str(cells.name), numerals.units_used
    if entry.unit is None and (len(used) == 1 or used == {"k", "m"}):
        entry = entry.inferring("unit", min(used), "its cells are written with this unit")
    if other_units(numerals, entry):
        raise FairexpError(
            f"Column {name!r} holds numbers in several units: {listing(sorted({*used, entry.unit or min(used)}), 4)}. "
            "Write them in one, or leave the column out."
        )
    if entry.implied_unit is None and entry.unit in DIVISORS and entry.unit != "m":
        entry = _with_implied_unit(name, numerals, entry)
    numbers = in_unit(numerals, entry)
    if entry.codes is None and entry.role not in (*_ROLES_WITHOUT_CODES, IGNORED):
        entry = _with_codes(numbers, entry)
    return with_words(numbers, numerals.words, cells), entry


def _with_implied_unit(name: str, numerals: Numerals, entry: Entry) -> Entry:
    """Among 45% and 38%, 41 is 41%, and so is 0.41. The typical sizes of the two kinds of cell say which it is."""
    bare = np.abs(numerals.faces[bare_amounts(numerals)])
    marked = np.abs(numerals.faces[numerals.has_unit(str(entry.unit)) & (numerals.faces != 0)])
    if not (len(bare) and len(marked)):
        return entry
    # 0 if the two kinds are written at the same size, and 1 if the bare numbers have been scaled already.
    scaled = np.log(np.median(marked) / np.median(bare)) / np.log(DIVISORS[str(entry.unit)])
    if min(abs(scaled), abs(scaled - 1)) >= 1 / 3:
        raise FairexpError(
            f"Column {name!r} holds numbers with and without {entry.unit!r}, which may be in different units. Write "
            f"them in one. If those without it are in that unit too, set {schema_line(name, 'implied_unit', True)}."
        )
    reason = "by the typical sizes of the numbers with and without the unit"
    return entry.inferring("implied_unit", bool(abs(scaled) < 1 / 3), reason)


def _with_codes(numbers: Floats, entry: Entry) -> Entry:
    codes = usual_codes_beside(numbers)
    held = np.intersect1d(codes, numbers[np.isin(numbers, codes)])
    which = f"; it holds {', '.join(f'{code:.0f}' for code in held)}" if len(held) else ""
    return entry.inferring(
        "codes", codes, f"the usual codes for no value that lie far outside its range{which}"
    )


def _parse_dates(cells: pd.Series, entry: Entry) -> tuple[pd.Series, Entry]:
    name = str(cells.name)
    try:
        if entry.format is None:
            entry = entry.inferring("format", date_format_of(cells), "the only format that reads every cell")
        written_as, is_local = str(entry.format), entry.role == "time"
        days = read_dates(cells, written_as, entry.first_year, is_local)
        if (unread := cells.notna() & np.isnan(days)).any():
            raise FairexpError(
                f"Column {name!r} should hold dates, all written as {written_as}, not "
                f"{listing(cells[unread].unique(), 3)}."
            )
    except AmbiguousDatesError as error:
        raise _ask_for_format(error, name) from error
    except FairexpError as error:
        raise FairexpError(
            f"{error} {setting('data.dates')} takes a format by column, and {setting('data.missing')} the words "
            "for no date."
        ) from error
    is_short = "%y" in written_as
    if entry.first_year is None and (first_year := first_year_for(days, is_short)) is not None:
        entry = entry.inferring("first_year", first_year, "the hundred years that are centred on its dates")
        days = read_dates(cells, written_as, first_year, is_local) if is_short else days
    if entry.first_year is None and is_short:
        raise FairexpError(
            f"Column {name!r} has years of two digits, and nothing says which century each is in. Write them with "
            f"four, or give the earliest year that they can mean, as in {schema_line(name, 'first_year', 1930)}."
        )
    return pd.Series(days, cells.index, name=name), entry


def _ask_for_format(error: AmbiguousDatesError, name: str) -> FairexpError:
    return FairexpError(f"{error} Say which: {setting('data.dates', {name: error.formats[0]})}.")
