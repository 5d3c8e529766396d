"""A batch method with all that one can have: parameters, a rate of its own, state, and a use for features."""

from torch import nn

from fairexp.fairness.batch import reverse_gradient
from fairexp.fairness.batch_baselines import GroupDRO


class Stateful(GroupDRO):
    lr = 0.05

    def __init__(self, context, step):
        super().__init__(context, step)
        self.critic, self.unused = nn.Linear(context.features, 1), nn.Linear(1, 1)

    def forward(self, batch):
        guesses = self.critic(reverse_gradient(batch.features, self.lam))[:, 0]
        return super().forward(batch) + (guesses - batch.groups).square().mean()
