"""Find the columns that a model should not see, or that the user should look at twice."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from fairexp.errors import warn

MIN_ROWS_TO_SUSPECT = 20
SAMPLE_ROWS = 50_000
LEAK_ERROR = 0.01

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|index|key|ssn|phone|no|nr|number)\W*$)|[a-z](ID|Id)$")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?\.?"
_DATE = (
    rf"(?:[a-z]+,? )?(?:\d{{1,4}}[-/.]\d{{1,2}}[-/.]\d{{1,4}}|{_DAY}[-/ ]{_MONTH}[-/, ]+\d{{2,4}}"
    rf"|{_MONTH} {_DAY},? \d{{4}}|(?:19|20)\d\d[01]\d[0-3]\d)(?:[ t,].*)?"
)


def screen_columns(
    features: pd.DataFrame, labels: NDArray[Any], rows: NDArray[Any] | None = None
) -> dict[str, str]:
    """The columns to leave out, each with its reason. Warns of ids, and of columns that give the label away.

    Only the rows at positions `rows` are looked at, and only an even sample of them in a long table.
    """
    rows = np.arange(len(features)) if rows is None else rows
    sample = rows[:: 1 + len(rows) // SAMPLE_ROWS]
    left_out = {}
    for name, whole_column in features.items():
        column = whole_column.iloc[sample]
        if reason := _reason_to_leave_out(str(name), column.dropna(), len(features)):
            left_out[str(name)] = reason
            if "an id" in reason:
                warn(f"Column {name!r} is left out: {reason}.")
        elif _gives_label_away(column, labels[sample]):
            warn(
                f"Column {name!r} all but gives the label away. If it is not known when the decision is "
                "made, leave it out with data.drop."
            )
    return left_out


def _reason_to_leave_out(name: str, values: pd.Series, table_rows: int) -> str:
    if values.empty:
        return "it is empty"
    sample = values.iloc[:200]
    whole = is_numeric_dtype(values) and (sample % 1 == 0).all() and (sample.abs() < 2**53).all()
    text = sample.astype("int64").astype("str") if whole else sample.astype("str").str.lower()
    if text.str.fullmatch(_DATE).mean() >= 0.9:
        return "it holds dates; turn them into a number, such as an age, to use them"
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
