"""Another model's scores as logits, for a correction to be added to."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import logit

from fairexp.arrays import Floats
from fairexp.errors import FairexpError, setting
from fairexp.fitting.calibration import calibrate
from fairexp.metrics.sample import Sample
from fairexp.tables.columns import NumberColumn
from fairexp.tables.reading import find_column

SMALLEST_CHANCE = 1e-6
USUAL_SPREAD = 2.0  # of a useful model's logits


@dataclass(frozen=True)
class Offset:
    """The logit of a probability, or else an increasing straight line in the score."""

    column: str
    is_probability: bool = True
    slope: float = 1.0
    intercept: float = 0.0

    @classmethod
    def of(cls, column: str, scores: Floats, sample: Sample | None) -> Self:
        """From the training rows. With their outcomes in `sample`, the line is Platt's."""
        if not np.ptp(scores):
            raise FairexpError(
                f"{setting('data.offset', column)} is the same in every row, so it is no score."
            )
        if sample is not None and np.cov(scores, sample.labels)[0, 1] < 0:
            raise FairexpError(
                f"{setting('data.offset', column)} falls as the positive label grows likelier. Give scores of the "
                f"positive label, or change {setting('data.positive')}."
            )
        if scores.min() >= 0 and scores.max() <= 1 and ((scores > 0) & (scores < 1)).any():
            return cls(column)
        slope = USUAL_SPREAD / float(scores.std())
        intercept = -slope * float(scores.mean())
        if sample is None:
            return cls(column, False, slope, intercept)
        platt = calibrate(slope * scores + intercept, sample, most_knots=0)
        return cls(column, False, slope * platt.slopes[0], intercept * platt.slopes[0] + platt.intercept)

    def of_rows(self, rows: pd.DataFrame) -> Floats:
        return self.logits(self.as_column.numbers(rows[find_column(rows, self.column)]))

    @property
    def as_column(self) -> NumberColumn:
        """For whatever reads new rows."""
        return NumberColumn(self.column, 0.0, 1.0, np.nan, has_empty=False)

    def logits(self, scores: Floats) -> Floats:
        if np.isnan(scores).any():
            raise FairexpError(
                f"The old score, {self.column!r}, is blank in {np.isnan(scores).sum():,} rows."
            )
        if not self.is_probability:
            return self.slope * scores + self.intercept
        if (outside := (scores < 0) | (scores > 1)).any():
            raise FairexpError(
                f"The old score, {self.column!r}, was a probability in training, and now holds {scores[outside][0]:g}."
            )
        return logit(scores.clip(SMALLEST_CHANCE, 1 - SMALLEST_CHANCE))
