"""A predictor that decides by an audit's thresholds for each group."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pandas as pd
from scipy.special import expit

from fairexp.errors import FairexpError
from fairexp.fitting.group_thresholds import SavedThresholds
from fairexp.fitting.predictor import Predictor
from fairexp.tables.columns import Column
from fairexp.tables.new_rows import NewRows, Reading


@dataclass(frozen=True)
class ThresholdPredictor:
    """Decides by each row's group. The scores come from `scorer`, or else from the source that the file names."""

    saved: SavedThresholds
    scorer: Predictor | None = None

    @classmethod
    def load(cls, path: str | Path, scorer: Predictor | None = None, score: str | None = None) -> Self:
        """Thresholds that were fitted for another model, or for another column of scores, are refused."""
        path = Path(path).expanduser()
        saved = SavedThresholds.read(path)
        if scorer is None:
            saved.check_source(path, None, None, score)
        else:
            saved.check_source(path, scorer.info.id, scorer.info.lams[0], None)
        return cls(saved, scorer)

    @property
    def columns(self) -> list[Column]:
        """The columns that the scores come from."""
        return self.saved.scored_columns if self.scorer is None else self.scorer.columns

    @property
    def meaning(self) -> str:
        """What a decision of 1 means, in words."""
        if self.scorer is None:
            return "positive"
        return f"{self.scorer.info.data.target} is {self.scorer.info.data.positive!r}"

    def read_and_decide(
        self, source: Any, reading: Reading, reasons: int = 0
    ) -> tuple[NewRows, pd.DataFrame]:
        """The rows as they were read, and their scores and decisions."""
        if self.scorer is not None:
            new, logits = self.scorer.read_and_score(source, reading)
            decisions = self.saved.decide(new, expit(logits))
            return new, new.spread(self.scorer.in_words(new.applicants, logits, reasons, decisions))
        if reasons:
            raise FairexpError("reasons= needs run=, as only a run's model can say what its columns added.")
        new, scores = self.saved.read_and_score(source, reading)
        new.warn_of_notes()
        decisions = self.saved.decide(new, scores)
        return new, new.spread(pd.DataFrame({"score": scores, "decision": decisions.astype(int)}))
