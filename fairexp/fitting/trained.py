"""What a search found, with the data and the settings that it had."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fairexp.fitting.decider import Decider
from fairexp.fitting.deciders import decider_of
from fairexp.fitting.offset import Offset
from fairexp.fitting.spec import Spec
from fairexp.learners.base import Part
from fairexp.metrics.sample import Sample
from fairexp.search.request import Found


@dataclass(frozen=True)
class Trained:
    """The models that a search found, still beside their data. `judging` are the rows that its answer speaks of."""

    data: Any
    spec: Spec
    found: Found
    splits: dict[str, Part]
    judging: Part
    sample: Sample
    offset: Offset | None = None

    @cached_property
    def deciders(self) -> list[Decider]:
        """Each model with its encoding, cut-off and calibration."""
        with self.found.problem.learner.threads():
            return [decider_of(self, model) for model in self.found.models]
