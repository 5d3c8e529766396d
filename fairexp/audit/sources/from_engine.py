"""The decisions in a table on an engine. A sample is audited as any table is, and the findings come from every row."""

from collections import Counter
from dataclasses import replace

import narwhals as nw
import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from fairexp.audit.cells.rows import LABEL, LEVEL, PERIOD, PERSON, WEIGHT, group_key
from fairexp.audit.options import AuditOptions
from fairexp.audit.sources.audited import AuditedDecisions
from fairexp.audit.sources.engine_keys import TIME, KeyColumns, Survey, Times
from fairexp.audit.sources.engine_numbers import check_numbers, number_in, person_in
from fairexp.audit.sources.engine_roles import Roles, can_be_summed
from fairexp.audit.sources.from_table import NO_LABEL_KEYS, audit_cells, audit_parsed
from fairexp.audit.sources.population import SCORE, Coded, coded, with_every_row
from fairexp.audit.sources.score_column import read_scores
from fairexp.errors import FairexpError, recorded_warnings, setting
from fairexp.tables.cells import as_measured, as_text_column
from fairexp.tables.engines import EngineTable
from fairexp.tables.inference import parse_columns, parse_table
from fairexp.tables.labelled import with_roles
from fairexp.tables.names import as_names
from fairexp.tables.people import check_no_one_repeats
from fairexp.tables.reading import RawTable
from fairexp.tables.sampling import TableSample
from fairexp.tables.streams import LARGE_ROWS
from fairexp.tables.target import NO_LABEL

GROUPS = "groups"


def audit_engine_table(table: EngineTable, options: AuditOptions) -> AuditedDecisions:
    """For a user's own frame."""
    if not can_be_summed(options):
        if table.rows > LARGE_ROWS:
            raise FairexpError(
                f"A table of over {LARGE_ROWS:,} rows needs a column of scores or decisions as {setting('score')}, "
                f"and takes neither {setting('data.count')} nor {setting('data.membership')}."
            )
        return audit_cells(RawTable(table.cells(table.frame), "the table", usual_decimal="."), options)
    sample = table.sample(options.seed)
    roles = Roles.of(sample, options)
    if roles.has_other_rows:
        raise FairexpError("The table has rows of units or of totals. Filter them out first.")
    return audit_on_engine(table, sample, roles, options)


def audit_on_engine(
    table: EngineTable,
    sample: TableSample,
    roles: Roles,
    options: AuditOptions,
    has_every_value: bool = False,
) -> AuditedDecisions:
    """Unless the sample `has_every_value` of the groups, levels and labels, rows with the rare ones are added to it."""
    table = table.without_empty_rows(roles.score)
    columns = KeyColumns(table, roles, sample.raw.cells)
    surveys = _surveys(columns)
    if not has_every_value:
        sample = sample.with_rows(
            [rows for each in surveys.values() for rows in columns.rows_with_rare_values(each)]
        )
    times = columns.times() if roles.time else None
    check_numbers(table, roles, not (options.amount or options.tiers) and _holds_0_and_1(sample, roles))
    values = _parsed_values(columns, surveys, times, sample, options)
    audited = _audit_of_sample(sample, options)
    with recorded_warnings():  # the sample has given the same ones
        with_cuts = options.model_copy(update={"data": options.data | {"cut": roles.cuts}})
        found = coded(values, audited.schema, with_cuts)

    further = {SCORE: _scores(columns, surveys, values, options)}
    if roles.weight:
        further[WEIGHT] = number_in(table, roles.weight, roles)
    if roles.person:
        further[PERSON] = person_in(table, roles.person, roles)
    keys = [key for role, survey in surveys.items() if role != SCORE for key in survey.keys.values()]
    codes = _codes(surveys, found)
    if times is not None:
        further[TIME], codes[PERIOD] = times.key_and_period(found.codes[PERIOD])
        keys.append(TIME)
    return with_every_row(audited, columns.frame.with_columns(**further), keys, codes, found, options)


def _surveys(columns: KeyColumns) -> dict[str, Survey]:
    roles = columns.roles
    decisions = [] if roles.score in roles.numbers else [roles.score]
    names = {GROUPS: roles.groups, LEVEL: roles.levels, LABEL: as_names(roles.label), SCORE: decisions}
    uses = Counter([*as_names(roles.time), *(name for each in names.values() for name in each)])
    if twice := [name for name, count in uses.items() if count > 1]:
        raise FairexpError(
            f"In a table like this, column {twice[0]!r} can have only one role. Give the other to a copy."
        )
    return {role: columns.survey(each) for role, each in names.items() if each}


def _holds_0_and_1(sample: TableSample, roles: Roles) -> bool:
    with recorded_warnings():
        scores = parse_columns(replace(sample.raw, cells=sample.raw.cells[[roles.score]]), roles.schema, {})[
            0
        ]
    return set(as_measured(scores[roles.score]).dropna()) == {0, 1}


def _audit_of_sample(sample: TableSample, options: AuditOptions) -> AuditedDecisions:
    data = options.table_keys
    with recorded_warnings() as warned, sample.named_in_errors():
        frame, schema = parse_table(sample.raw, data)
        with recorded_warnings():
            check_no_one_repeats(
                with_roles(frame, schema, data | NO_LABEL_KEYS, needs_label=False), frame, sample.share
            )
        audited = audit_parsed(frame, schema.setting(copies_are_one_person=False), options)
    return replace(audited, cautions=list(map(sample.said_of_it, audited.cautions + warned)))


def _parsed_values(
    columns: KeyColumns,
    surveys: dict[str, Survey],
    times: Times | None,
    sample: TableSample,
    options: AuditOptions,
) -> pd.DataFrame:
    """One table that starts with each survey's rows, in its own columns. A shorter survey's rows repeat."""
    roles, parsed = columns.roles, {}
    with recorded_warnings():
        schema = parse_table(sample.raw, options.table_keys)[1]

        def parse(cells: pd.Series) -> pd.Series:
            return parse_columns(replace(sample.raw, cells=cells.to_frame()), schema, {})[0].iloc[:, 0]

        for survey in surveys.values():
            for name in survey.keys:
                cells, sampled = columns.cells(survey, name), sample.raw.cells[name]
                if name not in roles.cuts:
                    # Among the sample's cells, each value takes the spelling that it has there.
                    before = sampled.astype(float) if is_numeric_dtype(cells) else as_text_column(sampled)
                    cells = parse(pd.concat([before, cells], ignore_index=True)).tail(len(cells))
                parsed[name] = cells
        if times is not None:
            parsed[str(roles.time)] = days = parse(times.cells)
            times.check(as_measured(days), is_dated=bool(schema.entry(str(roles.time)).format))
    length = max(map(len, parsed.values()))
    places = {name: np.arange(length) % len(cells) for name, cells in parsed.items()}
    return pd.DataFrame(
        {name: cells.iloc[places[name]].reset_index(drop=True) for name, cells in parsed.items()}
    )


def _scores(
    columns: KeyColumns, surveys: dict[str, Survey], values: pd.DataFrame, options: AuditOptions
) -> nw.Expr:
    name = columns.roles.score
    if SCORE not in surveys:
        return number_in(columns.table, name, columns.roles)
    key, found = surveys[SCORE].keys[name], surveys[SCORE].found
    decisions = read_scores(values[name], options).scores.head(len(found))
    score: nw.Expr = nw.lit(None, nw.Float64)
    for each in decisions.dropna().unique().tolist():
        has_it = nw.col(key).cast(nw.String).is_in(found[key][decisions == each].tolist())
        score = nw.when(has_it).then(nw.lit(each, nw.Float64)).otherwise(score)
    return score


def _codes(surveys: dict[str, Survey], found: Coded) -> dict[str, nw.Expr]:
    codes: dict[str, nw.Expr] = {PERIOD: nw.lit(0), LEVEL: nw.lit(0), LABEL: nw.lit(NO_LABEL)}
    codes |= {key: surveys[key].lookup(found.codes[key]) for key in (LEVEL, LABEL) if key in surveys}
    for place, attribute in enumerate(found.attributes + found.crossings):
        codes[group_key(place)] = surveys[GROUPS].lookup(attribute.groups.codes, list(attribute.columns))
    return codes
