"""Decisions over time: a new batch beside a run's held-out rows, or period after period."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairexp.audit.findings.drift import Binned, Cells, binned_columns, drift_of, judged
from fairexp.audit.findings.effects import RISK
from fairexp.audit.findings.holding import Holding, Verdict, holding_of
from fairexp.audit.findings.impact import Impact
from fairexp.audit.sources.attributes import Attribute
from fairexp.audit.sources.audited import AuditedDecisions
from fairexp.audit.sources.folds import Rows
from fairexp.metrics.groups import UNKNOWN
from fairexp.metrics.intervals import difference_upper_limits
from fairexp.tables.encoding import TableEncoder

EVERYONE = "(everyone)"
_OF_IMPACT = [
    "group",
    "n",
    "selected",
    "rate",
    "ratio",
    "rate_low",
    "rate_high",
    "ratio_low",
    "ratio_high",
    "reference",
]


@dataclass(frozen=True)
class Watch:
    """`trend` is by attribute, period and group, and `rates` sets the latest period beside the held-out rows.

    `drift` is by period, attribute, group and column, against those rows or, without them, the first period.
    """

    holding: Holding
    trend: pd.DataFrame | None
    rates: pd.DataFrame | None
    drift: pd.DataFrame | None
    latest: str
    drifts_from_first: bool

    @property
    def latest_drift(self) -> pd.DataFrame | None:
        return None if self.drift is None else self.drift[self.drift["period"] == self.latest]


def watch_of(audited: AuditedDecisions, impacts: list[Impact], min_group_rows: int) -> Watch | None:
    """`impacts` are those of `audited.everyone`."""
    now, before, periods = audited.everyone, audited.before, audited.everyone.periods
    if periods is None and audited.origin.kind != "batch":
        return None
    holding = holding_of(audited, min_group_rows, before)
    if audited.faults and holding.verdict != Verdict.BROKEN:
        reason = "a column is not as it was in training, so its rates may mislead"
        holding = replace(holding, verdict=Verdict.UNKNOWN, reason=reason)
    names = periods.names if periods else ("",)
    places = periods.places(now.scored) if periods else [np.arange(len(now.scored))]
    from_first = (
        before is None or before.origin.kind == "saved" or (len(names) > 1 and not before.has_features)
    )
    drift = _drift(now, None if from_first else before, names, places[0])
    by_period = [[replace(impact, merit=None).take(own) for own in places] for impact in impacts]
    rates = None if before is None else _rates(before, [each[-1] for each in by_period])
    trend = None if periods is None else _trend(by_period, names, holding, drift)
    return Watch(holding, trend, rates, drift, names[-1], from_first)


def _trend(
    by_period: list[list[Impact]], names: tuple[str, ...], holding: Holding, drift: pd.DataFrame | None
) -> pd.DataFrame:
    table = pd.concat(
        impact.table[["attribute", *_OF_IMPACT]].assign(period=name, alarm=alarm is not None)
        for impacts in by_period
        for impact, name, alarm in zip(impacts, names, holding.alarms, strict=True)
        if len(impact.sample)
    )[["attribute", "period", *_OF_IMPACT, "alarm"]].reset_index(drop=True)
    keys = ["attribute", "period", "group"]
    if drift is None:
        return table.assign(drifted="")
    drifted = drift[drift["drifted"]].groupby(keys)["column"].agg(", ".join).rename("drifted")
    return table.join(drifted, on=keys).astype({"drifted": object}).fillna({"drifted": ""})


def _drift(
    now: AuditedDecisions, before: AuditedDecisions | None, names: tuple[str, ...], first: Rows
) -> pd.DataFrame | None:
    if before is None and len(names) == 1:
        return None
    earlier, rows = (now, now.scored[first]) if before is None else (before, before.scored)
    if not len(rows):
        return None
    tables = [earlier.inputs.iloc[rows], now.inputs.iloc[now.scored]]
    # Without the run's table there are no earlier rows to compare columns with, but there are scores.
    encoder = now.encoder
    if encoder is None and tables[0].shape[1]:
        encoder = TableEncoder.fit_robustly(tables[0], schema=now.schema, warn_of_wild=False)
    columns = [each for each in (encoder.columns if encoder else []) if each.name in tables[0]]
    scores = [
        each * (-1 if now.is_reversed else 1) for each in (earlier.scores[rows], now.scores[now.scored])
    ]
    binned = dict(binned_columns(columns, tables, scores))
    periods = now.periods.codes[now.scored] if now.periods else 0 * now.scored

    old = {each.name: each for each in earlier.attributes}
    parts = [_by_group(binned, None, (earlier, rows), now, periods, names)]
    for attribute in (each for each in now.attributes if each.name in old):
        parts.append(
            _by_group(binned, (old[attribute.name], attribute), (earlier, rows), now, periods, names)
        )
    table = judged(pd.concat(parts, ignore_index=True))
    return table[table["period"] != names[0]] if before is None else table


def _by_group(
    binned: dict[str, Binned],
    attributes: tuple[Attribute, Attribute] | None,
    earlier: tuple[AuditedDecisions, Rows],
    now: AuditedDecisions,
    periods: Rows,
    names: tuple[str, ...],
) -> pd.DataFrame:
    (before, rows), title, groups = earlier, EVERYONE, [EVERYONE]
    old, new = 0 * rows, 0 * now.scored
    if attributes is not None:
        title, groups = attributes[1].name, list(attributes[1].groups.names)
        recoded = np.append(pd.Index(groups).get_indexer(pd.Index(attributes[0].groups.names)), UNKNOWN)
        old, new = recoded[attributes[0].likeliest[rows]], attributes[1].likeliest[now.scored]
    cells = np.where(new == UNKNOWN, UNKNOWN, periods * len(groups) + new)
    table = drift_of(
        binned,
        Cells(before.sample.take(rows), old, (len(groups),)),
        Cells(now.sample.take(now.scored), cells, (len(names), len(groups))),
    )
    table.insert(1, "attribute", title)
    return table.assign(period=np.array(names)[table["period"]], group=np.array(groups)[table["group"]])


def _rates(before: AuditedDecisions, latest: list[Impact]) -> pd.DataFrame:
    earlier, parts = {each.name: each for each in before.attributes + before.crossings}, []
    for impact in (each for each in latest if each.attribute.name in earlier):
        attribute = earlier[impact.attribute.name]
        sample, selected = attribute.sample.take(before.scored), before.decisions == before.wanted
        old = Impact(attribute, sample, selected, None, np.ones(len(sample.groups.names), bool), 1)
        table = (
            _side(old).add_suffix("_before").join(_side(impact), how="outer").fillna({"n": 0, "n_before": 0})
        )
        limits = np.full((len(table), 2), np.nan)
        for own, row in zip(
            limits, table[["hits", "hits_before", "rows", "rows_before"]].to_numpy(), strict=True
        ):
            if (row[2:] > 0).all():
                upper = difference_upper_limits(row[:2], row[2:], RISK / 2)
                own[:] = -upper[1, 0], upper[0, 1]
        table = table[["n_before", "rate_before", "n", "rate"]].astype({"n": int, "n_before": int})
        table = table.assign(
            change=table["rate"] - table["rate_before"], change_low=limits[:, 0], change_high=limits[:, 1]
        )
        table = table.sort_index(key=lambda names: names.str.startswith("("), kind="stable").reset_index()
        table.insert(0, "attribute", attribute.name)
        parts.append(table)
    return pd.concat(parts, ignore_index=True)


def _side(impact: Impact) -> pd.DataFrame:
    evidence = pd.DataFrame(dict(zip(["hits", "rows"], impact.evidence, strict=True)))
    return impact.table[["group", "n", "rate"]].join(evidence).set_index("group")
