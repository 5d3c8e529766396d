from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fairexp.fairness.batch import Batch, BatchContext, BatchMethod, reverse_gradient


class Censor(BatchMethod):
    """A critic guesses the group from the network's features, and the network learns to hide it."""

    def __init__(self, context: BatchContext, hidden: int = 32, lr: float = 0.03) -> None:
        super().__init__(context)
        self.lr = lr
        self.critic = nn.Sequential(
            nn.Linear(context.features, hidden), nn.ReLU(), nn.Linear(hidden, context.groups)
        )

    def forward(self, batch: Batch) -> Tensor:
        guesses = self.critic(reverse_gradient(batch.features, self.lam))
        # A mean would be 0 / 0 where no row's group is known.
        return cross_entropy(guesses, batch.groups, ignore_index=-1, reduction="sum") / len(guesses)
