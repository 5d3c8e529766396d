"""What goes on the model card. Two pages hold only so many rows, so the most pressing are picked."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairexp.audit.findings.calibration import calibration_of
from fairexp.audit.remedies.alternatives import Candidate
from fairexp.audit.study import Audit
from fairexp.metrics.ratios import FOUR_FIFTHS

MOST_GROUPS, MOST_CALIBRATED, MOST_MODELS = 22, 10, 12


@dataclass(frozen=True)
class Picked:
    """`more` counts the rows that are only in the full report."""

    rows: list[Any]
    more: int


@dataclass(frozen=True)
class Card:
    groups: Picked
    calibration: Picked
    models: Picked


def card_of(audit: Audit) -> Card:
    groups = _groups(audit)
    return Card(_picked(groups, MOST_GROUPS), _calibration(audit), _models(audit))


def _groups(audit: Audit) -> pd.DataFrame:
    """Single columns come before intersections, and within each the reference and the lowest ratios."""
    led = {each.attribute.name: (each.group, each.other) for each in audit.headlines[:1]}
    mistakes = {study.rows.name: study.rows for study in audit.studies if audit.audited.has_labels}
    parts = []
    for impact in audit.impacts:
        name, table = impact.attribute.name, impact.table.sort_values("ratio", kind="stable")
        table = table.assign(missed=np.nan, lenient=np.nan)
        table["is_under"] = (table["ratio"] < FOUR_FIFTHS) & table.index.isin(np.flatnonzero(impact.answered))
        if rows := mistakes.get(name):
            rates = pd.DataFrame(rows.unchanged.rates, index=pd.Index(rows.names))
            harmful, kind = 1 - rates["tpr"], rates["fpr"]
            harmful, kind = (harmful, kind) if rows.wanted else (kind, harmful)
            table = table.assign(missed=table["group"].map(harmful), lenient=table["group"].map(kind))
        need = table["ratio"].rank(method="first").fillna(2) + 100 * (len(impact.attribute.columns) > 1)
        need = need.mask(table["group"] == table["reference"], need.min())
        parts.append(table.assign(need=need.mask(table.index.isin(led.get(name, ())), 0)))
    return pd.concat(parts, ignore_index=True)


def _calibration(audit: Audit) -> Picked:
    if not audit.has_calibration:
        return Picked([], 0)
    parts = [
        calibration_of(audit.audited, study.attribute).assign(attribute=study.attribute.name)
        for study in audit.studies
    ]
    table = pd.concat(parts, ignore_index=True).query("n > 0")
    return _picked(table.assign(need=table.groupby("attribute")["n"].rank(ascending=False)), MOST_CALIBRATED)


def _models(audit: Audit) -> Picked:
    tried: list[Candidate] = (
        audit.alternatives.candidates + audit.alternatives.repairs if audit.alternatives else []
    )
    first = sorted(range(len(tried)), key=lambda place: not tried[place].is_surely_narrower)[:MOST_MODELS]
    return Picked([tried[place] for place in sorted(first)], len(tried) - len(first))


def _picked(table: pd.DataFrame, most: int) -> Picked:
    kept = table.nsmallest(most, "need").sort_index()
    return Picked(kept.to_dict("records"), len(table) - len(kept))
