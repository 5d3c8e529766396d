"""Published baseline methods that need a whole batch. Each is summed over the criterion's conditions."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from fairexp.errors import FairexpError
from fairexp.fairness.batch import Batch, BatchContext, BatchMethod, reverse_gradient


class SquaredGap(BatchMethod):
    """lam times the square of the gap in mean probability, summed over the pairs of groups in the batch."""

    def forward(self, batch: Batch) -> Tensor:
        sizes = batch.members.sum(dim=1)
        rates = (batch.members * batch.logits.sigmoid()[:, None]).sum(dim=1) / sizes.clamp(min=1)
        squared_gaps = (rates[:, :, None] - rates[:, None]).square()
        return self.lam * (squared_gaps * _both_present(sizes)).sum() / 2


class Adversary(BatchMethod):
    """Adversarial debiasing: for each condition, a small model predicts the group from the logit.

    The adversary has the form given by Zhang, Lemoine and Mitchell (2018). The network receives its reversed
    gradient times lam, without their projection, so that one optimiser on any number of processes trains
    both.
    """

    def __init__(self, context: BatchContext, lr: float | None = None) -> None:
        super().__init__(context)
        self.lr = lr
        shape = (context.conditions, 1, context.groups)
        self.sharpness = nn.Parameter(torch.full((context.conditions, 1, 1), 0.1))  # at 0, abs has no slope
        self.slopes, self.offsets = (nn.Parameter(torch.zeros(shape)) for _ in range(2))

    def forward(self, batch: Batch) -> Tensor:
        logits = reverse_gradient(batch.logits, self.lam)
        scores = torch.sigmoid((1 + self.sharpness.abs()) * logits[:, None])
        log_probabilities = (scores * self.slopes + self.offsets).log_softmax(dim=-1)
        return -(batch.members * log_probabilities).sum() / len(logits)


class MMD(BatchMethod):
    """MinDiff (Prost et al., 2019): lam times the squared maximum mean discrepancy between two groups' probabilities.

    It is the biased estimate, mean K(a, a) + mean K(b, b) - 2 mean K(a, b), summed over the pairs of groups.
    """

    def __init__(self, context: BatchContext, bandwidth: float = 0.1) -> None:
        super().__init__(context)
        self.bandwidth = bandwidth

    def forward(self, batch: Batch) -> Tensor:
        sizes = batch.members.sum(dim=1)
        shares = batch.members / sizes.clamp(min=1)[:, None]
        means = shares.mT @ _gaussian_kernel(batch.logits.sigmoid(), self.bandwidth) @ shares
        within = means.diagonal(dim1=1, dim2=2)
        squared_mmds = within[:, :, None] + within[:, None] - 2 * means
        return self.lam * (squared_mmds * _both_present(sizes)).sum() / 2


class HSIC(BatchMethod):
    """lam times the Hilbert-Schmidt independence criterion (Gretton et al., 2005) of the logit and the group.

    It is trace(K H L H) / (n - 1)^2, where H centres, and L is 1 for two rows of one group.
    """

    def __init__(self, context: BatchContext, bandwidth: float = 1.0) -> None:
        super().__init__(context)
        self.bandwidth = bandwidth

    def forward(self, batch: Batch) -> Tensor:
        counted = batch.members.sum(dim=2, keepdim=True)
        sizes = batch.members.sum(dim=1, keepdim=True)
        rows = sizes.sum(dim=2, keepdim=True)
        centred = (batch.members - counted * sizes / rows.clamp(min=1)) / (rows - 1).clamp(min=1)
        return self.lam * (centred * (_gaussian_kernel(batch.logits, self.bandwidth) @ centred)).sum()


class GroupDRO(BatchMethod):
    """Group DRO (Sagawa et al., 2020), over each pair of a group and a label, whatever the criterion.

    Exponentiated gradient ascent moves weight to the pairs whose NLL is highest. lam is the share of the loss
    that is their weighted NLL, so 1 is the method as published. A row of unknown group is only in the rest.
    """

    log_weights: Tensor
    seen: Tensor

    def __init__(self, context: BatchContext, step: float = 0.01) -> None:
        super().__init__(context)
        if context.lam > 1:
            raise FairexpError("For group_dro, lam is the robust loss's share of the whole: from 0 to 1.")
        self.step = step
        self.register_buffer("log_weights", torch.zeros(2 * context.groups))
        self.register_buffer("seen", torch.zeros(2 * context.groups))

    def forward(self, batch: Batch) -> Tensor:
        losses = binary_cross_entropy_with_logits(batch.logits, batch.labels.float(), reduction="none")
        cells = torch.arange(len(self.log_weights), device=losses.device)
        in_cell = (2 * batch.groups + batch.labels == cells[:, None]).float()
        by_cell = in_cell @ losses / in_cell.sum(dim=1).clamp(min=1)
        self.log_weights = (self.log_weights + self.step * by_cell.detach()).log_softmax(dim=0)
        self.seen = self.seen + in_cell.sum(dim=1)
        # A (group, label) pair that has had no rows so far gets no weight.
        weights = self.log_weights.masked_fill(self.seen == 0, -1e9).softmax(dim=0)
        return self.lam * (weights @ by_cell - losses.mean())


def _both_present(sizes: Tensor) -> Tensor:
    return sizes[:, :, None] * sizes[:, None] > 0


def _gaussian_kernel(values: Tensor, bandwidth: float) -> Tensor:
    """Return exp(-(distance / bandwidth)^2), floored at 1e-13 because CPUs are slow on denormal numbers."""
    scaled = values / bandwidth
    return (scaled[:, None] - scaled).square().clamp(max=30).neg().exp()
