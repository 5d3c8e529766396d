"""Find the columns that a model should not see: ids, names, dates, the group under another name, and leaks."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype
from scipy import sparse

from fairexp.errors import FairexpError, has_setting, listing, setting, warn
from fairexp.metrics.groups import EVERYONE
from fairexp.tables.cells import FEW_VALUES, as_measured, as_text_column, codes_and_texts, rows_by_value
from fairexp.tables.dates import looks_like_dates
from fairexp.tables.giveaways import Clue
from fairexp.tables.headers import words_of
from fairexp.tables.labelled import LabelledTable, answered
from fairexp.tables.repeats import PERSON

MIN_ROWS_TO_SUSPECT = 20
SAMPLE_ROWS = 50_000
MAX_CODES = 1000
# In standard deviations. A long tail can tell much with a small difference of means, and 0 or 1 cannot.
MIN_EFFECT, MIN_EFFECT_OF_A_FLAG = 0.25, 0.9

# How two of the reasons open.
IS_THE_GROUP = "it is the group under another name"
IS_A_LEAK = "it all but gives the label away"
_EMPTY, _CONSTANT, _DATES = "it is empty", "it is the same in every row", "it holds dates"

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|index|key|ssn|phone|no|nr|number)\W*$)|[a-z](ID|Id)$")
_CODE_NAME = re.compile(r"(.* )?(code|id|type|category|zip|zipcode|postcode)")
_PERSONAL_NAME = re.compile(
    rf"(({PERSON}) ?)?((first|last|full|given|family|sur|middle|maiden|fore) ?)?name|first|last"
    r"|(.* )?(e ?mail|address|phone)"
)
_FULL_NAME = r"\p{Lu}[\p{Ll}'-]+,?(?: \p{Lu}[\pL'.-]*){1,2}"


def screen(
    table: LabelledTable,
    rows: NDArray[Any] | None = None,
    *,
    among: pd.DataFrame | None = None,
    stop_at_leak: bool = True,
) -> dict[str, str]:
    """The features, or the columns `among` them, to leave out, each with its reason. `table.allow` overrules.

    Only the rows at positions `rows` are looked at, and only an even sample of them in a long table.
    A column that gives the label away may be honest, so it is an error, unless told not to `stop_at_leak`.
    """
    features = table.features if among is None else among
    sample, evidence = _sample(table, rows), Evidence(table, rows)
    left_out, codes = {}, []
    for name in features:
        column = as_measured(cells := features[name].iloc[sample])
        values = column.dropna() if column.hasnans else column
        if name not in table.dates and (reason := _unusable(values)):
            left_out[name] = reason
        elif features.shape[1] > 1 and _is_one_word(column, features[name]):
            left_out[name] = _CONSTANT
        if name in left_out or name in table.allow:
            continue
        reason = "" if name in table.dates else _personal(name, values, len(features))
        own = cells if table.people is None else features[name].iloc[evidence.rows]
        if reason := reason or evidence.against(own):
            left_out[name] = reason
        elif name not in table.dates and _holds_codes(as_measured(own), table.labels.codes[evidence.rows]):
            codes.append(name)
    tell_of(left_out, table.allow, stop_at_leak)
    if codes:
        key = "data.categorical"
        mend = f"give {setting(key, codes)}" if has_setting(key) else "make them categories"
        warn(
            f"These columns are used as amounts, but look like codes: {listing(codes)}. If they are, {mend}."
        )
    return left_out


class Evidence:
    """The labels and groups of some `rows`, one for each person: to know people by heart gives nothing away."""

    def __init__(self, table: LabelledTable, rows: NDArray[Any] | None) -> None:
        self.rows = _sample(table, rows)
        if table.people is not None:
            self.rows = self.rows[np.unique(table.people[self.rows], return_index=True)[1]]
        sensitive = answered(table.sensitive).iloc[self.rows]
        self.groups = {name: pd.factorize(cells)[0] for name, cells in sensitive.items()}
        self.labels = table.labels.codes[self.rows] * table.has_outcomes
        # A fit without groups is scikit-learn's plain one. It claims nothing, and is often tried on toy data.
        if list(sensitive.iloc[:1].to_numpy().ravel()) == [EVERYONE]:
            self.groups, self.labels = {}, 0 * self.labels

    def against(self, cells: pd.Series) -> str:
        """Why a column must not be used, given its cells in `rows`."""
        column = as_measured(cells)
        # Rows that hold a word tell nothing of what the numbers give away.
        clue, told = Clue(column), column.notna().to_numpy() | cells.isna().to_numpy()
        for name, codes in self.groups.items():
            if clue.tells_group(np.where(told, codes, -1)):
                return f"{IS_THE_GROUP}, as it all but tells {name!r}"
        return IS_A_LEAK if clue.tells_label(np.where(told, self.labels, -1)) else ""

    def suspects_in(self, matrix: Any) -> NDArray[np.intp]:
        """The columns of a matrix, in `rows`, whose mean differs by label or group enough to be worth testing."""
        sides = np.column_stack(
            [self.labels, *(np.eye(each.max() + 2)[each, :-1] for each in self.groups.values())]
        )
        sides = sides[:, (sides.std(axis=0) > 0)]
        contrasts = sides / sides.sum(axis=0) - (1 - sides) / (1 - sides).sum(axis=0)
        matrix = matrix if sparse.issparse(matrix) else np.nan_to_num(matrix)
        squares = matrix.multiply(matrix) if sparse.issparse(matrix) else matrix**2
        mean, mean_square = np.ravel(matrix.mean(axis=0)), np.ravel(squares.mean(axis=0))
        variances, least = (
            mean_square - mean**2,
            np.where(mean == mean_square, MIN_EFFECT_OF_A_FLAG, MIN_EFFECT),
        )
        differences = np.square(matrix.T @ contrasts).max(axis=1, initial=0)
        return np.flatnonzero((differences > least**2 * variances) & (variances > 0))


def _sample(table: LabelledTable, rows: NDArray[Any] | None) -> NDArray[Any]:
    rows = np.arange(len(table.labels.codes)) if rows is None else rows
    return rows[:: 1 + len(rows) // SAMPLE_ROWS]


def tell_of(left_out: dict[str, str], allowed: tuple[str, ...], stop_at_leak: bool = True) -> None:
    if stop_at_leak and (leaks := [name for name, reason in left_out.items() if reason == IS_A_LEAK]):
        way_out = (
            f"leave it out with {setting('data.drop', leaks)}" if has_setting("data.drop") else "leave it out"
        )
        raise FairexpError(
            f"Column {listing(leaks)} all but gives the label away. If it is not known when the decision is made, "
            f"{way_out}. If it is, give "
            f"{setting('data.allow', [*allowed, *leaks])}."
        )
    for name, reason in left_out.items():
        if not reason.startswith((_EMPTY, _CONSTANT, _DATES)):
            warn(f"Column {name!r} is left out: {reason}. To use it, give {setting('data.allow', [name])}.")


def _unusable(values: pd.Series) -> str:
    if values.empty:
        return _EMPTY
    sample = values.iloc[:200]
    # As a number, a date has six digits or more.
    if values.dtype == "category" or (is_numeric_dtype(sample) and sample.max() < 190_000):
        return ""
    text = sample.astype("int64").astype("str") if _are_whole(sample) else as_text_column(sample)
    if looks_like_dates(text):
        mend = f"name it in {setting('data.dates')}" if has_setting("data.dates") else "make them datetimes"
        return f"{_DATES}; {mend} to use them"
    return ""


def _is_one_word(sample: pd.Series, whole: pd.Series) -> bool:
    return not is_numeric_dtype(whole) and all(each.nunique(dropna=False) == 1 for each in (sample, whole))


def _are_whole(values: pd.Series) -> bool:
    if values.dtype.kind not in "iuf":
        return False
    numbers = values.to_numpy(dtype=float)
    return bool(((np.rint(numbers) == numbers) & (abs(numbers) < 2**63)).all())


def _personal(name: str, values: pd.Series, table_rows: int) -> str:
    """Why a column's values belong to people, and say nothing of others like them."""
    if len(values) < MIN_ROWS_TO_SUSPECT or (is_numeric_dtype(values) and not _are_whole(values)):
        return ""
    if is_numeric_dtype(values):
        distinct = values.nunique() / len(values)
        counts_rows = distinct == 1 and np.ptp(values) < 3 * table_rows
        return "it looks like an id" if counts_rows or (distinct > 0.5 and _ID_NAME.search(name)) else ""
    codes, texts = codes_and_texts(values)
    shares = rows_by_value(codes, len(texts)) / len(values)
    if (distinct := np.count_nonzero(shares)) > 0.5 * len(values):
        return "it looks like an id or free text, as most rows differ"
    is_headed_so = distinct > FEW_VALUES and _PERSONAL_NAME.fullmatch(words_of(name))
    # Job titles and towns are written as names are, but some of them are common.
    if is_headed_so or (
        shares.max() < 0.02 and pd.Series(texts).str.fullmatch(_FULL_NAME)[shares > 0].mean() > 0.9
    ):
        return "it looks like people's names or addresses"
    return ""


def _holds_codes(column: pd.Series, labels: NDArray[Any]) -> bool:
    """Whole numbers that are named as codes are, or along which the label jumps about and follows no curve."""
    values = column.dropna()
    if not _are_whole(values) or not 3 <= (distinct := values.nunique()) <= MAX_CODES:
        return False
    if _CODE_NAME.fullmatch(words_of(column.name)):
        return True
    # Codes are close together, or all of one length. Amounts, of which some are telling, are neither.
    if np.ptp(values) > 10 * distinct and values.max() >= 10 * values.min():
        return False
    known, places = column.notna().to_numpy(), pd.factorize(values, sort=True)[0]
    rows, usual = np.bincount(places), labels[known].mean()
    rates, ranks = np.bincount(places, labels[known]) / rows, np.arange(len(rows))
    curve = np.polynomial.Chebyshev.fit(ranks, rates, min(len(rows) // 2, 3), w=np.sqrt(rows))
    jumps, spread = rows @ (rates - curve(ranks)) ** 2, rows @ (rates - usual) ** 2
    return bool(jumps > spread / 2 and jumps > (3 * len(rows) + 30) * usual * (1 - usual))
