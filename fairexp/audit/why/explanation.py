"""Add the parts of each gap to the table of findings."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from fairexp.audit.findings.comparisons import ALL, PART
from fairexp.audit.findings.findings import Findings
from fairexp.audit.findings.reference import FEWEST_PEOPLE
from fairexp.audit.findings.table import COLUMNS
from fairexp.audit.options import AuditOptions
from fairexp.audit.sources.attributes import Attribute
from fairexp.audit.sources.audited import AuditedDecisions
from fairexp.audit.why.contributions import CONTRIBUTION, contribution_rows, contributions_of
from fairexp.audit.why.controls import controls_of
from fairexp.audit.why.decomposition import RAW, Row, parts_of


def parts_table(audited: AuditedDecisions, findings: Findings, options: AuditOptions) -> pd.DataFrame:
    everyone = audited.everyone
    found: list[tuple[Attribute, Iterator[Row]]] = []
    if options.controls:
        controls = controls_of(everyone, options)
        for each in everyone.attributes + everyone.crossings:
            found.append((each, parts_of(everyone, each, findings.reference_name(each.name), controls)))
    if (contributions := contributions_of(audited, options.seed)) is not None:
        for each in audited.attributes:
            found.append((each, contribution_rows(contributions, each, findings.reference_name(each.name))))
    place = {"period": ALL, "level": ALL, "kind": PART, "status": ""}
    rows = [place | row | {"attribute": attribute.name} for attribute, parts in found for row in parts]
    return pd.DataFrame(rows).reindex(columns=COLUMNS)


def with_parts(findings: Findings, parts: pd.DataFrame) -> Findings:
    return (
        findings
        if parts.empty
        else replace(findings, table=pd.concat([findings.table, parts], ignore_index=True))
    )


def shareable_parts(parts: pd.DataFrame, findings: Findings) -> pd.DataFrame:
    """Without withheld groups. Where under five people overlap, the parts would be those people's own differences."""
    shows = findings.disclosure.shows
    is_shown = [
        shows(row.attribute, row.group) and shows(row.attribute, row.reference) for row in parts.itertuples()
    ]
    parts = parts[np.array(is_shown, dtype=bool) & (parts["people"] >= FEWEST_PEOPLE)].copy()
    overlap = parts.groupby(["attribute", "group"])["share_compared"].transform("min")
    is_too_thin = (overlap * parts["people"] < FEWEST_PEOPLE / 2) & (parts["measure"] != CONTRIBUTION)
    parts.loc[is_too_thin & (parts["term"] != RAW), ["gap", "gap_low", "gap_high"]] = np.nan
    return parts
