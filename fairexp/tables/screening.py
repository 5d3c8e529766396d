"""Find the columns that a model should not see: ids, names, dates, the group under another name, and leaks."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype
from scipy import sparse

from fairexp.errors import FairexpError, has_setting, listing, setting, warn
from fairexp.metrics.groups import EVERYONE
from fairexp.tables.cells import FEW_VALUES, as_measured, codes_and_texts, rows_by_value
from fairexp.tables.giveaways import Clue
from fairexp.tables.labelled import LabelledTable
from fairexp.tables.names import name_key
from fairexp.tables.repeats import are_long_codes
from fairexp.tables.schema import DATE, FEATURE, Entry, Schema

MIN_ROWS_TO_SUSPECT = 20
SAMPLE_ROWS = 50_000
MAX_CODES = 1000
MOST_TO_REPEAT = 5
# In standard deviations. A long tail can tell much with a small difference of means, and 0 or 1 cannot.
MIN_EFFECT, MIN_EFFECT_OF_A_FLAG = 0.25, 0.9

# How two of the reasons open.
IS_THE_GROUP = "it is the group under another name"
IS_A_LEAK = "it all but gives the label away"
_EMPTY, _CONSTANT, _DATES = "it is empty", "it is the same in every row", "it holds dates"

# A name may cause a stop, and never another result. A column with one of these asks whether it should be used.
PERSONAL_NAMES = (
    "name", "first name", "last name", "surname", "given name", "family name", "full name", "email", "address",
    "phone",
)  # fmt: skip
MAY_BE_PERSONAL = "its name says that it may hold people's names or addresses"
# The chance that this many neighbours among drawn numbers come with no tie is 0.2%.
NEIGHBOURS_WITHOUT_A_TIE = 15


def screen(table: LabelledTable, rows: NDArray[Any] | None = None) -> dict[str, str]:
    """The features to leave out, each with its reason, among those whose role the schema leaves open.

    Labels and groups are looked at only in the rows at positions `rows`, and in an even sample of a long table.
    Two reasons, IS_A_LEAK and MAY_BE_PERSONAL, are questions for the user: see `tell_of`.
    """
    features, evidence = table.features, Evidence(table, rows)
    left_out, codes = {}, []
    for name in (each for each in features if table.schema.entry(each).role is None):
        entry, column = table.schema.entry(name), features[name]
        is_empty = column.iloc[_sample(table, rows)].isna().all()
        judged = column.iloc[evidence.rows]
        if (
            reason := _EMPTY
            if is_empty
            else unusable(column, entry, features.shape[1]) or evidence.against(judged)
        ):
            left_out[name] = reason
        elif (
            name_key(name) in PERSONAL_NAMES
            and not is_numeric_dtype(column)
            and column.nunique() > FEW_VALUES
        ):
            left_out[name] = MAY_BE_PERSONAL
        elif entry.type != DATE and _holds_codes(as_measured(judged), table.labels.codes[evidence.rows]):
            codes.append(name)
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
        sensitive = table.answered.iloc[self.rows]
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


def tell_of(left_out: dict[str, str], schema: Schema, stop_at_leak: bool = True) -> None:
    """Warn of the columns that are left out. One that gives the label away may be honest, so it is an error."""
    questions = {
        IS_A_LEAK: "all but gives the label away. If it is not known when the decision is made",
        MAY_BE_PERSONAL: "may hold people's names or addresses, which can stand in for their group. If it does",
    }
    for reason, question in questions.items():
        names = [name for name, why in left_out.items() if why == reason]
        if names and (stop_at_leak or reason != IS_A_LEAK):
            way_out = (
                f"leave it out with {setting('data.drop', names)}"
                if has_setting("data.drop")
                else "leave it out"
            )
            allowed = setting("data.allow", [*schema.named(FEATURE)[:MOST_TO_REPEAT], *names])
            raise FairexpError(f"Column {listing(names)} {question}, {way_out}. Otherwise, give {allowed}.")
    for name, reason in left_out.items():
        if not reason.startswith((_EMPTY, _CONSTANT, _DATES)):
            warn(f"Column {name!r} is left out: {reason}. To use it, give {setting('data.allow', [name])}.")


def unusable(column: pd.Series, entry: Entry, columns: int) -> str:
    """Why a model could learn nothing from a whole column, whatever the label. The table has this many `columns`."""
    values = as_measured(column).dropna()
    if values.empty:
        return _EMPTY
    if entry.type == DATE:
        mend = f"name it in {setting('data.dates')}" if has_setting("data.dates") else "make them datetimes"
        return "" if entry.format else f"{_DATES}; {mend} to use them"
    if is_numeric_dtype(values):
        return "it looks like an id, as no two rows share a number" if _are_assigned_numbers(values) else ""
    codes, texts = codes_and_texts(values)
    distinct = np.count_nonzero(rows_by_value(codes, len(texts)))
    if distinct == 1 and len(values) == len(column) and columns > 1:
        return _CONSTANT
    if len(values) >= MIN_ROWS_TO_SUSPECT and distinct > 0.5 * len(values):
        return "it looks like an id or free text, as most rows differ"
    return ""


def _are_assigned_numbers(values: pd.Series) -> bool:
    """Whole numbers that never repeat, though measured amounts that lie so close together would."""
    if len(values) < MIN_ROWS_TO_SUSPECT or not (
        _are_whole(values.iloc[:1000]) and values.iloc[:1000].is_unique
    ):
        return False
    if not (_are_whole(values) and values.is_unique):
        return False
    steps = np.diff(np.sort(values.to_numpy(dtype=np.int64)))
    # The unit that they are counted in. Most pairs of steps share no larger one, even if the system once changed.
    unit = pd.Series(np.gcd(steps[1:], steps[:-1])).mode().max()
    neighbours = (steps == unit).sum()
    counts_rows = steps.sum() < 3 * len(values)
    return bool(counts_rows or neighbours >= NEIGHBOURS_WITHOUT_A_TIE or are_long_codes(values.to_numpy()))


def _are_whole(values: pd.Series) -> bool:
    if values.dtype.kind not in "iuf":
        return False
    numbers = values.to_numpy(dtype=float)
    return bool(((np.rint(numbers) == numbers) & (abs(numbers) < 2**63)).all())


def _holds_codes(column: pd.Series, labels: NDArray[Any]) -> bool:
    """Whole numbers along which the label jumps about and follows no curve."""
    values = column.dropna()
    if not _are_whole(values) or not 3 <= (distinct := values.nunique()) <= MAX_CODES:
        return False
    # Codes are close together, or all of one length. Amounts, of which some are telling, are neither.
    if np.ptp(values) > 10 * distinct and values.max() >= 10 * values.min():
        return False
    known, places = column.notna().to_numpy(), pd.factorize(values, sort=True)[0]
    rows, usual = np.bincount(places), labels[known].mean()
    rates, ranks = np.bincount(places, labels[known]) / rows, np.arange(len(rows))
    curve = np.polynomial.Chebyshev.fit(ranks, rates, min(len(rows) // 2, 3), w=np.sqrt(rows))
    jumps, spread = rows @ (rates - curve(ranks)) ** 2, rows @ (rates - usual) ** 2
    return bool(jumps > spread / 2 and jumps > (3 * len(rows) + 30) * usual * (1 - usual))
