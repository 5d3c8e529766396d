"""What every data set, whether of tables, pictures or texts, is given by a job and reports about its rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fairexp.errors import FairexpError, setting, warn
from fairexp.metrics.groups import Groups
from fairexp.metrics.sample import Sample
from fairexp.tables.labelled import describe_groups
from fairexp.tables.labels import Labels
from fairexp.tables.splits import TEST, VAL, Splits, Splitter, thinned

MAX_VALIDATION_SHARE = 0.6


@dataclass(frozen=True)
class DataContext:
    """What a data set needs from the rest of the job.

    - `tokenizer`: the name of the backbone's tokenizer, for text.
    - `needs_validation`: asks a data set that has no validation rows to set some training rows aside.
    - `max_rows`: beyond this many rows, every split is subsampled in proportion.
    - `validation_share`: a function that returns the least share of the non-test rows to validate on. Its arguments
      are the rows that stay training rows whatever it returns, and the number of non-test rows.
    """

    data_dir: Path = Path("data")
    cache_dir: Path = Path()
    seed: int = 0
    tokenizer: str | None = None
    needs_validation: bool = False
    max_rows: int | None = None
    validation_share: Callable[[Sample, int], float] | None = None

    def splits(self, splitter: Splitter, sample: Sample, val: float, test: float, spare: float) -> Splits:
        """Return the job's splits. `spare` takes the place of a `val` of 0 if validation rows are needed."""
        default_splits = splitter.split(spare if self.needs_validation and not val else val, test, self.seed)
        splits = default_splits
        total = sum(map(len, default_splits.values()))
        if self.validation_share is not None and not splitter.has_own(VAL):
            outside_test = 1 - (0 if splitter.has_own(TEST) else test)
            surely_training = splitter.split(max(val, MAX_VALIDATION_SHARE * outside_test), test, self.seed)[
                "train"
            ]
            thinned_defaults = thinned(default_splits, self.max_rows)
            non_test_rows = sum(len(ids) for name, ids in thinned_defaults.items() if name != "test")
            share = (
                self.validation_share(sample.take(surely_training), non_test_rows)
                if len(surely_training)
                else 0
            )
            splits = splitter.split(
                max(val, min(share, MAX_VALIDATION_SHARE) * outside_test), test, self.seed
            )
            total = sum(map(len, splits.values()))
            # Thinning draws from the splits in turn, so another share would give it other test rows.
            splits = thinned(splits, self.max_rows) | {
                name: thinned_defaults[name] for name in thinned_defaults if name == "test"
            }
        _check_splits(splits, splitter, sample)
        if total < splitter.rows:
            warn(
                f"{splitter.rows - total:,} of {splitter.rows:,} rows are in no split: someone "
                f"({setting('data.person')}) with rows in the periods of several splits "
                f"({setting('data.time')}) keeps those of one."
            )
        return splits


def _check_splits(splits: Splits, splitter: Splitter, sample: Sample) -> None:
    if not len(splits["train"]) and (splitter.times is not None or splitter.people is not None):
        raise FairexpError(
            "No rows are left to train on: there are too few people or times to fill every split. Hold fewer "
            f"out with {setting('data.val')}, or give your own {setting('data.split')}."
        )
    for name, ids in splits.items():
        if sample.weights is not None and not sample.weights[ids].any():
            raise FairexpError(f"Every {name} row has a weight of 0. Check {setting('data.weight')}.")


@dataclass(frozen=True)
class Rows:
    """Every row's label and group, by row id, and the row ids of each split.

    `doubts` are sentences that say why the validation rows cannot back a guarantee about new rows. LabelledTable
    explains the fields after `doubts`, and Sample explains `weights`, `people` and `membership`.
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
    attributes: dict[str, Groups] = field(default_factory=dict)
    strata: Groups | None = None
    strata_columns: list[str] = field(default_factory=list)
    offsets: NDArray[np.float64] | None = None
    offset_column: str | None = None
    has_outcomes: bool = True

    @cached_property
    def sample(self) -> Sample:
        attributes = self.attributes if len(self.attributes) > 1 else {}
        return Sample(
            self.labels.codes,
            self.groups,
            self.weights,
            self.people,
            self.membership,
            attributes,
            self.strata,
        )

    def sample_of(self, split: str) -> Sample:
        return self.sample.take(self.splits[split])

    def describe(self) -> list[str]:
        return [
            f"Rows: {len(self.groups):,}",
            f"Label: {self.target}; positive is {self.labels.positive!r} ({self.labels.codes.mean():.1%} of rows)",
            f"Groups by {' & '.join(self.sensitive)}: {describe_groups(self.groups, self.membership)}",
        ]
