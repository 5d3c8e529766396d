"""Find the columns that a model should not see, or that the user should look at twice."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from fairexp.errors import listing, warn
from fairexp.tables.cells import amounts_in, as_text_column
from fairexp.tables.dates import looks_like_dates
from fairexp.tables.repeats import words_of

MIN_ROWS_TO_SUSPECT = 20
SAMPLE_ROWS = 50_000
LEAK_ERROR = 0.01

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|index|key|ssn|phone|no|nr|number)\W*$)|[a-z](ID|Id)$")
_CODE_NAME = re.compile(r"(.* )?(code|id|type|category|zip|zipcode|postcode)")
MAX_CODES = 1000


def screen_columns(
    features: pd.DataFrame,
    labels: NDArray[Any],
    rows: NDArray[Any] | None = None,
    dates: Collection[str] = (),
) -> dict[str, str]:
    """The columns to leave out, each with its reason. Warns of ids, and of columns that give the label away.

    Only the rows at positions `rows` are looked at, and only an even sample of them in a long table. `dates` hold days.
    """
    rows = np.arange(len(features)) if rows is None else rows
    sample = rows[:: 1 + len(rows) // SAMPLE_ROWS]
    left_out, codes = {}, []
    for name, whole_column in features.items():
        cells = whole_column.iloc[sample]
        column = cells if (amounts := amounts_in(cells)) is None else amounts
        if name not in dates and (reason := _reason_to_leave_out(str(name), column.dropna(), len(features))):
            left_out[str(name)] = reason
            if "an id" in reason:
                warn(f"Column {name!r} is left out: {reason}.")
            continue
        # Rows that hold a word tell nothing of what the numbers give away.
        told = (column.notna() | cells.isna()).to_numpy()
        if _gives_label_away(column[told], labels[sample][told]):
            warn(
                f"Column {name!r} all but gives the label away. If it is not known when the decision is "
                "made, leave it out with data.drop."
            )
        elif name not in dates and _holds_codes(column, labels[sample]):
            codes.append(str(name))
    if codes:
        warn(
            f"These columns are used as amounts, but look like codes: {listing(codes)}. If they are, give "
            f"'data.categorical=[{','.join(codes)}]'."
        )
    return left_out


def _holds_codes(column: pd.Series, labels: NDArray[Any]) -> bool:
    """Whole numbers that are named as codes are, or along which the label jumps about and follows no curve."""
    if not is_numeric_dtype(column) or (column.dropna() % 1).any() or not 3 <= column.nunique() <= MAX_CODES:
        return False
    if _CODE_NAME.fullmatch(words_of(column.name)):
        return True
    known = column.notna().to_numpy()
    places = pd.factorize(column[known], sort=True)[0]
    rows, usual = np.bincount(places), labels[known].mean()
    rates, ranks = np.bincount(places, labels[known]) / rows, np.arange(len(rows))
    curve = np.polynomial.Chebyshev.fit(ranks, rates, min(len(rows) // 2, 3), w=np.sqrt(rows))
    jumps, spread = rows @ (rates - curve(ranks)) ** 2, rows @ (rates - usual) ** 2
    return bool(jumps > spread / 2 and jumps > (3 * len(rows) + 30) * usual * (1 - usual))


def _reason_to_leave_out(name: str, values: pd.Series, table_rows: int) -> str:
    if values.empty:
        return "it is empty"
    sample = values.iloc[:200]
    whole = is_numeric_dtype(values) and (sample % 1 == 0).all() and (sample.abs() < 2**53).all()
    text = sample.astype("int64").astype("str") if whole else as_text_column(sample)
    if values.dtype != "category" and looks_like_dates(text):
        return "it holds dates; name it in data.dates to use them"
    if len(values) < MIN_ROWS_TO_SUSPECT or (is_numeric_dtype(values) and not whole):
        return ""
    distinct = values.nunique() / len(values)
    if not whole:
        return "it looks like an id or free text, as most rows differ" if distinct > 0.5 else ""
    counts_rows = distinct == 1 and np.ptp(values) < 3 * table_rows
    return "it looks like an id" if counts_rows or (distinct > 0.5 and _ID_NAME.search(name)) else ""


def _gives_label_away(column: pd.Series, labels: NDArray[Any]) -> bool:
    """Whether one threshold, one rule by level, or being empty, makes next to no errors."""
    if len(labels) < MIN_ROWS_TO_SUSPECT:
        return False
    # Against the rarer label's size, or any column would look perfect when that label is rare.
    allowed = 2 * LEAK_ERROR * min(labels.sum(), len(labels) - labels.sum())
    numeric = is_numeric_dtype(column)
    codes = pd.factorize(column, sort=numeric)[0] + 1
    by_level = np.bincount(codes * 2 + labels, minlength=2 * codes.max() + 2).reshape(-1, 2)
    if not numeric or len(by_level) <= min(20, len(labels) // 5):
        return bool(by_level.min(axis=1).sum() <= allowed)
    below = by_level[1:].cumsum(axis=0)
    errors = below.min(axis=1) + (below[-1] - below).min(axis=1)
    return bool(errors.min() + by_level[0].min() <= allowed)
