"""Notice that a table's rows may be repeats of the same people. No label is looked at."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype

from fairexp.tables.dates import looks_like_dates
from fairexp.tables.headers import words_of

MIN_PEOPLE = 20
# Fewer values that each keep to one group, under a header that does not say "person", are ages or branches.
MIN_UNNAMED_PEOPLE = 100
MIN_SHARE_OF_REPEATS = 0.02
SAME_GROUP = 0.97

_ID = "id|uuid|guid|key|no|nr|nbr|num|number|ref|code"
PERSON = (
    "person|customer|cust|client|patient|user|member|account|applicant|borrower|employee|student|subject|"
    "participant|respondent|household|candidate|defendant|individual|policyholder|worker|author"
)
_PERSON_NAME = re.compile(rf"(.* )?({PERSON}) ?({_ID})|({PERSON})( name)?|id ({PERSON})|[pu]?id|ssn|e ?mail")
_ID_NAME = re.compile(rf"(.* )?({_ID}|name)|id .*")
_NO_PERSON_NAME = re.compile(r"(.* )?(first|given|age|born|birth|dob|zip|postal|postcode|score)( .*)?")


@dataclass(frozen=True)
class RepeatedId:
    """`by_name` says that the column's name alone marks it as a person's id."""

    column: str
    people: int
    rows: int
    by_name: bool


def repeated_id(columns: pd.DataFrame, groups: NDArray[Any]) -> RepeatedId | None:
    """The likeliest column to name people who have several rows. `groups` has a code by row, -1 if unknown.

    It has many values that repeat, and either a person's name for a header, or the form of an id and the same
    group in all the rows of a value.
    """
    suspects = []
    for name, column in columns.items():
        if (
            column.dtype.kind == "f"
            and (column.iloc[:1000].to_numpy(dtype=float, na_value=np.nan) % 1 > 0).any()
        ):
            continue
        if column.dtype == "category" and len(column.dtype.categories) < MIN_PEOPLE:
            continue
        codes, values = pd.factorize(column)
        rows = int((codes >= 0).sum())
        if len(values) < MIN_PEOPLE or rows - len(values) < MIN_SHARE_OF_REPEATS * len(column):
            continue
        by_name = bool(_PERSON_NAME.fullmatch(words_of(name)))
        if by_name or (_has_form_of_id(words_of(name), values) and _keeps_group(codes, groups)):
            suspects.append(RepeatedId(str(name), len(values), rows, by_name))
    return max(suspects, key=lambda suspect: (suspect.by_name, suspect.people), default=None)


def _has_form_of_id(name: str, values: pd.Index) -> bool:
    if len(values) < MIN_UNNAMED_PEOPLE or _NO_PERSON_NAME.fullmatch(name):
        return False
    if _ID_NAME.fullmatch(name):
        return True
    if not is_numeric_dtype(values):
        text = pd.Series(values[:1000].astype("str"))
        return bool(text.str.contains(r"\d").mean() > 0.9 and not looks_like_dates(text))
    # Amounts repeat with their owner too, but they are neither consecutive nor all of one great length.
    return bool(np.ptp(values) < 2 * len(values) or 1e6 <= values.max() / 10 <= values.min())


def _keeps_group(codes: NDArray[Any], groups: NDArray[Any]) -> bool:
    known = np.flatnonzero((codes >= 0) & (groups >= 0))
    order = known[np.argsort(codes[known], kind="stable")]
    pairs = np.diff(codes[order]) == 0
    if pairs.sum() < MIN_PEOPLE:
        return False
    by_chance = np.square(np.bincount(groups[known]) / len(known)).sum()
    agreement = (np.diff(groups[order])[pairs] == 0).mean()
    # Kappa, so that one large group does not make every column agree.
    return bool(by_chance < 1 and (agreement - by_chance) / (1 - by_chance) >= SAME_GROUP)
