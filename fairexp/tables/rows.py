"""What every data set, of tables, pictures or texts, is asked for and says of its rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fairexp.groups import Groups
from fairexp.labels import Labels
from fairexp.metrics.sample import Sample
from fairexp.tables.labelled import describe_groups
from fairexp.tables.splits import Splits


@dataclass(frozen=True)
class DataContext:
    """What a data set needs from the rest of the job.

    `tokenizer` is the backbone's, for text. `needs_validation` asks a data set that has no validation rows
    to set some of its training rows aside. Past `max_rows`, every split is thinned in proportion.

    `validation_share`, if given, says what share of the rows outside the test split should be validation
    rows at least. It is shown only rows that train whatever it answers, and how many rows there are to share.
    """

    data_dir: Path
    cache_dir: Path
    seed: int = 0
    tokenizer: str | None = None
    needs_validation: bool = False
    max_rows: int | None = None
    validation_share: Callable[[Sample, int], float] | None = None


@dataclass(frozen=True)
class Rows:
    """Every row's label and group by row id, and the row ids of each split. Sample explains the optional parts.

    `doubts` are reasons, each a sentence, why the validation rows cannot back a promise about new rows.
    """

    target: str
    labels: Labels
    sensitive: list[str]
    groups: Groups
    splits: Splits
    weights: NDArray[np.float64] | None = None
    people: NDArray[np.int64] | None = None
    membership: NDArray[np.float64] | None = None
    doubts: tuple[str, ...] = ()

    @cached_property
    def sample(self) -> Sample:
        return Sample(self.labels.codes, self.groups, self.weights, self.people, self.membership)

    def sample_of(self, split: str) -> Sample:
        return self.sample.take(self.splits[split])

    def of(self, split: str) -> tuple[NDArray[np.int64], Groups]:
        """One split's labels and groups."""
        return self.labels.codes[self.splits[split]], self.groups.take(self.splits[split])

    def describe(self) -> list[str]:
        return [
            f"Rows: {len(self.groups):,}",
            f"Label: {self.target}; positive is {self.labels.positive!r} ({self.labels.codes.mean():.1%} of rows)",
            f"Groups by {' & '.join(self.sensitive)}: {describe_groups(self.groups)}",
        ]
