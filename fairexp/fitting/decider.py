"""The arithmetic of a decision: encoding, model, calibration and cut-off. Files and batch checks are elsewhere."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from fairexp.arrays import Floats
from fairexp.errors import FairexpError
from fairexp.fitting.calibration import Calibration
from fairexp.fitting.offset import Offset
from fairexp.learners.base import Model
from fairexp.learners.reasons import AVERAGE, contributions_by_column
from fairexp.learners.stored import table_inputs
from fairexp.tables.cells import as_text_column
from fairexp.tables.columns import Column
from fairexp.tables.dates import as_datetimes
from fairexp.tables.encoding import TableEncoder
from fairexp.tables.names import find_columns
from fairexp.tables.schema import Schema


@dataclass(frozen=True)
class Decider:
    """Everything that turns parsed rows into decisions. A decision is positive if the logit is above `cutoff`.

    - `encoder`: None for pictures and texts, whose preprocessing or tokenizer is in the folder `inputs`.
    - `takes_frame`: whether the model is a pipeline that encodes a DataFrame itself.
    - `at_cutoff`: each column's mean contribution among the rows that just pass. Reasons are measured from it.
    - `offset`: if given, the model is a correction that is added to the logit of that column.
    - `schema`: how new rows are parsed.
    """

    model: Model
    encoder: TableEncoder | None
    cutoff: float = 0.0
    calibration: Calibration | None = None
    kind: str = "table"
    inputs: Path | None = None
    takes_frame: bool = False
    at_cutoff: dict[str, float] | None = None
    offset: Offset | None = None
    schema: Schema = field(default_factory=Schema)
    # Up to run format 3, `at_cutoff` came from rows on both sides of the cut-off.
    has_rows_on_both_sides: bool = False

    @property
    def columns(self) -> list[Column]:
        """The columns that a table of new rows must have."""
        return [
            *(self.encoder.columns if self.encoder else ()),
            *([self.offset.as_column] if self.offset else ()),
        ]

    def as_its_frame(self, parsed: pd.DataFrame) -> pd.DataFrame:
        """Convert a parsed table to the dtypes that a model which `takes_frame` was fitted on."""
        typed = {}
        for name, column in parsed.items():
            if column.dtype == object:
                typed[name] = as_text_column(column)
            elif self.schema.entry(str(name)).format:
                typed[name] = as_datetimes(column.to_numpy()).set_axis(parsed.index)
        return parsed.assign(**typed)

    def logits(self, rows: Any) -> Floats:
        """Return the logits, of shape (n_rows,). `rows` is a parsed table, or the model's input matrix or batches."""
        logits = np.asarray(self.model.logits(self._inputs(rows)))
        return logits if self.offset is None else logits + self.offset.of_rows(rows)

    def probabilities(self, logits: Floats) -> Floats:
        return expit(self.calibration.logits(logits)) if self.calibration else np.full(len(logits), np.nan)

    def contributions(self, rows: Any) -> pd.DataFrame:
        """Return what each of the user's columns adds to the logit. With the column AVERAGE, a row sums to its
        logit.
        """
        parts = contributions_by_column(self.model, self._inputs(rows), self.sources)
        if self.offset is not None:
            parts.insert(0, self.offset.column, self.offset.of_rows(rows))
        return parts

    def effects(self, rows: Any) -> pd.DataFrame:
        """Return each column's contribution, minus its mean contribution among the rows that just pass."""
        parts = self.contributions(rows)
        average = parts.pop(AVERAGE)
        usual = pd.Series(self.at_cutoff, parts.columns, dtype=float).fillna(0.0)
        if not self.has_rows_on_both_sides:
            return parts - usual
        # Those rows may have been refused on average. Sharing out their shortfall leaves every refusal a reason.
        return (parts - usual).sub((self.cutoff - average - usual.sum()) / len(usual), axis=0)

    @property
    def cutoff_of_old_score(self) -> float:
        """The logit at which the offset alone would decide. Runs of format 3 did not store it."""
        assert self.offset is not None
        return self.cutoff if self.offset.cutoff is None else self.offset.cutoff

    @property
    def sources(self) -> list[str]:
        """The user's column behind each of the model's inputs."""
        if self.encoder is None:
            raise FairexpError("A model of pictures or texts cannot give reasons: it has no columns to name.")
        return self.encoder.native_names if self.model.reads == "native" else self.encoder.feature_sources

    def _inputs(self, rows: Any) -> Any:
        if self.encoder is None or not isinstance(rows, pd.DataFrame):
            return rows
        if self.takes_frame:
            names = self.encoder.native_names
            return rows[find_columns(rows, names)].set_axis(names, axis=1)
        return table_inputs(self.model, self.encoder, rows)
