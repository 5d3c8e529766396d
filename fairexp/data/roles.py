"""The labels, groups and given splits of an image or text data set. None of it depends on the seed."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from fairexp.data.base import DataContext, Rows
from fairexp.data.cache import digest_of_parts
from fairexp.errors import FairexpError
from fairexp.groups import Groups
from fairexp.labels import Labels
from fairexp.tables.splits import random_splits

TRAIN, VAL, TEST = 0, 1, 2
SHARE_WHEN_NEEDED = 0.2


@dataclass(frozen=True)
class Roles:
    """`partition` is TRAIN, VAL or TEST for each row. `column` is where `fairexp predict` finds inputs."""

    target: str
    labels: Labels
    sensitive: list[str]
    groups: Groups
    partition: NDArray[np.int64]
    column: str
    notes: list[str] = field(default_factory=list)

    def digest(self) -> str:
        names = repr((self.labels.negative, self.labels.positive, self.groups.names)).encode()
        codes = (self.labels.codes, self.groups.codes, self.partition)
        return digest_of_parts([names, *(each.astype("<i8").tobytes() for each in codes)])

    def split(self, val: float, test: float, context: DataContext) -> Rows:
        """Keep the splits that the data comes with, and take the others from its training rows."""
        if not all(isinstance(share, int | float) for share in (val, test)):
            raise FairexpError(f"data.val and data.test must be numbers, not {val!r} and {test!r}.")
        train, own_val, own_test = (np.flatnonzero(self.partition == part) for part in (TRAIN, VAL, TEST))
        if context.needs_validation and not val:
            val = SHARE_WHEN_NEEDED
        drawn = random_splits(
            len(train), 0 if len(own_val) else val, 0 if len(own_test) else test, context.seed
        )
        found = {"val": own_val, "test": own_test} | {name: train[part] for name, part in drawn.items()}
        for name in ("train", "test", *["val"] * context.needs_validation):
            if not len(found[name]):
                raise FairexpError(
                    f"None of the {len(self.partition):,} rows falls in the {name} split. "
                    "Use more rows, or other shares for data.val and data.test."
                )
        splits = {name: found[name] for name in ("train", "val", "test") if len(found[name])}
        return Rows(self.target, self.labels, self.sensitive, self.groups, splits)
