"""Thresholds by group, saved as JSON and applied by `fairexp predict`."""

import re
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype
from pydantic import BaseModel, ConfigDict, ValidationError

from fairexp.errors import FairexpError, warn
from fairexp.groups import UNKNOWN, Groups, encode_groups
from fairexp.storage import read_json
from fairexp.tables.cells import as_text_column
from fairexp.tables.labelled import cut_in_two, sensitive_values
from fairexp.tables.reading import find_columns


class SavedThresholds(BaseModel):
    """A decision is positive above its group's threshold.

    Rows of unknown group, and groups whose threshold is null for want of rows, get `common`: the threshold
    that was audited. The scores are those of a run's model, of a column, or of the stored `model`.
    `missing` is the audited table's own words for an empty cell, such as -999.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format_version: Literal[1] = 1
    fpr: float
    columns: list[str]
    thresholds: dict[str, float | None]
    common: float
    run_id: str | None = None
    lam: float | None = None
    score_column: str | None = None
    model: dict[str, Any] | None = None
    missing: list[str] = []

    @classmethod
    def read(cls, path: Path) -> "SavedThresholds":
        try:
            return cls.model_validate(read_json(path))
        except (OSError, ValidationError, ValueError) as error:
            fault = "does not hold an audit's thresholds" if path.is_file() else "is not a file"
            raise FairexpError(f"{path} {fault}. `fairexp audit ... fpr=0.2` writes them.") from error

    def blanked(self, rows: pd.DataFrame) -> pd.DataFrame:
        if not self.missing:
            return rows
        markers = [marker.casefold() for marker in self.missing]
        return rows.mask(rows.apply(lambda column: as_text_column(column).str.casefold().isin(markers)))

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
    groups = groups_in(rows, saved.columns, tuple(saved.thresholds))
    if unknown := int((groups.codes == UNKNOWN).sum()):
        warn(f"{unknown:,} rows are of unknown group, and get the common threshold of {saved.common:g}.")
    own = [saved.common if threshold is None else threshold for threshold in saved.thresholds.values()]
    return scores > np.array([*own, saved.common])[groups.codes]


def saved_model_scores(path: Path, rows: pd.DataFrame) -> NDArray[np.float64]:
    """Scores from the reference model that an audit of a plain table saved with its thresholds."""
    saved = SavedThresholds.read(path)
    if saved.model is None:
        raise FairexpError(f"{path} holds no model. Its thresholds are for {saved.fitted_for}.")
    return _model_scores(saved.model, saved.blanked(rows), warn_of_new=True)


def groups_in(rows: pd.DataFrame, columns: list[str], names: tuple[str, ...]) -> Groups:
    """The audit's groups for new rows, with numbers cut where the audit cut them. A new group is an error."""
    values = sensitive_values(rows[find_columns(rows, columns)])
    for position, (name, column) in enumerate(values.items()):
        parts = {group.split(" & ")[position] if len(columns) > 1 else group for group in names}
        # The names say where the cut is, and reading it there keeps the two from ever disagreeing.
        cut = re.fullmatch(r"(-?\d[\d.e+-]*) or over\nunder \1", "\n".join(sorted(parts)))
        if cut and is_numeric_dtype(column):
            values[name] = cut_in_two(column, float(cut[1]))
    return encode_groups(values, names)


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
        return np.allclose(scores, _model_scores(saved.model, rows, warn_of_new=False))
    if saved.score_column not in rows:
        warn(
            f"The thresholds were fitted on a column {saved.score_column!r}, which this table does not have."
        )
        return True
    own = rows[saved.score_column]
    return is_numeric_dtype(own) and np.allclose(scores, own, equal_nan=True)


def _model_scores(model: dict[str, Any], rows: pd.DataFrame, warn_of_new: bool) -> NDArray[np.float64]:
    # Imported here, because scikit-learn takes a second to load and most predictions do without it.
    from fairexp.audit.classifiers import ReferenceModel

    return ReferenceModel.from_json(model).scores(rows, warn_of_new)
