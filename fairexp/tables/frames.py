"""A caller's DataFrame or matrix as a Dataset, and as new rows."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import narwhals
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from fairexp.arrays import Ids
from fairexp.tables.cells import MISSING, tidy_columns
from fairexp.tables.columns import NumberColumn
from fairexp.tables.dataset import Dataset
from fairexp.tables.dates import ISO, days_of_times, holds_times
from fairexp.tables.encoding import Matrix, TableEncoder, dense
from fairexp.tables.labelled import LabelledTable
from fairexp.tables.rows import DataContext


def in_pandas(values: Any) -> Any:
    """A frame or series of polars, Arrow and the like as pandas has it. Anything else is left alone."""
    wrapped = narwhals.from_native(values, eager_only=True, allow_series=True, pass_through=True)
    is_foreign = wrapped is not values and not isinstance(values, pd.DataFrame | pd.Series)
    return wrapped.to_pandas() if is_foreign else values


def column_names(X: Any) -> list[str]:
    return list(map(str, X.columns)) if isinstance(X, pd.DataFrame) else [f"x{j}" for j in range(X.shape[1])]


def tidy_frame(X: Any, categories: Collection[str] = ()) -> pd.DataFrame:
    """A copy whose cells are as a file's would be, with times as days. Digits that are kept as text are codes."""
    names = column_names(X)
    table = (
        X.set_axis(names, axis=1) if isinstance(X, pd.DataFrame) else pd.DataFrame(dense(X), columns=names)
    )
    table, levels = table.reset_index(drop=True), set(categories)
    for name, column in list(table.items()):
        if holds_times(column):
            table[name] = days_of_times(column)
        elif column.dtype == "category" or (
            infer_dtype(column) == "string" and column.dropna().str.isdigit().all()
        ):
            levels.add(str(name))
    tidy_columns(table, set(), levels, {name: set(MISSING) for name in names}, True, None, "", ".")
    return table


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
    """Features that their owner has encoded, or whose estimator will: `X` reaches the learner as it is."""

    screens_columns = False

    def __init__(self, X: Any, names: list[str], *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.names = names
        self.X = sparse.csr_matrix(X) if sparse.issparse(X) else X

    @cached_property
    def encoder(self) -> TableEncoder:
        """It changes no number. A pipeline's frame is never encoded, and this only says what it should hold."""
        if isinstance(self.X, pd.DataFrame):
            table, train = tidy_frame(self.X), self.rows.splits["train"]
            return TableEncoder.fit_robustly(table, train, dates=dates_in(self.X), warn_of_wild=False)
        return TableEncoder([NumberColumn(name, 0.0, 1.0, np.nan, has_empty=False) for name in self.names])

    def encoded(self, ids: Ids) -> Matrix:
        if isinstance(self.X, pd.DataFrame):
            return self.X.iloc[ids]
        return self.X if len(ids) == self.X.shape[0] else self.X[ids]

    native = encoded
