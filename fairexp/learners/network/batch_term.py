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
        for own, condition, members in zip(judged, comparison.conditions, comparison.judged, strict=True):
            own[:-1, list(condition.labels)] = torch.tensor(members).float()[:, None]
        self.register_buffer("judged", judged, persistent=False)

    def forward(
        self, logits: Tensor, features: Tensor, labels: Tensor, groups: Tensor, processes: int
    ) -> Tensor:
        parts = [logits.float(), features.float(), labels, groups]
        if processes > 1:
            parts = [_from_every_process(part, processes) for part in parts]
        with torch.autocast(logits.device.type, enabled=False):
            value = self.method(batch_of(parts[0], parts[1], parts[2], parts[3], self.judged))
        # DDP waits for every parameter's gradient, also where a batch gave a method no use for one.
        return value + sum(0 * weight.sum() for weight in self.parameters())


def _from_every_process(own: Tensor, processes: int) -> Tensor:
    """The whole batch, in the order in which it was dealt out.

    Every process computes the same term, and passes back only its own rows' gradient. DDP takes the mean of
    those where their sum is wanted, so each is scaled up.
    """
    parts = [own.new_empty(own.shape) for _ in range(processes)]
    distributed.all_gather(parts, own.detach().contiguous())
    parts[distributed.get_rank()] = own.detach() + processes * (own - own.detach())
    return torch.stack(parts, dim=1).flatten(0, 1)
