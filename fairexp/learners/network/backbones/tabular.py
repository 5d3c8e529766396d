"""Backbones for tables."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from fairexp.learners.network.backbones.base import Backbone, BackboneContext


class Linear(Backbone):
    """Logistic regression."""

    reads = ("table",)

    def __init__(self, context: BackboneContext) -> None:
        super().__init__()
        assert context.width is not None
        self.head = nn.Linear(context.width, 1)

    def features(self, inputs: Tensor) -> Tensor:
        return inputs


class MLP(Backbone):
    reads = ("table",)

    def __init__(
        self, context: BackboneContext, hidden: Sequence[int] = (64, 64), dropout: float = 0.0
    ) -> None:
        super().__init__()
        assert context.width is not None
        widths = [context.width, *hidden]
        self.body = nn.Sequential()
        for in_features, out_features in pairwise(widths):
            self.body += nn.Sequential(nn.Linear(in_features, out_features), nn.ReLU(), nn.Dropout(dropout))
        self.head = nn.Linear(widths[-1], 1)

    def features(self, inputs: Tensor) -> Tensor:
        return self.body(inputs.float())
