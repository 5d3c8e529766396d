"""A logistic regression's weights. They are stored as a network's last layer is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse

from fairexp.arrays import Floats
from fairexp.errors import FairexpError
from fairexp.learners.base import Model
from fairexp.storage import read_json, write_json

if TYPE_CHECKING:
    from fairexp.runs.folder import RunFolder

MEANS_FILE = "means.json"


@dataclass(frozen=True)
class LinearModel(Model):
    """A logistic regression. `theta` has shape (features + 1,), with the intercept last.

    `means` is the mean training row, which is the baseline for feature contributions.
    """

    kind = "linear"

    theta: Floats
    means: Floats | None = None

    def logits(self, inputs: Any) -> Floats:
        return inputs @ self.theta[:-1] + self.theta[-1]

    def contributions(self, inputs: Any) -> tuple[Any, float]:
        if self.means is None:
            raise FairexpError("This run does not hold its average row, which reasons need. Train it again.")
        rows = inputs.toarray() if sparse.issparse(inputs) else inputs
        return (rows - self.means) * self.theta[:-1], float(self.logits(self.means))

    @property
    def head(self) -> dict[str, Floats]:
        return {"head.weight": self.theta[None, :-1], "head.bias": self.theta[-1:]}

    @classmethod
    def of_head(cls, weights: Any, means: Floats | None = None) -> Self:
        return cls(np.append(weights["head.weight"], weights["head.bias"]).astype(np.float64), means)

    @classmethod
    def save(cls, models: Sequence[Self], folder: "RunFolder") -> None:
        folder.save_models({}, [model.head for model in models])
        if models[0].means is not None:
            write_json(folder.path / MEANS_FILE, models[0].means.tolist())

    @classmethod
    def load(cls, folder: "RunFolder", position: int) -> Self:
        means = folder.path / MEANS_FILE
        return cls.of_head(folder.weights(position), np.array(read_json(means)) if means.is_file() else None)
