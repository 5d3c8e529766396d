"""A run's model, of whatever kind. Only that kind's library is imported."""

from pkgutil import resolve_name
from typing import Any

import pandas as pd

from fairexp.configuration.trust import trusted_target
from fairexp.errors import FairexpError
from fairexp.learners.base import Model
from fairexp.runs.folder import RunFolder
from fairexp.tables.encoding import TableEncoder

KINDS = {
    "linear": "fairexp.learners.linear.model.LinearModel",
    "scorecard": "fairexp.learners.scorecard.model.Scorecard",
    "trees": "fairexp.learners.boosted.BoostedModel",
    "sklearn": "fairexp.learners.weighted.WeightedModel",
    "scores": "fairexp.baselines.scores.Scores",
    "network": "fairexp.learners.network.model.NetworkModel",
}


def stored_kind(model: Model) -> str:
    """Return the model's name in run.json: the kind of a built-in model, or else the path of its class."""
    path = f"{type(model).__module__}.{type(model).__qualname__}"
    return model.kind if KINDS.get(model.kind) == path else path


def load_model(folder: RunFolder, position: int) -> Model:
    folder.check()
    path = KINDS.get(folder.info.model) or trusted_target(folder.info.model, "model")
    try:
        kind = resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise FairexpError(f"This run's model is a {path}, which cannot be imported: {error}.") from error
    if not (isinstance(kind, type) and issubclass(kind, Model)):
        raise FairexpError(f"This run's model is a {path}, which is no subclass of Model.")
    return kind.load(folder, position)


def table_inputs(model: Model, encoder: TableEncoder, rows: pd.DataFrame) -> Any:
    """A table's rows in the form that a model reads."""
    return encoder.native(rows) if model.reads == "native" else encoder.transform(rows, warn_of_new=False)
