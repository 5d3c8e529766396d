"""What a finished run says about itself. Figures read this and nothing else, from a folder or from W&B."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from pydantic import BaseModel

FORMAT_VERSION = 1

RESULT_COLUMNS = [
    "experiment", "criterion", "surrogate", "solver", "seed", "lam", "split", "n", "accuracy", "nll",
    "gap", "gap_low", "gap_high", "ratio", "surrogate_gap", "gap_bound", "status", "note",
]  # fmt: skip
TEXT_COLUMNS = ["experiment", "criterion", "surrogate", "solver", "split", "status", "note"]


class DataInfo(BaseModel):
    """`kind` is table, image or text. `rows` counts each split."""

    kind: str
    fingerprint: str
    width: int | None = None
    rows: dict[str, int]
    target: str
    negative: str
    positive: str
    sensitive: list[str]
    groups: list[str]


class CriticalLam(BaseModel):
    """The smallest positive lam at which one feature's weight makes the objective unbounded."""

    lam: float
    feature: str


class Choice(BaseModel):
    """The answer to a tolerance. If it was not `met`, `lam` is the nearest useful model's."""

    lam: float
    met: bool
    message: str


class RunInfo(BaseModel):
    """The content of run.json. docs/runs.md describes each field."""

    format_version: int = FORMAT_VERSION
    id: str
    experiment: str
    recipe: str
    config: dict[str, Any]
    data: DataInfo
    lams: list[float]
    favoured: str | None = None
    unjudged: list[str] = []
    direction: list[list[float]] = []
    critical_lam: CriticalLam | None = None
    boundaries: list[list[float]] | None = None
    choice: Choice | None = None
    warnings: list[str] = []
    versions: dict[str, str] = {}
    seconds: float = 0.0


@dataclass(frozen=True)
class RunRecord:
    """`results` has RESULT_COLUMNS, and one row per lam and split in the order of `info.lams`."""

    info: RunInfo
    results: pd.DataFrame

    def rows(self, split: str = "train") -> pd.DataFrame:
        """One row for each lam, numbered as they are in `info.lams`."""
        return self.results[self.results["split"] == split].reset_index(drop=True)
