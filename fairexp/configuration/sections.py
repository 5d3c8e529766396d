"""The base of every section of settings."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A validated, immutable section of settings. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
