"""The hook for methods that see a whole batch. They are no sum over rows, so only SGD can train with them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn

__all__ = ["Batch", "BatchContext", "BatchMethod", "reverse_gradient"]


@dataclass(frozen=True)
class BatchContext:
    """lam, and the numbers of groups, of rates that the criterion compares, and of features."""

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
        """One number, with lam in it, which is added to the batch's mean NLL."""


def reverse_gradient(values: Tensor, scale: float) -> Tensor:
    """The same values, whose gradient is multiplied by -scale: the network ascends where a rival descends."""
    return values.detach() - scale * (values - values.detach())


def batch_of(logits: Tensor, features: Tensor, labels: Tensor, groups: Tensor, judged: Tensor) -> Batch:
    """`judged` is 1 by condition, group and label. Its last group, which the code -1 finds, is the unknown one."""
    labels = labels.long()
    groups = groups.long()
    codes = torch.arange(judged.shape[1] - 1, device=groups.device)
    members = judged[:, groups, labels, None] * (groups[:, None] == codes)
    is_judged = judged.sum(dim=(0, 2))[groups] > 0
    return Batch(logits, features, labels, groups.where(is_judged, -1), members)
