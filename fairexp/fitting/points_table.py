"""A scorecard as the table that people read and add up. docs/scorecards.md describes its columns."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from fairexp.errors import FairexpError
from fairexp.fitting.decider import Decider
from fairexp.learners.scorecard.bins import Bins
from fairexp.learners.scorecard.model import Scorecard
from fairexp.metrics.groups import as_text
from fairexp.tables.columns import EMPTY_LEVEL, RARE_LEVEL, LevelColumn, NumberColumn
from fairexp.tables.dates import as_datetimes

COLUMNS = ["column", "bin", "points", "kind", "from", "below", "unconstrained_points"]
BASE = "(base points)"
CUT_OFF = "(cut-off)"
BLANK = "(blank)"
OTHER = "(other)"

Line = tuple[dict[str, Any], int]  # a table row's fields, and its slot within its column


def points_table(decider: Decider, positive: str) -> pd.DataFrame:
    """Return the table of points. `positive` names the decision that a high total gets."""
    card = decider.model
    if not isinstance(card, Scorecard) or decider.encoder is None:
        raise FairexpError("Only a scorecard is a table of points. Train one with backbone=scorecard.")

    def points_at(slot: int) -> dict[str, int]:
        return {"points": card.points[slot], "unconstrained_points": card.unconstrained[slot]}

    rows: list[dict[str, Any]] = [{"column": BASE, "bin": "everyone", "kind": "base"} | points_at(-1)]
    for column, bins, start in zip(
        decider.encoder.columns, card.layout.columns, card.layout.starts, strict=False
    ):
        lines = _of_category(column, bins) if isinstance(column, LevelColumn) else _of_number(column, bins)
        if max(bins.of_slot):  # a column with one bin gives everyone 0
            rows += [{"column": column.name} | words | points_at(start + slot) for words, slot in lines]
    scale = card.layout.points_per_logit
    offset = decider.offset
    if offset is not None:
        line = f"{scale * offset.slope!r} * score + {scale * offset.intercept!r}"
        formula = f"{scale} * log(score / (1 - score))" if offset.is_probability else line
        rows.append({"column": offset.column, "bin": formula, "kind": "old score"})
    cutoff = _highest_refused_total(decider.cutoff, scale) if offset is None else scale * decider.cutoff
    rows.append(
        {"column": CUT_OFF, "bin": f"a total above this gets {positive}", "points": cutoff, "kind": "cut-off"}
    )
    return pd.DataFrame(rows, dtype=object).reindex(columns=COLUMNS)


def _highest_refused_total(cutoff: float, scale: int) -> int:
    """Return the highest total that is refused. It divides as the model does, since a product may round otherwise."""
    near = round(cutoff * scale)
    return near if near / scale <= cutoff else near - 1


def _of_number(column: NumberColumn, bins: Bins) -> Iterator[Line]:
    is_a_date = bool(getattr(column, "date_format", None))

    def written(edge: float) -> str:
        return (
            str(as_datetimes(np.array([edge]))[0]).removesuffix(" 00:00:00") if is_a_date else as_text(edge)
        )

    for slot, (low, high) in enumerate(pairwise([None, *map(written, bins.edges), None])):
        if low and high:
            words = f"{low} to under {high}"
        elif low:
            words = f"{low} or over"
        else:
            words = f"under {high}"
        yield (
            {"bin": words if bins.edges else "any number", "kind": "range", "from": low, "below": high},
            slot,
        )
    names = list(getattr(column, "native_marks", {})) if bins.marks else []
    for place, name in enumerate(names):
        yield {"bin": name, "kind": "value"}, len(bins.edges) + 1 + place
    blank = column.native(pd.Series([np.nan]))
    yield {"bin": BLANK, "kind": "blank"}, int(bins.slots(blank)[0])


def _of_category(column: LevelColumn, bins: Bins) -> Iterator[Line]:
    slots = bins.slots(np.arange(len(column.levels), dtype=float))
    # The commonest level may share its bin with the rare ones, and is named all the same.
    for level, slot in zip(column.levels, slots, strict=True):
        if level not in (EMPTY_LEVEL, RARE_LEVEL) and (bins.of_slot[slot] or slot == bins.shared_with_rare):
            yield {"bin": level, "kind": "value"}, int(slot)
    yield {"bin": OTHER, "kind": "other"}, len(bins.of_slot) - 1
    yield {"bin": BLANK, "kind": "blank"}, int(bins.slots(column.native(pd.Series([None], dtype="str")))[0])
