"""Two baselines that look at a batch as a whole, and so are no surrogates: only SGD can train with them."""

import torch
from torch import Tensor, nn

from fairexp.fairness.names import ADVERSARY, SQUARED_GAP
from fairexp.metrics.gaps import Comparison


class BatchPenalty(nn.Module):
    """Called with a batch's logits, labels and group codes."""

    judged: Tensor

    def __init__(self, lam: float, comparison: Comparison) -> None:
        super().__init__()
        self.lam = lam
        # By condition, group and label. The last group, which the code -1 finds, is the unknown one.
        judged = torch.zeros(len(comparison.conditions), len(comparison.names) + 1, 2)
        for own, condition, groups in zip(judged, comparison.conditions, comparison.judged, strict=True):
            own[:-1, list(condition.labels)] = torch.tensor(groups).float()[:, None]
        self.register_buffer("judged", judged, persistent=False)

    def members(self, labels: Tensor, groups: Tensor) -> Tensor:
        """1 where a row counts in a group's rate, of shape (conditions, rows, groups)."""
        codes = torch.arange(self.judged.shape[1] - 1, device=groups.device)
        return self.judged[:, groups.long(), labels.long(), None] * (groups[:, None] == codes)


class SquaredGap(BatchPenalty):
    """lam times the square of the gap in mean probability, summed over the pairs of groups in the batch."""

    def forward(self, logits: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        members = self.members(labels, groups)
        sizes = members.sum(dim=1)
        rates = (members * logits.sigmoid()[:, None]).sum(dim=1) / sizes.clamp(min=1)
        both_present = sizes[:, :, None] * sizes[:, None] > 0
        return self.lam * ((rates[:, :, None] - rates[:, None]).square() * both_present).sum() / 2


class Adversary(BatchPenalty):
    """A small model for each condition guesses the group from the logit, and the network learns to defeat it.

    It has the form that Zhang, Lemoine and Mitchell (2018) give it. The network gets its gradient reversed and
    times lam, without their projection, so that one optimiser and any number of processes can train both.
    """

    def __init__(self, lam: float, comparison: Comparison) -> None:
        super().__init__(lam, comparison)
        conditions, groups = comparison.judged.shape
        self.sharpness = nn.Parameter(torch.full((conditions, 1, 1), 0.1))  # at 0, abs has no slope
        self.slopes, self.offsets = (nn.Parameter(torch.zeros(conditions, 1, groups)) for _ in range(2))

    def forward(self, logits: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        members = self.members(labels, groups)
        reversed_ = logits.detach() - self.lam * (logits - logits.detach())
        scores = torch.sigmoid((1 + self.sharpness.abs()) * reversed_[:, None])
        guesses = (scores * self.slopes + self.offsets).log_softmax(dim=-1)
        return -(members * guesses).sum() / len(logits)


BY_NAME: dict[str, type[BatchPenalty]] = {SQUARED_GAP: SquaredGap, ADVERSARY: Adversary}
