"""What the user asks of an audit. conf/audit.yaml describes each key."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from fairexp.errors import FairexpError

# These apply a choice that was made on the page. They do not make the audit a different one.
CHOICE_KEYS = ("attribute", "repair", "fpr", "input")

UserPath = Annotated[Path, AfterValidator(lambda path: path.expanduser())]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Costs(_Strict):
    """What one decision of each kind costs. A gain is a negative cost."""

    false_positive: float | None = None
    false_negative: float | None = None
    true_positive: float | None = None
    true_negative: float | None = None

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
    run: UserPath | None = None
    lam: float | None = None
    favourable: Literal["positive", "negative"] | None = None
    positive_name: str | None = None
    negative_name: str | None = None
    min_group_rows: Annotated[int, Field(ge=1)] = 30
    costs: Costs = Costs()
    attribute: str | None = None
    repair: Annotated[float, Field(ge=0, le=1)] | None = None
    fpr: Annotated[float, Field(gt=0, lt=1)] | None = None
    input: UserPath | None = None

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        repairs, equalises = self.repair is not None, self.fpr is not None
        faults = {
            "Give score= or run=, not both.": self.score is not None and self.run is not None,
            "lam= picks one of a run's models, so it needs run=.": self.lam is not None and self.run is None,
            "Apply one remedy at a time: repair= or fpr=.": repairs and equalises,
            "input= names rows to repair, so it needs repair=.": self.input is not None and not repairs,
            "attribute= goes with repair= or fpr=. To choose the groups to audit, use data.sensitive=.": (
                self.attribute is not None and not repairs and not equalises
            ),
            "A run decides at a score of 0.5, so it takes no threshold=.": (
                self.run is not None and self.threshold is not None
            ),
            "This model's scores are probabilities, so threshold must lie between 0 and 1.": (
                self.score is None and self.threshold is not None and not 0 < self.threshold < 1
            ),
        }
        for message, found in faults.items():
            if found:
                raise FairexpError(message)
        return self
