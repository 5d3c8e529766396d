"""A caller's DataFrame or matrix as a Dataset, and as new rows."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import narwhals
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype
from scipy import sparse

from fairexp.arrays import Ids
from fairexp.errors import FairexpError, listing, setting
from fairexp.tables.cells import Tidying
from fairexp.tables.columns import NumberColumn
from fairexp.tables.dataset import Dataset
from fairexp.tables.dates import ISO, days_of_times, holds_times
from fairexp.tables.encoding import Matrix, TableEncoder, dense
from fairexp.tables.labelled import LabelledTable, named_groups, with_found_people
from fairexp.tables.row_roles import columns_named
from fairexp.tables.rows import DataContext
from fairexp.tables.screening import IS_THE_GROUP, Evidence, tell_of
from fairexp.tables.units import units_of

BLOCKS = 10


def in_pandas(values: Any) -> Any:
    """A frame or series of polars, Arrow and the like as pandas has it. Anything else is left alone."""
    wrapped = narwhals.from_native(values, eager_only=True, allow_series=True, pass_through=True)
    is_foreign = wrapped is not values and not isinstance(values, pd.DataFrame | pd.Series)
    return wrapped.to_pandas() if is_foreign else values


def column_names(X: Any) -> list[str]:
    return list(map(str, X.columns)) if isinstance(X, pd.DataFrame) else [f"x{j}" for j in range(X.shape[1])]


def tidy_frame(X: Any, lenient: bool = False) -> pd.DataFrame:
    """A copy whose cells are as a file's would be, with times as days. Digits that are kept as text are codes."""
    names = column_names(X)
    table = (
        X.set_axis(names, axis=1) if isinstance(X, pd.DataFrame) else pd.DataFrame(dense(X), columns=names)
    )
    table, levels = table.reset_index(drop=True), set()
    for name, column in list(table.items()):
        if holds_times(column):
            table[name] = days_of_times(column)
        elif column.dtype == "category" or (
            infer_dtype(column) == "string" and column.dropna().str.isdigit().all()
        ):
            levels.add(str(name))
    Tidying(usual_decimal=".", categories=levels, keep_words=True, lenient=lenient).apply(table)
    return table


def tidy_groups(columns: pd.DataFrame) -> pd.DataFrame:
    """Sensitive columns as a file's would be: one spelling for each name, and none for 'unknown'."""
    texts = [str(name) for name, column in columns.items() if not is_numeric_dtype(column)]
    if not texts or not columns.columns.is_unique:
        return columns
    named = columns[texts]
    Tidying(categories=texts, groups=texts).apply(named)
    return columns.assign(**named_groups(named, {}))


def with_features(
    table: LabelledTable, X: Any, names: list[str], as_given: bool, is_waived: bool, allow: Any
) -> LabelledTable:
    """The table with X as its features, unless that is taken `as_given`, and with the people that X shows."""
    allow = [] if allow is None else list(map(str, np.ravel(allow)))
    table = replace(table, allow=tuple(columns_named(pd.DataFrame(columns=names), "data.allow", allow)))
    if not as_given:
        features = tidy_frame(X).set_axis(names, axis=1)
        table = replace(table, features=features, dates=dates_in(X), units=units_of(features))
    if table.people is not None:
        return table
    if isinstance(X, pd.DataFrame):
        columns = tidy_frame(X, lenient=True) if as_given else table.features
    else:
        columns = _in_blocks(X)
    others = [table.labels.codes, table.groups.codes, *([] if table.weights is None else [table.weights])]
    others += [] if table.offsets is None else [table.offsets]
    roles = {f"(role {place})": values for place, values in enumerate(others)}
    return with_found_people(table, columns.assign(**roles), roles, is_waived)


def _in_blocks(matrix: Any) -> pd.DataFrame:
    """A few columns that are equal where the matrix's rows are: a random sum of each block of its own."""
    width = matrix.shape[1]
    places = (np.arange(width), np.arange(width) * min(width, BLOCKS) // width)
    blocks = sparse.csr_array((1 + np.random.default_rng(0).random(width), places))
    return pd.DataFrame(
        dense((matrix if sparse.issparse(matrix) else np.nan_to_num(matrix, nan=np.pi)) @ blocks)
    )


def dates_in(X: Any) -> dict[str, str]:
    columns = X.items() if isinstance(X, pd.DataFrame) else ()
    return {str(name): ISO for name, column in columns if holds_times(column)}


class LoadedTable(Dataset):
    """A table that is in memory already. `label_values` are its labels as their owner typed them."""

    screens_columns = True

    def __init__(
        self,
        table: LabelledTable,
        context: DataContext,
        val: float = 0.0,
        test: float = 0.0,
        label_values: tuple[Any, Any] | None = None,
    ) -> None:
        super().__init__(context, val, test)
        self._table, self._label_values = table, label_values

    def check(self) -> None:
        """There is no file to miss."""

    def fingerprint(self) -> str:
        return ""

    def read(self) -> LabelledTable:
        return self._table

    @property
    def label_values(self) -> tuple[Any, Any]:
        return self._label_values or super().label_values


class GivenFeatures(LoadedTable):
    """Features that their owner has encoded, or whose estimator will: `X` reaches the learner as it is.

    A column that must not be used is held at 0 in training, where the `learner` is sure to ignore it then.
    """

    screens_columns = False

    def __init__(self, X: Any, names: list[str], *arguments: Any, learner: str, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.names, self.learner = names, learner
        self.X = sparse.csr_matrix(X) if sparse.issparse(X) else X

    @cached_property
    def left_out(self) -> dict[str, str]:
        evidence = Evidence(self.table, self.rows.splits["train"])
        if isinstance(self.X, pd.DataFrame):
            columns = self._tidy.iloc[evidence.rows]
        else:
            places = evidence.suspects_in(matrix := self.X[evidence.rows])
            columns = pd.DataFrame(dense(matrix[:, places]), columns=[self.names[each] for each in places])
        reasons = {name: evidence.against(columns[name]) for name in columns if name not in self.table.allow}
        twins = [name for name, reason in reasons.items() if reason.startswith(IS_THE_GROUP)]
        if twins and self.learner not in ("linear", "trees"):
            raise FairexpError(
                f"Column {listing(twins)} is the group under another name, and this estimator gets X as it is. "
                f"Leave the column out or, to pass it on, give {setting('data.allow', [*self.table.allow, *twins])}."
            )
        tell_of(left_out := {name: reason for name, reason in reasons.items() if reason}, self.table.allow)
        return left_out

    @cached_property
    def encoder(self) -> TableEncoder:
        """It changes no number. A pipeline's frame is never encoded, and this only says what it should hold."""
        if not isinstance(self.X, pd.DataFrame):
            # A median is NaN where training had blanks, which then stay blank. The linear model takes none.
            medians = np.full(len(self.names), np.nan)
            if self.learner != "linear" and not sparse.issparse(self.X):
                medians = np.median(self.X[self.rows.splits["train"]], axis=0)
            named = zip(self.names, medians.tolist(), strict=True)
            return TableEncoder([NumberColumn(name, 0.0, 1.0, median, False) for name, median in named])
        table, train, dates = self._tidy, self.rows.splits["train"], dates_in(self.X)
        people = np.arange(len(table)) if self.table.people is None else self.table.people
        return TableEncoder.fit_robustly(
            table, train, dates=dates, units=units_of(table), people=people, warn_of_wild=False
        )

    def encoded(self, ids: Ids) -> Matrix:
        X = self._usable
        if isinstance(X, pd.DataFrame):
            return X.iloc[ids]
        return X if len(ids) == X.shape[0] else X[ids]

    native = encoded

    @cached_property
    def _tidy(self) -> pd.DataFrame:
        return tidy_frame(self.X, lenient=True)

    @cached_property
    def _usable(self) -> Any:
        if not self.left_out:
            return self.X
        is_used = ~np.isin(self.names, list(self.left_out))
        if sparse.issparse(self.X):
            return sparse.csr_matrix(self.X @ sparse.diags(1.0 * is_used))
        return np.where(is_used, self.X, 0.0)
