"""Shares and ratios over time, as points of small charts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairexp.audit.page.payload import svg_points
from fairexp.audit.study import Audit

MOST_GROUPS = 12


@dataclass(frozen=True)
class Line:
    """Points in a square of 100, whose top stands for `top`. `alarms` are those at which the alarm sounds."""

    title: str
    points: str
    band: str
    alarms: list[str]
    top: float
    first: float
    last: float


@dataclass(frozen=True)
class Timeline:
    attribute: str
    ratio: Line | None
    groups: list[Line]
    left_out: int
    table: pd.DataFrame


def timelines_of(audit: Audit) -> list[Timeline]:
    """The attribute of the latest alarm leads, or else that of the first finding."""
    if (
        audit.watch is None
        or audit.watch.trend is None
        or (periods := audit.audited.everyone.periods) is None
    ):
        return []
    places = {name: place / (len(periods.names) - 1) for place, name in enumerate(periods.names)}
    trend = audit.watch.trend.assign(x=audit.watch.trend["period"].map(places))
    found = {}
    for impact in audit.impacts:
        own = trend[trend["attribute"] == impact.attribute.name]
        known = own[own["group"].isin(np.array(impact.names)[impact.answered])]
        rivals = known.dropna(subset="ratio_low").assign(is_small=known["n"] < impact.min_group_rows)
        lowest = rivals.sort_values(["is_small", "ratio"]).drop_duplicates("period").sort_values("x")
        sizes = known.groupby("group")["n"].sum()
        drawn, top = sizes.nlargest(MOST_GROUPS).index, float(np.ceil(10 * known["rate_high"].max()) / 10)
        found[impact.attribute.name] = Timeline(
            impact.attribute.name,
            _line("Lowest ratio", lowest, "ratio", 1.2) if len(lowest) else None,
            [
                _line(str(name), rows.assign(alarm=False), "rate", top)
                for name, rows in known.groupby("group")
                if name in drawn
            ],
            len(sizes) - len(drawn),
            own,
        )
    leading = [each.attribute for each in audit.watch.holding.alarms[::-1] if each]
    leading += [each.attribute.name for each in audit.headlines]
    return [found[name] for name in dict.fromkeys([*leading, *found])]


def _line(title: str, rows: pd.DataFrame, measure: str, top: float) -> Line:
    x = rows["x"].to_numpy()
    y, low, high = (
        (rows[f"{measure}{end}"] / top).fillna(0).clip(0, 1).to_numpy() for end in ("", "_low", "_high")
    )
    band = svg_points(np.append(x, x[::-1]), np.append(low, high[::-1]))
    alarms = svg_points(x[rows["alarm"]], y[rows["alarm"]]).split()
    return Line(title, svg_points(x, y), band, alarms, top, rows[measure].iloc[0], rows[measure].iloc[-1])
