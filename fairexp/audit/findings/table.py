"""The table of findings: one row for each comparison. docs/audit-files.md describes its columns."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fairexp.arrays import Floats
from fairexp.audit.cells.cells import Cells
from fairexp.audit.cells.measures import MEAN, SCORING_RATE, SELECTION_RATE
from fairexp.audit.cells.probable import ProbableCells
from fairexp.audit.cells.rows import OUTCOME, VALUE
from fairexp.audit.findings.checks import STANDARDISED
from fairexp.audit.findings.comparisons import ALL, GROUP, MERGED, MERGED_NAME, NO_GROUP, PAIR, Grid
from fairexp.audit.findings.fragility import Records, labels_to_overturn
from fairexp.audit.findings.gate import PASSES, RESULTS, Judgement
from fairexp.audit.findings.headline import with_headlines
from fairexp.audit.findings.reference import FEWEST_PEOPLE
from fairexp.audit.findings.within import adjusted_rows
from fairexp.metrics.counts import share
from fairexp.metrics.ratios import FOUR_FIFTHS, ratio_of

IDENTITY = ["attribute", "measure", "period", "level", "group", "reference", "kind", "term"]
SIZES = ["n", "people"]
OF_THE_GROUP = [
    "selected", "estimate", "estimate_low", "estimate_high", "effective_n", "std_error", "estimate_weighted",
]  # fmt: skip
OF_THE_COMPARISON = [
    "reference_n", "reference_estimate", "reference_effective_n", "reference_std_error",
    "ratio", "ratio_low", "ratio_high", "gap", "gap_low", "gap_high", "confidence", "z", "p", "p_adjusted",
    "smd", "shortfall", "labels_to_overturn", "ratio_least", "ratio_most", "ratio_weighted",
    "p_levels_agree", "share_compared", "harder_levels", "tells_of_group", "rank",
]  # fmt: skip
COLUMNS = [*IDENTITY, *SIZES, *OF_THE_GROUP, *OF_THE_COMPARISON, "status", "target"]


def table_of(
    cells: Cells, grids: list[Grid], judgement: Judgement | None, min_group_rows: int
) -> pd.DataFrame:
    latest = cells.rows.periods.names[-1] if cells.rows.periods else ALL
    parts = []
    for grid in grids:
        is_pooled = (grid.periods, grid.levels) == ((ALL,), (ALL,))
        rows = pd.concat(
            [grid.group_rows(), *_pairs(grid, latest, judgement, min_group_rows)], ignore_index=True
        )
        if is_pooled and grid.measure.name == SELECTION_RATE:
            rows = _with_impact(rows, grid, cells)
        if grid.measure.name == MEAN:
            rows["smd"] = rows["gap"] / (_standard_deviation(cells) or np.nan)
        parts.append(rows)
        if is_pooled and grid.measure.name in (cells.main_measure, SCORING_RATE):
            parts += _merged(grid)
    table = pd.concat(parts, ignore_index=True)
    table = pd.concat([table, *_adjusted(table, grids, cells)], ignore_index=True).reindex(columns=COLUMNS)
    table = table.astype(dict.fromkeys([*IDENTITY, "status", "target"], object))
    if judgement is not None:
        table["target"] = _results_by_row(table, judgement, latest)
    return with_headlines(table, grids, cells.main_measure, min_group_rows)


def _pairs(grid: Grid, latest: str, judgement: Judgement | None, min_group_rows: int) -> list[pd.DataFrame]:
    """Rows for the pairs that a table against the reference would hide."""
    places = set(_pairs_of_target(grid, latest, judgement)) if judgement else set()
    if grid.sure_tail is not None:
        (periods, levels, groups), others = grid.pairs_surely_under()
        is_latest = periods == len(grid.periods) - 1
        places |= set(map(tuple, np.transpose([periods, levels, groups, others])[is_latest].tolist()))
    if (
        grid.sure_tail is not None
        and grid.measure.is_rate
        and (grid.periods, grid.levels) == ((ALL,), (ALL,))
    ):
        # A reference that the user named may itself be under the mark.
        tally, reference = grid.tally[0, 0], grid.reference.code
        rates = np.where(
            grid.is_testable[0, 0] & (tally.n >= min_group_rows), tally.estimates.values, -np.inf
        )
        if ratio_of(tally.estimates.values[reference], rates.max()) < FOUR_FIFTHS:
            places.add((0, 0, reference, int(rates.argmax())))
    if not places:
        return []
    periods, levels, groups, others = np.array(sorted(places)).T
    return [grid.pair_rows((periods, levels, groups), others)]


def _pairs_of_target(grid: Grid, latest: str, judgement: Judgement) -> Iterator[tuple[int, int, int, int]]:
    """Each group's worst inequality, if it does not pass and is not against the reference."""
    results, names = judgement.results, grid.names.tolist()
    if grid.periods[-1] != latest:
        return
    results = results[
        (results["attribute"] == grid.attribute.name) & (results["measure"] == grid.measure.name)
    ]
    results = results[results["level"].isin(grid.levels) & (results["result"] != PASSES)]
    for row in results.dropna(subset="other").drop_duplicates(["level", "group"]).itertuples():
        if row.other != names[grid.reference.code]:
            level = grid.levels.index(str(row.level))
            yield len(grid.periods) - 1, level, names.index(row.group), names.index(row.other)


def _results_by_row(table: pd.DataFrame, judgement: Judgement, latest: str) -> pd.Series:
    """The worse of two results: the group's against the row's reference, and the group's against the floor."""
    results, keys = judgement.results, ["attribute", "measure", "level", "group"]
    results = results.assign(rank=results["result"].map(RESULTS.index)).rename(columns={"other": "reference"})
    is_floor = results["reference"].isna()
    of_pairs = results[~is_floor].groupby([*keys, "reference"])["rank"].min().to_dict()
    of_floors = results[is_floor].groupby(keys)["rank"].min().to_dict()

    def result(kind: str, *row: str) -> str | None:
        ranks = [of_pairs.get(row), of_floors.get(row[:-1]) if kind == GROUP else None]
        found = [rank for rank in ranks if rank is not None]
        return RESULTS[min(found)] if found else None

    judged = table.loc[table["period"] == latest, ["kind", *keys, "reference"]]
    return pd.Series([result(*row) for row in judged.itertuples(index=False)], judged.index, dtype=object)


def _with_impact(rows: pd.DataFrame, grid: Grid, cells: Cells) -> pd.DataFrame:
    """What only the comparison of selection rates over all rows has."""
    code_of = {name: code for code, name in enumerate(grid.names)}
    group = rows["group"].map(code_of).to_numpy()
    other = rows["reference"].fillna(rows["group"]).map(code_of).to_numpy()
    is_known = rows["reference"].notna()
    found = {"shortfall": -rows["gap"] * rows["n"]}
    if cells.rows.has(VALUE):
        means, spread = cells.tally(grid.attribute, MEAN).estimates.values[0, 0], _standard_deviation(cells)
        found["smd"] = share(means[group] - means[other], np.full(len(rows), spread))
    if isinstance(cells, ProbableCells):
        weighted = cells.weighted_rates(grid.attribute, SELECTION_RATE)
        found |= {
            "estimate_weighted": weighted[group],
            "ratio_weighted": share(weighted[group], weighted[other]),
        }
    else:
        records = _records(grid, cells)
        found["labels_to_overturn"] = [
            np.nan if one == another else labels_to_overturn(records[one], records[another])
            for one, another in zip(group, other, strict=True)
        ]
        lowest, highest = _rate_bounds(grid)
        found["ratio_least"] = share(lowest[group], highest[other])
        found["ratio_most"] = share(highest[group], lowest[other])
    return rows.join(pd.DataFrame(found, rows.index).where(is_known, axis=0))


def _standard_deviation(cells: Cells) -> float:
    """Of the scores or amounts of all rows."""
    weight, squared_weight, total, squares = cells.decided[["w", "ww", "wv", "wvv"]].sum()
    variance = share(np.array(squares - total**2 / weight), np.array(weight - squared_weight / weight))
    return float(np.sqrt(variance.clip(min=0)))


def _records(grid: Grid, cells: Cells) -> list[Records]:
    decided = cells.decided
    places = 2 * cells.places(decided, grid.attribute, ()) + (decided[OUTCOME].to_numpy() < cells.boundary)
    n, weights = (np.bincount(places, decided[name], 2 * len(grid.names)).reshape(-1, 2) for name in "nw")
    means = np.nan_to_num(share(weights, n), nan=1.0)
    return [Records(round(sizes[0]), round(sizes[1]), *mean) for sizes, mean in zip(n, means, strict=True)]


def _rate_bounds(grid: Grid) -> tuple[Floats, Floats]:
    """The least and the most that each rate would be, whichever groups the people of no group are of (Manski)."""
    tally, is_nameless = grid.tally[0, 0], ~grid.reference.is_group
    hits = np.nan_to_num(tally.estimates.values) * tally.weights
    selected, refused = hits[is_nameless].sum(), (tally.weights - hits)[is_nameless].sum()
    return share(hits, tally.weights + refused), share(hits + selected, tally.weights + selected)


def _merged(grid: Grid) -> list[pd.DataFrame]:
    tally = grid.tally[0, 0]
    small = tally[(tally.n > 0) & (tally.people < FEWEST_PEOPLE)]
    if len(small.n) < 2:
        return []
    rate = share(np.array(np.nansum(small.estimates.values * small.weights)), small.weights.sum())
    row = {"attribute": grid.attribute.name, "measure": grid.measure.name, "period": ALL, "level": ALL}
    row |= {"group": MERGED_NAME, "kind": MERGED, "status": NO_GROUP}
    sums = {"n": small.n.sum(), "people": small.people.sum(), "selected": small.selected.sum()}
    return [pd.DataFrame([row | sums | {"estimate": float(rate)}])]


def _adjusted(table: pd.DataFrame, grids: list[Grid], cells: Cells) -> Iterator[pd.DataFrame]:
    """For each comparison over all rows, the same one within levels."""
    for grid in grids:
        is_by_level = grid.periods == (ALL,) and grid.levels not in ((ALL,), (STANDARDISED,))
        if not (is_by_level and grid.measure.name == SELECTION_RATE):
            continue
        pooled = table[(table["attribute"] == grid.attribute.name) & (table["measure"] == SELECTION_RATE)]
        pooled = pooled[
            (pooled["period"] == ALL) & (pooled["level"] == ALL) & pooled["kind"].isin([GROUP, PAIR])
        ]
        pooled = pooled.dropna(subset="reference")
        names = grid.names.tolist()
        pairs = [(names.index(row.group), names.index(row.reference)) for row in pooled.itertuples()]
        if pairs:
            rows = adjusted_rows(grid, cells.tally(grid.attribute, SELECTION_RATE), pairs)
            yield rows.assign(kind=pooled["kind"].to_numpy())
