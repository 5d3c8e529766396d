"""Thresholds by group, saved as JSON and applied by `fairexp predict`."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype
from pydantic import BaseModel, ConfigDict, ValidationError
from scipy.special import expit

from fairexp.errors import FairexpError, warn
from fairexp.fitting.decider import Decider
from fairexp.learners.linear.model import LinearModel
from fairexp.metrics.decisions import decide
from fairexp.metrics.groups import UNKNOWN, Groups, encode_groups
from fairexp.storage import read_json
from fairexp.tables.cells import as_text_column
from fairexp.tables.columns import NumberColumn
from fairexp.tables.encoding import TableEncoder
from fairexp.tables.headers import name_key
from fairexp.tables.labelled import named_groups
from fairexp.tables.new_rows import read_new_rows
from fairexp.tables.reading import find_column, find_columns
from fairexp.tables.robust import RobustColumn

FORMAT_1_LIMIT = 2.5


class SavedThresholds(BaseModel):
    """A decision is positive above its group's threshold.

    Rows of unknown group, and groups whose threshold is null for want of rows, get `common`: the threshold
    that was audited. The scores are those of a run's model, of a column, or of the stored `model`.
    `missing` is the audited table's own words for an empty cell, such as -999. `cuts` divide numbers into groups.
    With `high_is_negative`, it is the negative decision that a score above the threshold gets.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format_version: Literal[1, 2] = 2
    fpr: float
    columns: list[str]
    thresholds: dict[str, float | None]
    common: float
    run_id: str | None = None
    lam: float | None = None
    score_column: str | None = None
    model: dict[str, Any] | None = None
    missing: list[str] | dict[str, list[str]] = []
    cuts: dict[str, list[float]] = {}
    high_is_negative: bool = False

    @classmethod
    def read(cls, path: Path) -> "SavedThresholds":
        try:
            saved = cls.model_validate(read_json(path))
        except (OSError, ValidationError, ValueError) as error:
            fault = "does not hold an audit's thresholds" if path.is_file() else "is not a file"
            raise FairexpError(f"{path} {fault}. `fairexp audit ... fpr=0.2` writes them.") from error
        return (
            saved if saved.format_version > 1 else saved.model_copy(update={"cuts": saved._cuts_in_names()})
        )

    def _cuts_in_names(self) -> dict[str, list[float]]:
        """Format 1 had one cut, and kept it only in the groups' names."""
        cuts = {}
        for position, column in enumerate(self.columns):
            parts = {
                group.split(" & ")[position] if len(self.columns) > 1 else group for group in self.thresholds
            }
            if cut := re.fullmatch(r"(-?\d[\d.e+-]*) or over\nunder \1", "\n".join(sorted(parts))):
                cuts[column] = [float(cut[1])]
        return cuts

    def blanked(self, rows: pd.DataFrame) -> pd.DataFrame:
        by_column = self.missing if isinstance(self.missing, dict) else dict.fromkeys(rows, self.missing)
        markers = {
            name_key(name): [each.casefold() for each in own] for name, own in by_column.items() if own
        }
        rows = rows.copy()
        for name in rows:
            if own := markers.get(name_key(name)):
                rows[name] = rows[name].mask(as_text_column(rows[name]).str.casefold().isin(own))
        return rows

    @property
    def reading(self) -> dict[str, Any]:
        """How to read the columns of groups, in which NA may be a name."""
        has_na = any(name_key(part) == "na" for name in self.thresholds for part in name.split(" & "))
        return {"groups": self.columns, "with_na": self.columns if has_na else []}

    @property
    def fitted_for(self) -> str:
        if self.run_id is not None:
            return f"run {self.run_id} at lam={self.lam:g}"
        if self.score_column is not None:
            return f"the scores in column {self.score_column!r}: give score=, and no run="
        return "the audit's reference model, which the file holds: give neither run= nor score="


def apply_saved_thresholds(
    path: Path, scores: NDArray[Any], rows: pd.DataFrame, run_id: str | None, lam: float | None
) -> NDArray[np.bool_]:
    """Decisions for `rows`, whose `scores` come from run `run_id` at `lam`, or from no run."""
    saved = SavedThresholds.read(path)
    scores, rows = np.asarray(scores, dtype=float), saved.blanked(rows)
    if not _is_same_model(saved, scores, rows, run_id, lam):
        raise FairexpError(f"The thresholds in {path} are not for these scores, but for {saved.fitted_for}.")
    if absent := int(np.isnan(scores).sum()):
        raise FairexpError(f"{absent:,} rows have no score, so they can have no decision. Leave them out.")
    groups = groups_in(rows, saved.columns, saved.cuts, tuple(saved.thresholds))
    if unknown := int((groups.codes == UNKNOWN).sum()):
        warn(f"{unknown:,} rows are of unknown group, and get the common threshold of {saved.common:g}.")
    own = [saved.common if threshold is None else threshold for threshold in saved.thresholds.values()]
    return decide(scores, np.array([*own, saved.common])[groups.codes]) != saved.high_is_negative


def saved_model_scores(
    path: Path, source: Path | pd.DataFrame, allow: Any = (), **reading: Any
) -> tuple[pd.DataFrame, NDArray[np.float64], NDArray[np.object_]]:
    """The rows, their scores from the reference model that an audit saved with its thresholds, and their notes."""
    saved = SavedThresholds.read(path)
    if saved.model is None:
        raise FairexpError(f"{path} holds no model. Its thresholds are for {saved.fitted_for}.")
    decider, missing = _decider(saved.model), {"missing": saved.missing} if saved.missing else {}
    assert decider.encoder is not None
    reading = saved.reading | missing | reading
    new = read_new_rows(decider.encoder, source, **reading).checked(allow)
    return new.table, expit(decider.logits(saved.blanked(new.table))), new.notes


def groups_in(
    rows: pd.DataFrame, columns: list[str], cuts: dict[str, list[float]], names: tuple[str, ...]
) -> Groups:
    """The audit's groups for new rows, with numbers cut where the audit cut them. A new group is an error."""
    return encode_groups(named_groups(rows[find_columns(rows, columns)], cuts), names)


def _is_same_model(
    saved: SavedThresholds,
    scores: NDArray[np.float64],
    rows: pd.DataFrame,
    run_id: str | None,
    lam: float | None,
) -> bool:
    if saved.run_id is not None or run_id is not None:
        same_lam = lam is not None and saved.lam is not None and np.isclose(lam, saved.lam, rtol=1e-5, atol=0)
        return saved.run_id == run_id and bool(same_lam)
    if saved.model is not None:
        return np.allclose(scores, expit(_decider(saved.model).logits(rows)))
    if name_key(str(saved.score_column)) not in map(name_key, rows):
        return False
    own = rows[find_column(rows, str(saved.score_column))]
    return is_numeric_dtype(own) and np.allclose(scores, own, equal_nan=True)


def model_as_json(decider: Decider) -> dict[str, Any]:
    """A linear model, under the names that a run gives its encoding and its weights."""
    assert isinstance(decider.model, LinearModel) and decider.encoder is not None
    return {"encoding": decider.encoder.to_json()} | {
        key: own.tolist() for key, own in decider.model.head.items()
    }


def _decider(stored: dict[str, Any]) -> Decider:
    if "encoding" in stored:
        encoder, model = TableEncoder.from_json(stored["encoding"]), LinearModel.of_head(stored)
    else:
        columns = TableEncoder.from_json(stored["columns"]).columns
        encoder = TableEncoder([_held(each) if isinstance(each, NumberColumn) else each for each in columns])
        model = LinearModel(np.append(stored["weights"], stored["intercept"]))
    return Decider(model, encoder)


def _held(column: NumberColumn) -> RobustColumn:
    """Format 1 held each scaled number within a fixed limit."""
    floor, ceiling = (column.low + side * FORMAT_1_LIMIT * column.span for side in (-1, 1))
    return RobustColumn(**asdict(column), floor=floor, ceiling=ceiling, least=floor, most=ceiling)
