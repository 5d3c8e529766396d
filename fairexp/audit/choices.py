"""Apply a choice that was made on the page: write the repaired table, or save the thresholds."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from fairexp.audit.classifiers import ReferenceModel
from fairexp.audit.folder import AuditFolder
from fairexp.audit.impact import with_groups
from fairexp.audit.leniency import MIN_ROWS_TO_FIT, fit_thresholds
from fairexp.audit.options import AuditOptions
from fairexp.audit.repair import FeldmanRepair
from fairexp.audit.subject import Attribute, Subject
from fairexp.audit.thresholds import SavedThresholds, groups_in
from fairexp.errors import FairexpError, listing, warn
from fairexp.storage import write_csv, write_json
from fairexp.tables.reading import find_columns, read_table
from fairexp.tables.sources import reading_options, table_file


def save_thresholds(subject: Subject, rate: float, options: AuditOptions, folder: AuditFolder) -> Path:
    """Thresholds from every row that the audit fitted thresholds on. A run's test rows are not among them."""
    attribute = subject.attribute(options.attribute)
    rows = np.unique(np.concatenate([fold.fitted for fold in subject.threshold_folds]))
    groups, labels = attribute.groups.take(rows), subject.labels.codes
    fitted = fit_thresholds(subject.scores[rows], labels[rows], groups, [rate])[0]
    if np.isnan(fitted).any():
        warn(
            f"These groups have under {MIN_ROWS_TO_FIT} negative rows to fit a threshold on, and keep the "
            f"common one: {listing(np.array(groups.names)[np.isnan(fitted)])}."
        )
    trained, reference = subject.origin.model, subject.origin.kind == "reference"
    saved = SavedThresholds(
        fpr=rate,
        columns=list(attribute.columns),
        thresholds={
            name: None if np.isnan(own) else own for name, own in zip(groups.names, fitted, strict=True)
        },
        common=subject.threshold,
        run_id=trained.run_id if trained else None,
        lam=trained.lam if trained else None,
        missing=list(reading_options(subject.data)["missing"]) if subject.data.get("missing") else [],
        score_column=subject.origin.column,
        model=ReferenceModel.fit(subject.features, labels, rows, options.seed).to_json()
        if reference
        else None,
    )
    path = folder.thresholds(attribute.name, rate)
    write_json(path, saved.model_dump())
    return path


def save_repaired(subject: Subject, level: float, options: AuditOptions, folder: AuditFolder) -> Path:
    """The audited table, or the rows of `input`, through a repair that is fitted on the training rows."""
    attribute = subject.attribute(options.attribute)
    if subject.table is None or not subject.has_features:
        raise FairexpError("Repair needs the columns of a table, and this audit has only scores.")
    training = np.unique(np.concatenate([fold.fitted for fold in subject.model_folds]))
    audited = with_groups(subject.features, attribute.name, attribute.groups)
    repair = FeldmanRepair(attribute.name, level, seed=options.seed).fit(audited.iloc[training])
    if options.input is None and subject.data["name"] != "table":
        labels = np.array([subject.labels.negative, subject.labels.positive])[subject.labels.codes]
        table = subject.table.features.join(subject.table.sensitive).assign(**{subject.target: labels})
    else:
        table = _read_to_write_again(options.input, subject, attribute)
    columns = find_columns(table, list(subject.features))
    groups = groups_in(table, list(attribute.columns), attribute.groups.names)
    table[columns] = repair.transform(with_groups(table[columns], attribute.name, groups)).set_axis(
        columns, axis=1
    )
    path = folder.repaired(attribute.name, level, options.input)
    # So that a column of whole numbers is written as 6, not 6.0.
    numbers = table.select_dtypes("number").convert_dtypes()
    write_csv(path, pd.DataFrame({name: numbers.get(name, table[name]) for name in table}))
    return path


def _read_to_write_again(rows: Path | None, subject: Subject, attribute: Attribute) -> pd.DataFrame:
    """Columns that are only handed on keep their spelling, so that an id of 007 does not become 7."""
    # Another file is spelt as the audited one is, but need not have its sheets.
    reading: dict[str, Any] = (
        reading_options(subject.data) | {"keep_empty_rows": True} | ({"sheet": None} if rows else {})
    )
    path = rows or table_file(subject.data)
    table = read_table(path, **reading)
    used = find_columns(table, [*subject.features, *attribute.columns])
    # As text, a negative number would be taken for a spreadsheet formula on the way out.
    signed = [name for name, column in table.items() if is_numeric_dtype(column) and (column < 0).any()]
    handed_on = [name for name in table if name not in used + signed]
    return read_table(path, as_written=handed_on, **reading) if handed_on else table
