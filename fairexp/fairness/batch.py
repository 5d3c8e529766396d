"""The interface for methods that need a whole batch. They do not decompose by row, so they require SGD."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn

__all__ = ["Batch", "BatchContext", "BatchMethod", "reverse_gradient"]


@dataclass(frozen=True)
class BatchContext:
    """What a batch method is built from: lam, and the numbers of groups, compared rates and features."""

    lam: float
    groups: int
    conditions: int
    features: int


@dataclass(frozen=True)
class Batch:
    """All the rows of one step, in the same order on any number of processes.

    Attributes:
        logits: Of shape (rows,).
        features: The last layer's input, of shape (rows, features).
        labels: Integers, 0 or 1.
        groups: Integers from 0, and -1 where the group is unknown or too small to judge.
        members: 1.0 where a row counts in a group's rate, of shape (conditions, rows, groups).
    """

    logits: Tensor
    features: Tensor
    labels: Tensor
    groups: Tensor
    members: Tensor


class BatchMethod(nn.Module, ABC):
    """A constructor takes a BatchContext, then the keys of its YAML file.

    Parameters descend on the loss beside the network's, at the learning rate `lr` if that is set. Other state
    belongs in buffers, which a checkpoint holds. None of it is part of the stored model.
    """

    lr: float | None = None

    def __init__(self, context: BatchContext) -> None:
        super().__init__()
        self.lam = context.lam

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """Return a scalar, already scaled by lam, which is added to the batch's mean NLL."""


def reverse_gradient(values: Tensor, scale: float) -> Tensor:
    """A gradient reversal layer: the values pass unchanged, and their gradient is multiplied by -scale."""
    return values.detach() - scale * (values - values.detach())


def batch_of(logits: Tensor, features: Tensor, labels: Tensor, groups: Tensor, judged: Tensor) -> Batch:
    """Build a Batch. `judged` is a 0/1 mask of shape (conditions, groups + 1, 2), by group and label.

    Its last group is the unknown one, so that the code -1 indexes it.
    """
    labels = labels.long()
    groups = groups.long()
    codes = torch.arange(judged.shape[1] - 1, device=groups.device)
    members = judged[:, groups, labels, None] * (groups[:, None] == codes)
    is_judged = judged.sum(dim=(0, 2))[groups] > 0
    return Batch(logits, features, labels, groups.where(is_judged, -1), members)
