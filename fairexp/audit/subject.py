"""What is audited, in one shape whether it came from a table, a column of scores or a run."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairexp.errors import FairexpError, FairexpWarning, listing, unknown_choice
from fairexp.groups import SELECTION, UNKNOWN, Groups
from fairexp.labels import Labels
from fairexp.metrics.status import OK
from fairexp.tables.labelled import LabelledTable
from fairexp.tables.reading import name_key

FOLDS = 5

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Attribute:
    """One way to divide people: by a sensitive column, or by the intersections of several."""

    columns: tuple[str, ...]
    groups: Groups

    @property
    def name(self) -> str:
        return " & ".join(self.columns)


@dataclass(frozen=True)
class Fold:
    """Whatever is learnt from the rows `fitted` is judged on the rows `scored`."""

    fitted: Rows
    scored: Rows


@dataclass(frozen=True)
class ThresholdFold(Fold):
    """`fitted_scores` come from models that trained on neither those rows nor the scored ones."""

    fitted_scores: NDArray[np.float64]


@dataclass(frozen=True)
class TrainedModel:
    """One lam of a run, with its decisions for the scored rows."""

    lam: float
    run: Path
    run_id: str
    status: str
    note: str
    decisions: NDArray[np.bool_]

    def status_given(self, seen: str) -> str:
        """What training found wrong with the model or, if nothing, what the scored rows show."""
        return seen if self.status == OK else self.status


@dataclass(frozen=True)
class Origin:
    """Where the scores come from. The `reference` model is the audit's own, for a table without scores."""

    kind: Literal["reference", "column", "run"]
    column: str | None = None
    model: TrainedModel | None = None


@dataclass(frozen=True)
class Subject:
    """Arrays cover every row; `scores` is NaN for a row without a held-out score.

    `features` are the columns that a model may see. With none, only the parts that need scores are made.
    `rate` is the one whose gap is charted first: for a run, the one that it was trained to close.
    """

    data: dict[str, Any]
    fingerprint: str
    origin: Origin
    target: str
    labels: Labels
    attributes: list[Attribute]
    scores: NDArray[np.float64]
    threshold: float
    threshold_folds: list[ThresholdFold]
    features: pd.DataFrame
    model_folds: list[Fold]
    table: LabelledTable | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    curve: list[TrainedModel] = field(default_factory=list)
    rate: str = SELECTION.rate
    cautions: list[str] = field(default_factory=list)

    @cached_property
    def scored(self) -> Rows:
        """The rows whose decisions are audited, in order."""
        return np.sort(np.concatenate([fold.scored for fold in self.threshold_folds]))

    @cached_property
    def decisions(self) -> NDArray[np.bool_]:
        """For the scored rows. A score at the threshold is a negative decision, as in `fairexp predict`."""
        return self.scores[self.scored] > self.threshold

    @property
    def has_features(self) -> bool:
        return self.features.shape[1] > 0

    def attribute(self, name: str | None) -> Attribute:
        names = [attribute.name for attribute in self.attributes]
        if name is None and len(names) > 1:
            raise FairexpError(f"Say which groups the remedy is for with attribute=: {listing(names)}.")
        alike = [each for each in self.attributes if name is None or name_key(each.name) == name_key(name)]
        if not alike:
            raise unknown_choice("attribute", name, names)
        return next((each for each in alike if each.name == name), alike[0])


def check_two_groups(attributes: list[Attribute], scored: Rows) -> None:
    for attribute in attributes:
        codes = np.unique(attribute.groups.codes[scored])
        present = [attribute.groups.names[code] for code in codes if code != UNKNOWN]
        if len(present) < 2:
            raise FairexpError(
                f"An audit by {attribute.name!r} needs two groups, but the scored rows hold only: "
                f"{listing(present)}."
            )


def cross_folds(rows: Rows, seed: int) -> list[Fold]:
    """Folds that score each row once. They look at no label, so none can leak through them."""
    part = np.random.default_rng(seed).permutation(len(rows)) % FOLDS
    return [Fold(rows[part != each], rows[part == each]) for each in range(FOLDS)]


def with_given_scores(folds: list[Fold], scores: NDArray[np.float64]) -> list[ThresholdFold]:
    """For scores from a model that was trained elsewhere."""
    return [ThresholdFold(fold.fitted, fold.scored, scores[fold.fitted]) for fold in folds]


@contextmanager
def recorded_warnings() -> Iterator[list[str]]:
    """Collect fairexp's warnings, once each, as cautions: the page's readers have not seen the terminal."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FairexpWarning)
        yield messages
    messages += dict.fromkeys(str(each.message) for each in caught if each.category is FairexpWarning)
    for each in caught:
        if each.category is not FairexpWarning:
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
