"""Which columns are distributed otherwise in a new batch than in a run's held-out rows."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc

from fairexp.arrays import Floats
from fairexp.metrics.groups import as_text
from fairexp.metrics.ratios import holm
from fairexp.metrics.sample import Sample
from fairexp.tables.columns import LevelColumn, NumberColumn
from fairexp.tables.reading import find_column
from fairexp.tables.robust import RobustColumn

LARGE_DRIFT = 0.1
SIGNIFICANCE = 0.05
BINS, MOST_LEVELS = 10, 20
SCORE = "(the model's score)"

Binned = tuple[list[str], list[NDArray[Any]]]  # the bins' names, and each side's bin by row


def drift_of(
    columns: list[NumberColumn | LevelColumn],
    tables: list[pd.DataFrame],
    scores: list[Floats],
    samples: list[Sample],
) -> pd.DataFrame:
    """Each list has the earlier rows first. The most drifted column leads."""
    binned = {SCORE: _numbers(scores)} | dict(_binned(columns, tables))
    table = pd.DataFrame({"column": name} | _compared(*each, samples) for name, each in binned.items())
    table["p_adjusted"] = holm(table["p"].to_numpy())
    table["drifted"] = (table["psi"] >= LARGE_DRIFT) & (table["p_adjusted"] < SIGNIFICANCE)
    return table.sort_values(["drifted", "psi"], ascending=False, kind="stable", ignore_index=True)


def _binned(
    columns: list[NumberColumn | LevelColumn], tables: list[pd.DataFrame]
) -> Iterator[tuple[str, Binned]]:
    for column in columns:
        cells = [table[find_column(table, column.name)] for table in tables]
        if isinstance(column, LevelColumn):
            yield column.name, _levels(column, [column.positions(each) for each in cells])
        elif not (isinstance(column, RobustColumn) and column.date_format):  # a later batch has later dates
            yield column.name, _numbers([column.numbers(each) for each in cells])


def _numbers(sides: list[Floats]) -> Binned:
    known = sides[0][~np.isnan(sides[0])]
    cuts = np.quantile(known, np.arange(1, BINS) / BINS, method="lower") if len(known) else np.zeros(1)
    cuts = np.unique(cuts)
    ends = [as_text(float(f"{cut:.4g}")) for cut in cuts]
    between = [f"over {low}, up to {high}" for low, high in itertools.pairwise(ends)]
    names = [f"up to {ends[0]}", *between, f"over {ends[-1]}", "empty"]
    return names, [np.where(np.isnan(each), len(names) - 1, np.searchsorted(cuts, each)) for each in sides]


def _levels(column: LevelColumn, sides: list[NDArray[Any]]) -> Binned:
    """The commonest levels of both sides together, so that one that has become common is seen."""
    shares = sum(np.bincount(each[each >= 0], minlength=len(column.levels)) / len(each) for each in sides)
    kept = np.argsort(-np.asarray(shares), kind="stable")[:MOST_LEVELS]
    bins = np.append(np.full(len(column.levels), len(kept)), len(kept) + 1)
    bins[kept] = np.arange(len(kept))
    return [*(column.levels[each] for each in kept), "rarer values", "new values"], [
        bins[each] for each in sides
    ]


def _compared(names: list[str], bins: list[NDArray[Any]], samples: list[Sample]) -> dict[str, Any]:
    """The population stability index, and a chi-squared test on as many people as each side is worth."""
    shares = np.array(
        [
            np.bincount(own, each.relative_weights, len(names)) / len(own)
            for own, each in zip(bins, samples, strict=True)
        ]
    )
    sizes, used = np.array([[_worth(each)] for each in samples]), shares.any(axis=0)
    # Half a row is added to each bin, as one that is empty on one side would make the index infinite.
    before, now = (shares[:, used] * sizes + 0.5) / (sizes + 0.5 * used.sum())
    pooled = (shares * sizes).sum(axis=0)[used] / sizes.sum()
    statistic = (sizes * (shares[:, used] - pooled) ** 2 / pooled).sum()
    most = int(np.abs(shares[1] - shares[0]).argmax())
    return {
        "psi": float((now - before) @ np.log(now / before)),
        "p": float(chdtrc(used.sum() - 1, statistic)) if used.sum() > 1 else 1.0,
        "part": names[most],
        "share_before": shares[0, most],
        "share": shares[1, most],
    }


def _worth(sample: Sample) -> float:
    """Kish's effective size, with all of a person's rows counted as one."""
    weights = sample.weighted(np.ones(len(sample)))
    weights = weights if sample.people is None else np.bincount(sample.people, weights)
    return float(weights.sum() ** 2 / (weights @ weights))
