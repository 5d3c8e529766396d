"""Apply a choice that was made on the page: write the repaired table, or save the thresholds."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from fairexp.audit.folder import AuditFolder
from fairexp.audit.options import AuditOptions
from fairexp.audit.remedies.leniency import MIN_ROWS_TO_FIT, fit_thresholds
from fairexp.audit.remedies.repair_study import with_groups
from fairexp.audit.remedies.thresholds import SavedThresholds, groups_in, model_as_json
from fairexp.audit.repair import FeldmanRepair
from fairexp.audit.sources.attributes import Attribute, find_attribute
from fairexp.audit.sources.audited import AuditedDecisions
from fairexp.audit.sources.direction import reversed_threshold
from fairexp.audit.sources.models import fit_reference
from fairexp.errors import FairexpError, listing, warn
from fairexp.storage import write_csv, write_json
from fairexp.tables.cells import as_measured
from fairexp.tables.dates import read_dates
from fairexp.tables.reading import find_columns, read_table
from fairexp.tables.row_roles import as_names
from fairexp.tables.sources import read_own_table, tidying_options


def save_thresholds(
    audited: AuditedDecisions, rate: float, options: AuditOptions, folder: AuditFolder
) -> Path:
    """Thresholds from every row that the audit fitted thresholds on. A run's test rows are not among them."""
    attribute = _attribute(audited, options)
    if not audited.has_labels or audited.origin.kind == "decisions":
        raise FairexpError("Thresholds by group need scores and true outcomes.")
    rows = np.unique(np.concatenate([fold.fitted for fold in audited.threshold_folds]))
    names, fitted = (
        attribute.groups.names,
        fit_thresholds(audited.scores[rows], attribute.sample.take(rows), [rate])[0],
    )
    if np.isnan(fitted).any():
        warn(
            f"These groups have under {MIN_ROWS_TO_FIT} negative rows to fit a threshold on, and keep the "
            f"common one: {listing(np.array(names)[np.isnan(fitted)])}."
        )
    if audited.is_reversed:
        fitted = np.array(list(map(reversed_threshold, fitted)))
    trained, model, missing = audited.origin.model, None, audited.data.get("missing")
    if audited.origin.kind == "reference" and audited.table is not None:
        model = model_as_json(
            fit_reference(audited.features, audited.sample, rows, options.seed, audited.table)
        )
    saved = SavedThresholds(
        fpr=rate,
        columns=list(attribute.columns),
        thresholds={name: None if np.isnan(own) else own for name, own in zip(names, fitted, strict=True)},
        common=audited.stated_threshold,
        high_is_negative=audited.is_reversed,
        run_id=trained.run_id if trained else None,
        lam=trained.lam if trained else None,
        score_column=audited.origin.column,
        model=model,
        missing={name: as_names(own) for name, own in missing.items()}
        if isinstance(missing, dict)
        else as_names(missing),
        cuts=_cuts(audited, attribute),
    )
    path = folder.thresholds(attribute.name, rate)
    write_json(path, saved.model_dump())
    return path


def save_repaired(
    audited: AuditedDecisions, level: float, options: AuditOptions, folder: AuditFolder
) -> Path:
    """The audited table, or the rows of `input`, through a repair that is fitted on the training rows."""
    attribute = _attribute(audited, options)
    if audited.table is None or not audited.has_features:
        raise FairexpError("Repair needs the columns of a table, and this audit has only scores.")
    training = np.unique(np.concatenate([fold.fitted for fold in audited.model_folds]))
    fitted = with_groups(audited.measured, attribute.name, attribute.groups).iloc[training]
    weights = attribute.sample.take(training).weights
    repair = FeldmanRepair(attribute.name, level, seed=options.seed).fit(fitted, sample_weight=weights)

    source = next(iter(options.inputs), None)
    if source is None and audited.data["name"] != "table":
        labels = np.array([audited.labels.negative, audited.labels.positive])[audited.labels.codes]
        table = audited.table.features.join(audited.table.sensitive).assign(**{audited.table.target: labels})
    else:
        table = _read_to_write_again(source, audited, attribute)
    columns = find_columns(table, list(audited.features))
    groups = groups_in(table, list(attribute.columns), _cuts(audited, attribute), attribute.groups.names)
    cells = table[columns].set_axis(audited.features.columns, axis=1)
    dates = {name: read_dates(cells[name], written)[0] for name, written in audited.table.dates.items()}
    repaired = repair.transform(with_groups(cells.apply(as_measured).assign(**dates), attribute.name, groups))
    for name, own in zip(cells, columns, strict=True):
        if name in dates:
            table[own] = pd.to_datetime(repaired[name].round(), unit="D")
        else:  # a word among numbers stays as it is
            has_words = cells[name].notna() & repaired[name].isna()
            table[own] = (
                repaired[name].astype(object).mask(has_words, cells[name])
                if has_words.any()
                else repaired[name]
            )

    path = folder.repaired(attribute.name, level, source)
    # So that a column of whole numbers is written as 6, not 6.0.
    numbers = table.select_dtypes("number").convert_dtypes()
    write_csv(path, pd.DataFrame({name: numbers.get(name, table[name]) for name in table}))
    return path


def _attribute(audited: AuditedDecisions, options: AuditOptions) -> Attribute:
    if (attribute := find_attribute(audited.attributes, options.attribute)).is_probable:
        raise FairexpError("This remedy needs each person's group, and here groups are only probable.")
    return attribute


def _cuts(audited: AuditedDecisions, attribute: Attribute) -> dict[str, list[float]]:
    if audited.table is None and audited.data.get("cut") is not None:
        raise FairexpError("Without the run's table, it is not known where its groups were cut.")
    return {
        name: own
        for name, own in (audited.table.cuts if audited.table else {}).items()
        if name in attribute.columns
    }


def _read_to_write_again(rows: Path | None, audited: AuditedDecisions, attribute: Attribute) -> pd.DataFrame:
    """Columns that are only handed on keep their spelling, so that an id of 007 does not become 7."""

    def read(**more: Any) -> pd.DataFrame:
        # Another file is spelt as the audited one is, but need not have its sheets or titles.
        if rows is None:
            return read_own_table(audited.data, keep_empty_rows=True, **more)
        return read_table(rows, keep_empty_rows=True, **tidying_options(audited.data), **more)

    used = find_columns(table := read(), [*audited.features, *attribute.columns])
    # As text, a negative number would be taken for a spreadsheet formula on the way out.
    signed = [name for name, column in table.items() if is_numeric_dtype(column) and (column < 0).any()]
    handed_on = [name for name in table if name not in used + signed]
    return read(as_written=handed_on) if handed_on else table
