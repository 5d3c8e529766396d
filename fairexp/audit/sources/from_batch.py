"""The decisions that a run's model makes for a new batch, which may have no true outcomes yet."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from fairexp.audit.cautions import recorded_warnings
from fairexp.audit.options import BATCH_KEYS, AuditOptions
from fairexp.audit.sources.attributes import check_two_groups
from fairexp.audit.sources.audited import AuditedDecisions, Origin
from fairexp.audit.sources.counted import repeated
from fairexp.audit.sources.direction import ONE_SIDED, only_side_with_outcomes
from fairexp.audit.sources.from_run import attributes_of_run
from fairexp.audit.sources.partitions import MAX_PARTS, Partition, levels_in, periods_of, span_of, times_in
from fairexp.errors import FairexpError, listing, warn
from fairexp.metrics.groups import UNKNOWN, Groups, encode_groups
from fairexp.metrics.sample import Sample
from fairexp.runs.folder import RunFolder
from fairexp.runs.record import RunInfo
from fairexp.storage import digest
from fairexp.tables.cells import as_text_column
from fairexp.tables.conforming import LOST, OTHER_UNIT, RETYPED, Fault
from fairexp.tables.cuts import cuts_by_column
from fairexp.tables.encoding import TableEncoder
from fairexp.tables.headers import name_key
from fairexp.tables.labelled import answered, named_groups
from fairexp.tables.new_rows import read_new_rows
from fairexp.tables.reading import check_file, find_column, find_columns, table_digest
from fairexp.tables.row_roles import NO_PERSON, as_names
from fairexp.tables.sources import missing_markers, with_roles
from fairexp.tables.target import known_labels

_FAULTS = {
    LOST: "is lost: absent, or far emptier than in training",
    RETYPED: "holds another kind of value than in training",
    OTHER_UNIT: "seems to be in another unit than in training",
}


def audit_batch(before: AuditedDecisions, options: AuditOptions) -> AuditedDecisions:
    """`before` is the audit of the run itself, whose threshold the batch is decided at."""
    trained = before.origin.model
    assert trained is not None
    folder, data = RunFolder(trained.run), before.data
    if (info := folder.info).data.kind != "table":
        raise FairexpError(
            "input= takes a table. For pictures or texts, audit the scores that `fairexp predict` writes."
        )
    model, digests = trained.load(), _digests(options.inputs)
    assert model.encoder is not None
    encoder = replace(
        model.encoder, columns=model.encoder.columns + ([model.offset.as_column] if model.offset else [])
    )
    asked = {key: options.data[key] for key in BATCH_KEYS if options.data.get(key)}
    roles = data | {"target": info.data.target, "sensitive": info.data.sensitive} | asked
    has_na = any(name_key(part) == "na" for name in info.data.groups for part in name.split(" & "))
    with recorded_warnings() as warned:
        parts, faults = zip(
            *(_read(encoder, source, roles, has_na) for source in options.inputs), strict=True
        )
        rows = _joined(parts)
        labels = _labels(_column(rows, roles["target"] if before.has_labels else None), info, len(rows))
        sample, sensitive = _sample(rows, labels.clip(min=0), roles, before, info)
        is_cut = len(parts) == 1 and (options.period is not None or "time" in asked)
        is_timed = "time" in asked or is_cut or _column(rows, data.get("time")) is not None
        times = times_in(rows, data | asked) if is_timed else None
        periods = periods_of(times, options.period) if is_cut else _by_file(options.inputs, parts)
    attributes, crossings = attributes_of_run(info, sample, sensitive)
    try:
        check_two_groups(attributes, every_row := np.arange(len(rows)))
    except FairexpError as error:
        raise FairexpError(f"The target cannot be checked on this batch. {error}") from error

    for source, own in zip(options.inputs, faults, strict=True):
        for fault in own:  # in full for the terminal alone, as it can quote cells
            warn(f"{source.name}: {fault}")
    said = [
        tuple(f"In {source.name}, column {each.column!r} {_FAULTS[each.kind]}." for each in own)
        for source, own in zip(options.inputs, faults, strict=True)
    ]
    logits = np.concatenate([model.logits(part) for part in parts])
    everyone = AuditedDecisions(
        data=data,
        fingerprint=digest([before.fingerprint, digests, asked]),
        origin=Origin("batch", model=trained, files=tuple(each.name for each in options.inputs)),
        target=None,
        labels=replace(before.labels, codes=sample.labels),
        attributes=attributes,
        crossings=crossings,
        scores=expit(logits),
        probabilities=model.probabilities(logits) if model.calibration else None,
        scored=every_row,
        threshold=before.threshold,
        favourable=before.favourable,
        features=pd.DataFrame(index=rows.index),
        cautions=[*before.cautions, *warned, *chain(*said[:-1])],
        faults=(*said[-1], *_absent_roles(rows, roles)),
        aim=before.aim,
        levels=levels_in(rows, data | asked),
        periods=periods,
        span=span_of(times),
        rows=rows.rename(columns={find_column(rows, name): name for name in model.encoder.native_names}),
        encoder=model.encoder,
        before=before,
    )
    if not len(known := np.flatnonzero(labels >= 0)):
        return everyone
    if only_side_with_outcomes(everyone.decisions[known], everyone.decisions) is not None:
        return replace(everyone, cautions=[*everyone.cautions, ONE_SIDED])
    unlabelled = everyone if len(known) < len(rows) else None
    return replace(everyone, target=before.target, scored=known, with_unlabelled=unlabelled)


def _digests(sources: list[Path]) -> list[str]:
    if len(sources) > MAX_PARTS:
        raise FairexpError(f"input= names {len(sources):,} batches, and the limit is {MAX_PARTS}.")
    digests = [table_digest(check_file(source)) for source in sources]
    if twice := [source for source, own in zip(sources, digests, strict=True) if digests.count(own) > 1]:
        raise FairexpError(f"These batches are the same rows, which must count once: {listing(twice, 4)}.")
    return digests


def _read(
    encoder: TableEncoder, source: Path, data: dict[str, Any], has_na: bool
) -> tuple[pd.DataFrame, list[Fault]]:
    spelling = {"missing": missing_markers(data), "usual_decimal": data.get("decimal")}
    kept_as_text = [*as_names(data.get("person")), *as_names(data.get("dates"))]
    groups = [*as_names(data["sensitive"]), *as_names(data.get("within"))]
    new = read_new_rows(
        encoder, source, groups=groups, with_na=groups if has_na else [], categories=kept_as_text, **spelling
    )
    if new.summary:
        warn(f"In {source.name}, {new.summary}")
    rows = new.table[new.table.notna().any(axis=1)].reset_index(drop=True)
    return repeated(rows, data["count"]) if data.get("count") else rows, new.faults


def _absent_roles(rows: pd.DataFrame, roles: dict[str, Any]) -> list[str]:
    """Without its weights a target is another one, and without its people every interval may be too narrow."""
    return [
        f"The batch has no column {name!r}. If each row is one person of equal weight, give data.{key}=none."
        for key in ("weight", "person")
        if (name := roles.get(key)) and name_key(name) != NO_PERSON and _column(rows, name) is None
    ]


def _joined(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One month's export may spell a header otherwise, or hold words where another's has only numbers."""
    names = {name_key(name): name for part in parts[::-1] for name in part}
    rows = pd.concat(
        [part.rename(columns=lambda name: names[name_key(name)]) for part in parts], ignore_index=True
    )
    return rows.assign(**{name: as_text_column(rows[name]) for name in rows if rows[name].dtype == object})


def _by_file(sources: list[Path], parts: Sequence[pd.DataFrame]) -> Partition | None:
    if len(sources) == 1:
        return None
    stems = [source.stem for source in sources]
    names = stems if len(set(stems)) == len(stems) else list(map(str, sources))
    return Partition("batch", tuple(names), np.repeat(np.arange(len(parts)), list(map(len, parts))))


def _column(rows: pd.DataFrame, name: object) -> pd.Series | None:
    return rows[find_column(rows, str(name))] if name and name_key(str(name)) in map(name_key, rows) else None


def _labels(column: pd.Series | None, info: RunInfo, rows: int) -> NDArray[np.int64]:
    """-1 where the outcome is not known."""
    if column is None:
        return np.full(rows, -1)
    positive, negative = (info.config["data"].get(key) for key in ("positive", "negative"))
    positive = info.data.positive if positive is None else positive
    return known_labels(
        column, positive, info.data.negative if negative is None else negative, negative is None
    )


def _sample(
    rows: pd.DataFrame,
    labels: NDArray[np.int64],
    asked: dict[str, Any],
    before: AuditedDecisions,
    info: RunInfo,
) -> tuple[Sample, pd.DataFrame | None]:
    try:
        cells = rows[columns := find_columns(rows, as_names(asked["sensitive"]))]
    except FairexpError as error:
        raise FairexpError(
            f"A batch is checked by group, so it needs the run's sensitive columns. {error} If they have other "
            "names here, give those as data.sensitive."
        ) from error
    if len(columns) != len(info.data.sensitive):
        raise FairexpError(f"data.sensitive must name a column for each of {listing(info.data.sensitive)}.")
    cells, is_probable = cells.set_axis(info.data.sensitive, axis=1), before.sample.membership is not None
    roles: dict[str, Any] = {"membership" if is_probable else "sensitive": columns}
    roles |= {key: asked[key] for key in ("weight", "person") if _column(rows, asked.get(key)) is not None}
    if asked.get("count") or name_key(asked.get("person") or "") == NO_PERSON:
        roles["person"] = NO_PERSON
    table = with_roles(rows, roles, needs_label=False)
    weights, people = table.weights, table.people
    if is_probable:
        groups = Groups(before.sample.groups.names, np.full(len(rows), UNKNOWN))
        return Sample(labels, groups, weights, people, table.membership), None
    cuts = before.table.cuts if before.table else cuts_by_column(cells, before.data.get("cut"))
    sensitive = answered(_spelt_as_before(named_groups(cells, cuts), before))
    return Sample(labels, encode_groups(sensitive), weights, people), sensitive


def _spelt_as_before(sensitive: pd.DataFrame, before: AuditedDecisions) -> pd.DataFrame:
    """Next month's export may write FEMALE for female."""
    spellings = {name_key(name): name for attribute in before.attributes for name in attribute.groups.names}
    for name in sensitive.select_dtypes("str"):
        sensitive[name] = sensitive[name].map(
            lambda value: spellings.get(name_key(value), value), na_action="ignore"
        )
    return sensitive
