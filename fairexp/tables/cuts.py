"""Bin a numeric sensitive column, such as age, into bands."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import isfinite
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from fairexp.errors import FairexpError, listing, setting
from fairexp.metrics.groups import as_text
from fairexp.tables.cells import as_measured
from fairexp.tables.names import find_column, has_column

Cut = float | list[float] | dict[str, float | list[float]] | None


def cuts_by_column(columns: pd.DataFrame, cut: Cut) -> dict[str, list[float]]:
    """Return each column's cut points in rising order.

    Cut points that are given without a column's name apply to the one column whose range contains them.
    """
    if cut is None or cut == []:
        return {}
    if isinstance(cut, Mapping):
        return dict(_named_cuts(columns, str(name), _in_order(cuts)) for name, cuts in cut.items())
    cuts = _in_order(cut)
    # A column of codes such as 0 and 1 already names its groups.
    divided = [name for name, column in columns.items() if _divide(cuts, column) and column.nunique() != 2]
    if len(divided) != 1:
        given = [int(point) if point.is_integer() else point for point in cuts]
        named = setting("data.cut", {(divided or ["COLUMN"])[-1]: given if len(given) > 1 else given[0]})
        raise FairexpError(
            f"The cut {_spelt(cuts)} must fall within the range of exactly one sensitive column of numbers, but "
            f"of {listing(columns)} it divides: {listing(divided)}. To name the column, write {named}."
        )
    return {str(divided[0]): cuts}


def cuts_of_groups(sensitive: pd.DataFrame, levels: pd.DataFrame, cut: Cut) -> dict[str, list[float]]:
    """Do as `cuts_by_column` does, but skip the cuts that are meant for `levels`, the columns of `data.within`."""
    if isinstance(cut, Mapping):
        cut = {name: cuts for name, cuts in cut.items() if not has_column(levels, name)}
    return cuts_by_column(sensitive, cut)


def cuts_of_levels(levels: pd.DataFrame, cut: Cut) -> dict[str, list[float]]:
    """The cuts that name a column of `data.within`."""
    given = cut.items() if isinstance(cut, Mapping) else ()
    return {
        find_column(levels, str(name)): _in_order(cuts) for name, cuts in given if has_column(levels, name)
    }


def in_bands(levels: pd.DataFrame, cut: Cut) -> pd.DataFrame:
    """The columns of `data.within`, with those that `cut` names in bands."""
    banded = levels.copy()
    for name, cuts in cuts_of_levels(levels, cut).items():
        column = as_measured(levels[name])
        if not is_numeric_dtype(column):
            raise _holds_no_numbers(column)
        banded[name] = bands(column, cuts)
    return banded


def _holds_no_numbers(column: pd.Series) -> FairexpError:
    return FairexpError(
        f"{setting('data.cut')} divides numbers, but {column.name!r} holds {listing(column.dropna().unique(), 3)}."
    )


def band_names(cuts: Sequence[float]) -> list[str]:
    ends = [as_text(float(cut)) for cut in cuts]
    between = [f"{low} to under {high}" for low, high in pairwise(ends)]
    return [f"under {ends[0]}", *between, f"{ends[-1]} or over"]


def bands(column: pd.Series, cuts: Sequence[float]) -> pd.Series:
    """Return the name of each number's band. A band includes its lower end."""
    names = pd.array(band_names(cuts), dtype="str")
    places = np.searchsorted(cuts, column.to_numpy(dtype=float, na_value=np.nan), side="right")
    return pd.Series(names.take(places), index=column.index).where(column.notna())


def _named_cuts(columns: pd.DataFrame, name: str, cuts: list[float]) -> tuple[str, list[float]]:
    try:
        column = columns[find_column(columns, name)]
    except FairexpError as error:
        raise FairexpError(
            f"{setting('data.cut')} divides columns that {setting('data.sensitive')} or "
            f"{setting('data.within')} names. {error}"
        ) from error
    if not is_numeric_dtype(column):
        raise _holds_no_numbers(column)
    if not _divide(cuts, column):
        raise FairexpError(
            f"{setting('data.cut')} has {_spelt(cuts)} for {name!r}, which runs only from "
            f"{column.min():g} to {column.max():g}."
        )
    return str(column.name), cuts


def _divide(cuts: list[float], column: pd.Series) -> bool:
    """Return whether the column is numeric and has values below the first cut and at or above the last."""
    return bool(is_numeric_dtype(column) and column.min() < cuts[0] and cuts[-1] <= column.max())


def _in_order(given: object) -> list[float]:
    cuts: Any = given if isinstance(given, list | tuple) else [given]
    if not cuts or not all(
        isinstance(cut, int | float | np.number) and not isinstance(cut, bool) and isfinite(cut)
        for cut in cuts
    ):
        raise FairexpError(
            f"{setting('data.cut')} cannot be {given!r}. Give a number, a list such as [25,60], or cuts by "
            f"column, as in {setting('data.cut', {'age': [25, 60]})}."
        )
    return sorted(set(map(float, cuts)))


def _spelt(cuts: list[float]) -> str:
    return as_text(cuts[0]) if len(cuts) == 1 else f"[{','.join(map(as_text, cuts))}]"
