"""Who pays for a change: every group and intersection, before and after."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairexp.audit.findings.effects import Effect, GroupedRows
from fairexp.audit.sources.attributes import answered
from fairexp.metrics.counts import UNKNOWN_NAME, share
from fairexp.metrics.ratios import ratio_of


@dataclass(frozen=True)
class Move:
    """A group's share selected. Its `ratio` is to the highest group's after the change, and NaN for no group."""

    attribute: str
    group: str
    n: int
    before: float
    after: float
    ratio: float
    is_small: bool

    @property
    def change(self) -> float:
        return self.after - self.before


@dataclass(frozen=True)
class Worst:
    """The worst off of the groups with enough people, and a small or unknown one if it is worse off still."""

    large: Move | None
    small: Move | None


def moves_of(effect: Effect) -> list[Move]:
    made = effect.counts.table.sum(axis=1)
    own = share(made[:, effect.rows.wanted], made.sum(axis=1))
    rates = [own, *(side.rates for side in effect.side_effects)]
    return [
        move
        for rows, after in zip((effect.rows, *effect.rows.others), rates, strict=True)
        for move in _moves(rows, after)
    ]


def worst_loser(moves: list[Move]) -> Worst:
    return _worst([move for move in moves if move.change < -1e-9], lambda move: move.change)


def lowest_ratio(moves: list[Move]) -> Worst:
    return _worst([move for move in moves if not np.isnan(move.ratio)], lambda move: move.ratio)


def _moves(rows: GroupedRows, after: np.ndarray) -> list[Move]:
    sizes = rows.sample.rows_by_cell.sum(axis=1).round().astype(int)
    ratios = np.where(
        np.append(answered(rows.sample.groups), False), ratio_of(after, after[rows.ends(after)[1]]), np.nan
    )
    columns = [*rows.names, UNKNOWN_NAME], sizes.tolist(), rows.at_present.rates, after, ratios
    return [
        Move(rows.name, name, size, float(before), float(then), float(own), size < rows.min_group_rows)
        for name, size, before, then, own in zip(*columns, strict=True)
        if size
    ]


def _worst(moves: list[Move], key: Callable[[Move], float]) -> Worst:
    large = min(
        (move for move in moves if not (move.is_small or np.isnan(move.ratio))), key=key, default=None
    )
    worst = min(moves, key=key, default=None)
    return Worst(large, worst if worst and (large is None or key(worst) < key(large)) else None)
