"""The decisions that a run's model makes for a new batch, which may have no true outcomes yet."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairexp.audit.cautions import recorded_warnings
from fairexp.audit.sources.attributes import check_two_groups
from fairexp.audit.sources.audited import AuditedDecisions, Origin
from fairexp.audit.sources.from_run import attributes_of_run
from fairexp.audit.sources.models import TableModel
from fairexp.errors import FairexpError, listing, warn
from fairexp.metrics.groups import UNKNOWN, Groups, encode_groups
from fairexp.metrics.sample import Sample
from fairexp.runs.folder import RunFolder
from fairexp.runs.record import RunInfo
from fairexp.storage import digest, file_digest
from fairexp.tables.cuts import cuts_by_column
from fairexp.tables.encoding import TableEncoder
from fairexp.tables.headers import name_key
from fairexp.tables.labelled import named_groups
from fairexp.tables.labels import label_key
from fairexp.tables.new_rows import read_new_rows, stored_encoder
from fairexp.tables.reading import find_column, find_columns
from fairexp.tables.row_roles import NO_PERSON, as_names, read_membership, read_people, read_weights
from fairexp.tables.sources import missing_markers
from fairexp.tables.target import REST


@dataclass(frozen=True)
class Batch:
    decisions: AuditedDecisions
    rows: pd.DataFrame
    encoder: TableEncoder


def audit_batch(before: AuditedDecisions, source: Path) -> Batch:
    """`before` is the audit of the run itself, whose threshold the batch is decided at."""
    trained = before.origin.model
    assert trained is not None
    folder, data = RunFolder(trained.run), before.data
    if (info := folder.info).data.kind != "table":
        raise FairexpError(
            "input= takes a table. For pictures or texts, audit the scores that `fairexp predict` writes."
        )
    model = TableModel(stored_encoder(folder.inputs), trained.load())
    with recorded_warnings() as warned:
        new = read_new_rows(
            model.encoder,
            source,
            groups=info.data.sensitive,
            missing=missing_markers(data),
            usual_decimal=data.get("decimal"),
        )
        for said in filter(None, [*map(str, new.faults), new.summary]):
            warn(said)
        rows = new.table
        rows = rows[rows.notna().any(axis=1)].reset_index(drop=True)
        labels = _labels(rows, info, data.get("negative"))
        sample, sensitive = _sample(rows, labels.clip(min=0), before, info)
    attributes, crossings = attributes_of_run(info, sample, sensitive)
    check_two_groups(attributes, every_row := np.arange(len(rows)))

    now = everyone = AuditedDecisions(
        data=data,
        fingerprint=digest([before.fingerprint, file_digest(source)]),
        origin=Origin("batch", model=trained),
        target=None,
        labels=replace(before.labels, codes=sample.labels),
        attributes=attributes,
        crossings=crossings,
        scores=model.scores(rows),
        scored=every_row,
        threshold=before.threshold,
        favourable=before.favourable,
        features=pd.DataFrame(index=rows.index),
        cautions=before.cautions + warned,
    )
    if len(known := np.flatnonzero(labels >= 0)):
        now = replace(
            now,
            target=before.target,
            scored=known,
            with_unlabelled=everyone if len(known) < len(rows) else None,
        )

    return Batch(now, rows, model.encoder)


def _column(rows: pd.DataFrame, name: object) -> pd.Series | None:
    return rows[find_column(rows, str(name))] if name_key(str(name)) in map(name_key, rows) else None


def _labels(rows: pd.DataFrame, info: RunInfo, negative: Any) -> NDArray[np.int64]:
    """-1 where the outcome is not known. A batch may well hold only one of the two labels."""
    if (column := _column(rows, info.data.target)) is None:
        return np.full(len(rows), -1)
    codes, values = pd.factorize(column)
    meanings = {label_key(name): 0 for name in as_names(negative) or [info.data.negative]}
    meanings[label_key(info.data.positive)] = 1
    if negative is None and (others := [value for value in values if label_key(value) not in meanings]):
        raise FairexpError(
            f"Column {column.name!r} should hold {info.data.positive!r}, {info.data.negative!r} or nothing, "
            f"not {listing(others, 5)}."
        )
    return np.array(
        [*(meanings.get(label_key(value), 0 if negative == REST else -1) for value in values), -1]
    )[codes]


def _sample(
    rows: pd.DataFrame, labels: NDArray[np.int64], before: AuditedDecisions, info: RunInfo
) -> tuple[Sample, pd.DataFrame | None]:
    try:
        cells = rows[find_columns(rows, info.data.sensitive)].set_axis(info.data.sensitive, axis=1)
    except FairexpError as error:
        raise FairexpError(
            f"A batch is checked by group, so it needs the run's sensitive columns. {error}"
        ) from error
    optional: list[Any] = []
    for key, read in (("weight", read_weights), ("person", read_people)):
        name = before.data.get(key)
        column = None if name is None else _column(rows, name)
        if column is None and name is not None and name_key(name) != NO_PERSON:
            warn(
                f"The batch has no column {name!r}, so each of its rows counts as one person of equal weight."
            )
        optional.append(None if column is None else read(column))
    weights, people = optional
    if before.sample.membership is not None:
        names, membership = read_membership(cells)
        return Sample(labels, Groups(names, np.full(len(rows), UNKNOWN)), weights, people, membership), None
    cuts = before.table.cuts if before.table else cuts_by_column(cells, before.data.get("cut"))
    sensitive = _spelt_as_before(named_groups(cells, cuts), before)
    return Sample(labels, encode_groups(sensitive), weights, people), sensitive


def _spelt_as_before(sensitive: pd.DataFrame, before: AuditedDecisions) -> pd.DataFrame:
    """Next month's export may write FEMALE for female."""
    spellings = {name_key(name): name for attribute in before.attributes for name in attribute.groups.names}
    for name in sensitive.select_dtypes("str"):
        sensitive[name] = sensitive[name].map(
            lambda value: spellings.get(name_key(value), value), na_action="ignore"
        )
    return sensitive
