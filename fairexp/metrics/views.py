"""Views: compare groups by each sensitive column separately, or within strata. Each adds rates to compare."""

from collections.abc import Iterator

import numpy as np

from fairexp.arrays import Floats
from fairexp.errors import FairexpError, setting, unknown_choice
from fairexp.metrics.cells import LabelledRows
from fairexp.metrics.groups import UNKNOWN, Condition, Groups, View

CONSTRAIN = ("joint", "each", "both")


def views_of(
    rows: LabelledRows, constrain: str, conditions: tuple[Condition, ...], min_rows: int
) -> tuple[View, ...]:
    """Return the views that `constrain` and the strata call for, or () if only the intersections are compared."""
    if constrain not in CONSTRAIN:
        raise unknown_choice("way to constrain", constrain, CONSTRAIN)
    divisions: dict[str | None, Groups] = {None: rows.groups}
    if len(rows.attributes) > 1 and constrain != "joint":
        divisions = {**rows.attributes, **(divisions if constrain == "both" else {})}  # type: ignore[dict-item]
    if rows.strata is None and list(divisions) == [None]:
        return ()
    if rows.membership is not None:
        raise FairexpError(f"{setting('data.within')} needs each row's group, and these are only probable.")
    width = max(len(groups.names) for groups in divisions.values())
    views: list[View] = []
    for attribute, groups in divisions.items():
        title = attribute or " & ".join(rows.attributes) or "group"
        whole = View(title, (*groups.names, *[""] * (width - len(groups.names))), attribute)
        views += [whole] if rows.strata is None else _within(rows, whole, groups, conditions, min_rows)
    return tuple(views)


def _within(
    rows: LabelledRows, whole: View, groups: Groups, conditions: tuple[Condition, ...], min_rows: int
) -> Iterator[View]:
    """Yield the view with standardised rates, and a view for each level that is large enough to judge."""
    assert rows.strata is not None
    sizes = np.zeros((len(rows.strata.names) + 1, len(groups.names) + 1, 2))
    np.add.at(sizes, (rows.strata.codes, groups.codes, rows.labels), 1)
    rows_by_condition = np.array(
        [sizes[:-1, :-1, list(condition.labels)].sum(axis=2) for condition in conditions]
    )
    is_judged = (rows_by_condition.sum(axis=1) >= (min_rows if len(groups.names) > 2 else 1)).all(axis=0)
    among = tuple(np.flatnonzero(is_judged).tolist())
    by_label = len(conditions[0].labels) == 1
    if len(among) < 2 or not (rows_by_condition[..., is_judged] > 0).all(axis=(0, 2)).any():
        raise FairexpError(
            f"No level of {setting('data.within')} holds rows of every group of {whole.title} that is large enough "
            "to judge, so they cannot be compared within it. Merge some levels."
        )
    yield View(f"{whole.title}, standardised", whole.names, whole.attribute, None, among, by_label)
    for level in np.flatnonzero(((rows_by_condition >= min_rows).sum(axis=2) >= 2).all(axis=0)).tolist():
        yield View(f"{whole.title} in {rows.strata.names[level]}", whole.names, whole.attribute, level)


def regrouped(rows: LabelledRows, view: View) -> tuple[Groups, Floats | None]:
    """Return each row's group in a view and, if the view is standardised, the factor for each row's weight."""
    codes = (rows.groups if view.attribute is None else rows.attributes[view.attribute]).codes
    if rows.strata is None:
        return Groups(view.names, codes), None
    if view.level is not None:
        return Groups(view.names, np.where(rows.strata.codes == view.level, codes, UNKNOWN)), None
    # Direct standardisation: every group gets the levels' overall sizes, over the levels that hold them all.
    among = list(view.standardised)
    cells = (rows.strata.codes, codes, rows.labels * view.by_label)
    sizes = np.zeros((len(rows.strata.names) + 1, len(view.names) + 1, 2))
    np.add.at(sizes, cells, rows.weighted(np.ones(len(rows))))
    is_kept = np.zeros(sizes.shape, dtype=bool)
    is_kept[:-1, among] = (sizes[:-1, among] > 0).all(axis=1, keepdims=True)
    kept = sizes * is_kept
    expected = kept.sum(axis=1, keepdims=True) * kept.sum(axis=0) / np.maximum(kept.sum(axis=(0, 1)), 1e-300)
    factors = np.divide(expected, sizes, out=np.ones(sizes.shape), where=is_kept)
    return Groups(view.names, np.where(is_kept[cells], codes, UNKNOWN)), factors[cells]
