"""Impact inside each job, product or place, and for all of them together (Mantel and Haenszel 1959)."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from fairexp.arrays import Floats
from fairexp.audit.findings.effects import RISK, Estimate
from fairexp.audit.findings.impact import Impact
from fairexp.audit.sources.folds import Rows
from fairexp.metrics.counts import share
from fairexp.metrics.groups import UNKNOWN
from fairexp.metrics.ratios import FOUR_FIFTHS

ADJUSTED = "(adjusted)"
_BY_LEVEL = [
    "attribute",
    "group",
    "n",
    "selected",
    "rate",
    "ratio",
    "ratio_low",
    "ratio_high",
    "p",
    "reference",
]


@dataclass(frozen=True)
class Adjusted:
    """One group against another, like with like. `p_levels` tests whether the levels agree.

    `compared` is the share of the group's people who are in a level with someone of the other group.
    """

    ratio: Estimate
    p: float
    p_levels: float
    compared: float


@dataclass(frozen=True, eq=False)
class Within:
    """`pooled` is one attribute's impact over all rows, and `levels` the same in each level that has people."""

    title: str
    pooled: Impact
    levels: dict[str, Impact]

    def adjusted(self, group: int, other: int) -> Adjusted:
        """Weights shape the ratio, and the effective counts its interval and the tests."""
        impacts, pair = self.levels.values(), [group, other]
        weighted = np.array([each.counts.fraction("selection_rate") for each in impacts], dtype=float)
        effective = np.array([each.evidence for each in impacts], dtype=float)
        shared = (weighted[:, 1, pair] > 0).all(axis=1) & (effective[:, 1, pair] > 0).all(axis=1)
        counted, evidence = (each[shared][..., pair].transpose(1, 2, 0) for each in (weighted, effective))
        value, spread = mantel_haenszel(*counted)[0], mantel_haenszel(*evidence)[1]
        reach = np.exp(-ndtri(RISK / 2) * spread)
        return Adjusted(
            Estimate(value, value / reach, value * reach),
            cochran_mantel_haenszel(*evidence),
            breslow_day(*evidence),
            float(share(counted[1, 0].sum(), weighted[:, 1, group].sum())),
        )

    def surely_under(self) -> list[tuple[str, int]]:
        """Each level and group that is under four-fifths whichever of all their pairs is looked at."""
        pairs = sum(int((each.sizes > 0).sum()) ** 2 for each in self.levels.values()) // 2
        found = [
            (high, level, int(group))
            for level, impact in self.levels.items()
            for group, high in enumerate(impact.limits(max(pairs, 1))[1][:, impact.reference])
            if high < FOUR_FIFTHS and impact.answered[group]
        ]
        return [(level, group) for _, level, group in sorted(found)]

    @property
    def table(self) -> pd.DataFrame:
        """A level has its own reference. The adjusted ratios are against the pooled one, to be read beside it."""
        pooled = self.pooled
        together = pooled.table[_BY_LEVEL].drop(index=UNKNOWN, errors="ignore")
        found = [self.adjusted(code, pooled.reference) for code in together.index]
        others = np.where(together.index == pooled.reference, np.nan, 1.0)
        together = together.assign(
            level=ADJUSTED,
            ratio=[each.ratio.value for each in found],
            ratio_low=others * [each.ratio.low for each in found],
            ratio_high=others * [each.ratio.high for each in found],
            p=others * [each.p for each in found],
            p_levels_agree=others * [each.p_levels for each in found],
            pooled_ratio=together["ratio"],
        )
        parts = [impact.table[_BY_LEVEL].assign(level=level) for level, impact in self.levels.items()]
        table = pd.concat([*parts, together], ignore_index=True)
        return table[["attribute", "level", *_BY_LEVEL[1:], "p_levels_agree", "pooled_ratio"]]


def within_of(pooled: Impact, title: str, levels: dict[str, Rows]) -> Within:
    """`levels` has each level's positions among the rows of `pooled`."""
    scoreless = replace(pooled, merit=None)
    return Within(title, pooled, {name: scoreless.take(rows) for name, rows in levels.items() if len(rows)})


def mantel_haenszel(hits: Floats, rows: Floats) -> tuple[float, float]:
    """The ratio of rates, and Greenland and Robins's standard error of its log. Arrays are by group and level."""
    total = rows.sum(axis=0)
    own, other = (hits * rows[::-1] / total).sum(axis=1)
    if not own * other:
        return (0.0 if other else np.inf if own else np.nan), np.nan
    spread = (rows.prod(axis=0) * hits.sum(axis=0) - hits.prod(axis=0) * total) / total**2
    return round(float(own / other), 12), float(np.sqrt(max(spread.sum(), 0) / (own * other)))


def cochran_mantel_haenszel(hits: Floats, rows: Floats) -> float:
    """The p of no difference in any level, without a correction for continuity."""
    total, selected = rows.sum(axis=0), hits.sum(axis=0)
    excess = (hits[0] - rows[0] * selected / total).sum()
    variance = np.nansum(share(rows.prod(axis=0) * selected * (total - selected), total**2 * (total - 1)))
    return float(chdtrc(1, excess**2 / variance)) if variance > 0 else np.nan


def breslow_day(hits: Floats, rows: Floats) -> float:
    """The p of one odds ratio for all levels. A level in which all get the same decision says nothing of it."""
    mixed = (hits.sum(axis=0) > 0) & ((rows - hits).sum(axis=0) > 1e-9)
    hits, rows = hits[:, mixed], rows[:, mixed]
    total, selected = rows.sum(axis=0), hits.sum(axis=0)
    top, bottom = (hits * (rows - hits)[::-1] / total).sum(axis=1)
    if mixed.sum() < 2 or not top * bottom > 0:
        return np.nan
    # The first group's hits at the common odds ratio solve a quadratic. This form of the root holds at 1 too.
    odds = top / bottom
    middle, constant = odds * (rows[0] + selected) + rows[1] - selected, odds * rows[0] * selected
    fitted = 2 * constant / (middle + np.sqrt(middle**2 - 4 * (odds - 1) * constant))
    cells = np.array([fitted, rows[0] - fitted, selected - fitted, rows[1] - selected + fitted])
    return float(chdtrc(mixed.sum() - 1, (hits[0] - fitted) ** 2 @ (1 / cells).sum(axis=0)))
