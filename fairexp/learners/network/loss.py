"""A network's loss, with each row's weight and c looked up by its id."""

import numpy as np
import torch
from torch import Tensor, nn

from fairexp.fairness.loss import batch_loss
from fairexp.fairness.multipliers import Penalty
from fairexp.metrics.gaps import Comparison
from fairexp.tables.rows import Rows


class LossByRow(nn.Module):
    """The fair loss, or the plain NLL if `rows` is None. Buffers are float32, because some devices lack float64."""

    weights: Tensor | None
    c: Tensor | None

    def __init__(self, rows: Rows | None = None, comparison: Comparison | None = None) -> None:
        super().__init__()
        self.rows = rows
        self.comparison = comparison
        self.penalty = Penalty(np.zeros((1, 1)))
        for name in ("weights", "c"):
            self.register_buffer(
                name, None if rows is None else torch.zeros(len(rows.groups)), persistent=False
            )
        if rows is not None:
            self._samples = {split: rows.sample_of(split) for split in rows.splits if split != "test"}
            self.penalise(self.penalty)

    def penalise(self, penalty: Penalty) -> None:
        assert self.rows is not None and self.weights is not None and self.c is not None
        self.penalty = penalty
        train = self._samples["train"]
        for split, sample in self._samples.items():
            ids = torch.from_numpy(self.rows.splits[split])
            weights = penalty.row_weights(train, sample)
            self.weights[ids] = (
                1.0 if weights is None else torch.from_numpy(weights).float().to(self.weights.device)
            )
            if self.comparison is not None and penalty.surrogate is not None:
                c = penalty.row_multipliers(train, self.comparison, sample)
                self.c[ids] = torch.from_numpy(c).float().to(self.c.device)

    def forward(self, logits: Tensor, labels: Tensor, ids: Tensor) -> Tensor:
        if self.weights is None or self.c is None:
            return batch_loss(logits, labels)
        by_label = self.comparison is not None and self.comparison.by_label
        return batch_loss(logits, labels, self.weights[ids], self.c[ids], self.penalty, by_label)
