"""The decisions under audit, in one shape whether they came from a table, a column, a run or a new batch."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairexp.audit.cells.rows import DecisionRows
from fairexp.audit.sources.attributes import Attribute
from fairexp.audit.sources.direction import reversed_threshold
from fairexp.audit.sources.folds import Fold, Rows, ThresholdFold
from fairexp.audit.sources.partitions import Partition
from fairexp.audit.sources.target import Training
from fairexp.audit.sources.tiers import Tiers
from fairexp.fitting.decider import Decider
from fairexp.metrics.decisions import decide
from fairexp.metrics.groups import SELECTION
from fairexp.metrics.sample import Sample
from fairexp.metrics.status import OK
from fairexp.tables.cells import as_measured
from fairexp.tables.encoding import TableEncoder
from fairexp.tables.labelled import LabelledTable
from fairexp.tables.labels import Labels
from fairexp.tables.schema import Schema


@dataclass(frozen=True)
class TrainedModel:
    """One lam of a run, with its decisions for the scored rows."""

    lam: float
    run: Path
    run_id: str
    status: str
    note: str
    decisions: NDArray[np.bool_]
    threshold: float
    load: Callable[[], Decider]
    needs_group: bool = False
    auc: float = np.nan
    kind: str = ""

    def status_given(self, seen: str) -> str:
        """What training found wrong with the model or, if nothing, what the scored rows show."""
        return seen if self.status == OK else self.status


@dataclass(frozen=True)
class Scorer:
    """A model, and the rows whose scores came from it."""

    rows: Rows
    model: Decider

    @property
    def encoder(self) -> TableEncoder:
        assert self.model.encoder is not None
        return self.model.encoder


@dataclass(frozen=True)
class Origin:
    """Where the scores come from. The `reference` model is the audit's own, for a table without scores.

    A `saved` model keeps only counts by band of score, to set a batch beside.
    `files` are the names of batches, and `words` a column's own for its low and its high decision.
    """

    kind: Literal["reference", "scores", "decisions", "amounts", "run", "saved", "batch"]
    column: str | None = None
    model: TrainedModel | None = None
    files: tuple[str, ...] = ()
    words: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class AuditedDecisions:
    """Arrays cover every row. The rows `scored` are audited, and `scores` is NaN where there is none.

    With no `target` there are no true outcomes: `labels` then only names the two decisions.
    `features` are the columns that a model may see. With none, only the parts that need scores are made.
    `crossings` are the intersections of the `attributes`. They get a table of impact, and no remedies.
    `rate` is the one whose gap is charted first: for a run, the one that it was trained to close.
    `scorers` are the models behind the scores, if they are at hand. `split_by` has a run's keys that dealt its rows.
    `with_unlabelled` is the same audit over the rows without a true outcome too, if there are any.
    Where outcomes are known for one decision alone there is no target, and `with_outcomes` has those rows.
    Where these rows are a sample, or stand for counts, `every_row` has what the findings are computed from.
    With `is_reversed`, a column's high scores gave the negative decision, and `scores` holds them negated.
    `probabilities` are of the positive label, where the scores are or can be turned into them.
    `training` has a run's target. `levels` are jobs or places, and `span` the months of the rows.
    A batch has its `rows` as read, the `encoder` that reads them, the `faults` in its columns, and the run's
    held-out rows as `before`. `schema` says how the columns were parsed.
    With `tiers`, the threshold is at one of their boundaries. Amounts are held as `scores`, with their quartiles as
    tiers. A table that is audited with controls keeps `all_columns`.
    """

    data: dict[str, Any]
    fingerprint: str
    origin: Origin
    target: str | None
    labels: Labels
    attributes: list[Attribute]
    crossings: list[Attribute]
    scores: NDArray[np.float64]
    scored: Rows
    threshold: float
    favourable: str | None
    features: pd.DataFrame
    model_folds: list[Fold] = field(default_factory=list)
    deal_threshold_folds: Callable[[], list[ThresholdFold]] = list
    scorers: list[Scorer] = field(default_factory=list)
    split_by: dict[str, Any] = field(default_factory=dict)
    table: LabelledTable | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    curve: list[TrainedModel] = field(default_factory=list)
    rate: str = SELECTION.rate
    cautions: list[str] = field(default_factory=list)
    with_unlabelled: "AuditedDecisions | None" = None
    with_outcomes: "AuditedDecisions | None" = None
    every_row: DecisionRows | None = None
    is_reversed: bool = False
    probabilities: NDArray[np.float64] | None = None
    training: Training | None = None
    levels: Partition | None = None
    periods: Partition | None = None
    span: str = ""
    rows: pd.DataFrame | None = None
    encoder: TableEncoder | None = None
    faults: tuple[str, ...] = ()
    before: "AuditedDecisions | None" = None
    schema: Schema = field(default_factory=Schema)
    tiers: Tiers | None = None
    all_columns: pd.DataFrame | None = None

    @cached_property
    def threshold_folds(self) -> list[ThresholdFold]:
        """Made on demand, as the reference model must be trained again for them."""
        return self.deal_threshold_folds()

    @cached_property
    def decisions(self) -> NDArray[np.bool_]:
        """For the scored rows."""
        return decide(self.scores[self.scored], self.threshold)

    @property
    def decisions_made(self) -> NDArray[np.intp]:
        """How many of the scored rows are refused, and how many selected."""
        return np.bincount(self.decisions == self.wanted, minlength=2)

    @cached_property
    def measured(self) -> pd.DataFrame:
        """The features, each as numbers or as levels."""
        return pd.DataFrame(
            {name: as_measured(cells) for name, cells in self.features.items()}, self.features.index
        )

    @property
    def wanted(self) -> int:
        return int(self.favourable != "negative")

    @property
    def sample(self) -> Sample:
        """For what all attributes share: the labels, the weights and the people."""
        return self.attributes[0].sample

    @property
    def stated_threshold(self) -> float:
        """On the scale of the user's own scores."""
        return reversed_threshold(self.threshold) if self.is_reversed else self.threshold

    @property
    def inputs(self) -> pd.DataFrame:
        """The columns in which to look for drift."""
        return self.features if self.rows is None else self.rows

    @property
    def everyone(self) -> "AuditedDecisions":
        """Who is selected does not depend on whose outcome was later recorded."""
        return self.with_unlabelled or self

    @property
    def has_labels(self) -> bool:
        return self.target is not None

    @property
    def has_features(self) -> bool:
        return self.features.shape[1] > 0

    @property
    def is_of_amounts(self) -> bool:
        return self.origin.kind == "amounts"

    def at_boundary(self, boundary: int) -> "AuditedDecisions":
        """To be selected is then to be in the tier `tiers.by_outcome[boundary]`, or in a more favourable one."""
        assert self.tiers is not None
        threshold = self.tiers.threshold_at(boundary)
        return replace(
            self,
            threshold=reversed_threshold(threshold) if self.is_reversed else threshold,
            with_unlabelled=self.with_unlabelled and self.with_unlabelled.at_boundary(boundary),
            with_outcomes=self.with_outcomes and self.with_outcomes.at_boundary(boundary),
        )

    def only(self, is_kept: NDArray[np.bool_]) -> "AuditedDecisions":
        """With only some of the scored rows."""
        if is_kept.all():
            return self
        scored = self.scored[is_kept]
        curve = [replace(model, decisions=model.decisions[is_kept]) for model in self.curve]
        model = next(
            (new for new, old in zip(curve, self.curve, strict=True) if old is self.origin.model), None
        )
        return replace(
            self,
            scored=scored,
            origin=replace(self.origin, model=model or self.origin.model),
            curve=curve,
            model_folds=[
                replace(fold, scored=np.intersect1d(fold.scored, scored)) for fold in self.model_folds
            ],
        )
