"""A batch method as a term of a network's loss, which is the same on any number of processes."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.distributed as distributed
from torch import Tensor, nn

from fairexp.fairness.batch import BatchContext, batch_of
from fairexp.fairness.batch_contract import build_method
from fairexp.metrics.gaps import Comparison


class BatchTerm(nn.Module):
    judged: Tensor

    def __init__(self, options: Mapping[str, Any], lam: float, comparison: Comparison, features: int) -> None:
        super().__init__()
        conditions, groups = comparison.judged.shape
        self.method = build_method(options, BatchContext(lam, groups, conditions, features))
        judged = torch.zeros(conditions, groups + 1, 2)
        for condition_mask, condition, members in zip(
            judged, comparison.conditions, comparison.judged, strict=True
        ):
            condition_mask[:-1, list(condition.labels)] = torch.tensor(members).float()[:, None]
        self.register_buffer("judged", judged, persistent=False)

    def forward(
        self, logits: Tensor, features: Tensor, labels: Tensor, groups: Tensor, processes: int
    ) -> Tensor:
        parts = [logits.float(), features.float(), labels, groups]
        if processes > 1:
            parts = [_all_gather_with_gradient(part, processes) for part in parts]
        with torch.autocast(logits.device.type, enabled=False):
            value = self.method(batch_of(parts[0], parts[1], parts[2], parts[3], self.judged))
        # DDP waits for every parameter's gradient, also where a batch gave a method no use for one.
        return value + sum(0 * weight.sum() for weight in self.parameters())


def _all_gather_with_gradient(local: Tensor, processes: int) -> Tensor:
    """Gather the whole batch from all processes, in its original row order.

    Every process computes the same term, but backpropagates only through its local rows. DDP averages the
    gradients where their sum is needed, so the local gradient is multiplied by the number of processes.
    """
    parts = [local.new_empty(local.shape) for _ in range(processes)]
    distributed.all_gather(parts, local.detach().contiguous())
    parts[distributed.get_rank()] = local.detach() + processes * (local - local.detach())
    return torch.stack(parts, dim=1).flatten(0, 1)
