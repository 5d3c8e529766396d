"""What the user asks of an audit. conf/audit.yaml describes each key."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from fairexp.errors import FairexpError, setting
from fairexp.metrics.constraint import Constraint
from fairexp.metrics.groups import conditions_of
from fairexp.tables.declared import with_schema

MAX_COST = 1e12
# These apply a choice that was made on the page, or set the exit status. They do not make the audit another one.
CHOICE_KEYS = ("attribute", "repair", "fpr", "input", "strict")
# The keys of `data` that may go with run=. They say how to divide the rows, or what a batch calls a column.
BATCH_KEYS = ("within", "cut", "count", "time", "dates", "sensitive", "target", "person", "weight")

UserPath = Annotated[Path, AfterValidator(lambda path: path.expanduser())]
Cost = Annotated[float, Field(ge=-MAX_COST, le=MAX_COST)]
GroupName = str | bool | int | float
Reference = GroupName | list[GroupName] | dict[str, GroupName] | None


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Costs(_Strict):
    """What one decision of each kind costs. A gain is a negative cost."""

    false_positive: Cost | None = None
    false_negative: Cost | None = None
    true_positive: Cost | None = None
    true_negative: Cost | None = None

    def matrix(self, false_positive: float = 1.0) -> NDArray[np.float64]:
        """Costs by label and decision. Where none is given, a right decision costs 0 and a wrong one 1."""
        given = [[self.true_negative, self.false_positive], [self.false_negative, self.true_positive]]
        matrix = np.array(given, dtype=float)
        return np.where(np.isnan(matrix), [[0.0, false_positive], [1.0, 0.0]], matrix)


class AuditOptions(_Strict):
    data: dict[str, Any]
    output_dir: UserPath = Path("outputs")
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    score: str | None = None
    threshold: float | None = None
    select: Annotated[float, Field(gt=0, lt=1)] | None = None
    run: UserPath | None = None
    lam: float | None = None
    input: UserPath | Annotated[list[UserPath], Field(min_length=1)] | None = None
    period: Literal["day", "week", "month", "quarter", "year"] | None = None
    ratio: float | None = None
    tolerance: float | None = None
    floor: float | None = None
    criterion: str | None = None
    strict: bool = False
    favourable: Literal["positive", "negative"] | None = None
    high_score: Literal["wanted", "unwanted"] | None = None
    title: str | None = None
    positive_name: str | None = None
    negative_name: str | None = None
    reference: Reference = None
    min_group_rows: Annotated[int, Field(ge=1)] = 30
    remedies: bool = True
    changeable: str | list[str] | None = None
    nudge: Annotated[float, Field(gt=0, le=10)] | None = None
    costs: Costs = Costs()
    alternatives_for: str | None = None
    attribute: str | None = None
    repair: Annotated[float, Field(ge=0, le=1)] | None = None
    fpr: Annotated[float, Field(gt=0, lt=1)] | None = None

    @property
    def applies_a_choice(self) -> bool:
        return self.repair is not None or self.fpr is not None

    @property
    def constraint(self) -> Constraint | None:
        """The target that the user gave, if any."""
        return Constraint.of({"ratio": self.ratio, "tolerance": self.tolerance, "floor": self.floor})

    @property
    def asks_for_a_verdict(self) -> bool:
        return self.strict or self.constraint is not None

    @property
    def inputs(self) -> list[Path]:
        return [] if self.input is None else self.input if isinstance(self.input, list) else [self.input]

    @property
    def is_of_a_batch(self) -> bool:
        return self.input is not None and self.repair is None

    @model_validator(mode="before")
    @classmethod
    def _with_schema(cls, given: dict[str, Any]) -> dict[str, Any]:
        data = with_schema(given["data"] | {"score": given.get("score")})
        return given | {"score": data.pop("score"), "data": data}

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        conditions_of(self.criterion or "dp")
        _ = self.constraint  # each refuses a value that is out of range
        faults = {
            "Give score= or run=, not both.": self.score is not None and self.run is not None,
            f"{setting('high_score')} says which way a column of scores points, so it needs {setting('score')}.": (
                self.high_score is not None and self.score is None and not self.data.get("selected")
            ),
            "repair= takes one file as input=.": self.repair is not None and len(self.inputs) > 1,
            "Give several batches, or one to cut by period=, not both.": (
                len(self.inputs) > 1 and self.period is not None
            ),
            f"{setting('data.count')} counts different people, so it takes no {setting('data.person')}.": bool(
                self.data.get("count") and self.data.get("person") not in (None, "none")
            ),
            f"Give {setting('threshold')} or {setting('select')}, not both: each settles the other.": (
                self.threshold is not None and self.select is not None
            ),
            "lam= picks one of a run's models, so it needs run=.": self.lam is not None and self.run is None,
            "Apply one remedy at a time: repair= or fpr=.": self.repair is not None and self.fpr is not None,
            "input= names a new batch for run=, or rows for repair=.": (
                self.is_of_a_batch and (self.run is None or self.fpr is not None)
            ),
            f"{setting('criterion')} says which rate a target is about, so it needs {setting('ratio')}, "
            f"{setting('tolerance')} or {setting('floor')}.": self.criterion is not None
            and self.constraint is None,
            f"{setting('floor')} is of one rate, and equalized_odds has two. Choose eo_tpr or eo_fpr.": (
                self.floor is not None and len(conditions_of(self.criterion or "dp")) > 1
            ),
            f"{setting('data.selected')} counts the people selected, so it needs the number of all people as "
            f"{setting('data.count')}.": bool(self.data.get("selected") and not self.data.get("count")),
            f"{setting('data.selected')} holds the decisions, so it takes no {setting('score')}, "
            f"{setting('threshold')} or {setting('select')}.": bool(self.data.get("selected"))
            and (self.score, self.threshold, self.select) != (None, None, None),
            "attribute= goes with repair= or fpr=. To choose the groups to audit, use data.sensitive=.": (
                self.attribute is not None and not self.applies_a_choice
            ),
            "This model's scores are probabilities, so threshold must lie between 0 and 1.": (
                self.score is None and self.threshold is not None and not 0 < self.threshold < 1
            ),
        }
        for message, found in faults.items():
            if found:
                raise FairexpError(message)
        return self
