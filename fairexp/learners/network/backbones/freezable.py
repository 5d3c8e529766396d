"""A backbone around a ready-made network, some of whose layers may be kept as they are."""

from abc import abstractmethod
from typing import Self

from torch import nn

from fairexp.errors import unknown_choice
from fairexp.learners.network.backbones.base import Backbone

FROZEN = ("none", "early", "all")


class FreezableBackbone(Backbone):
    """A constructor sets `network` and `head`, and then calls `freeze`. The head always trains."""

    network: nn.Module

    def __init__(self, frozen: str) -> None:
        super().__init__()
        if frozen not in FROZEN:
            raise unknown_choice("backbone.frozen", frozen, FROZEN)
        self.frozen = frozen

    @abstractmethod
    def early_layers(self) -> list[nn.Module]: ...

    def freeze(self) -> None:
        for layer in self._frozen_layers():
            layer.requires_grad_(False)
        self.train()

    def train(self, mode: bool = True) -> Self:
        """Frozen layers stay in evaluation mode, or batch norm would go on changing them."""
        super().train(mode)
        for layer in self._frozen_layers():
            layer.eval()
        return self

    def _frozen_layers(self) -> list[nn.Module]:
        if self.frozen == "early":
            return self.early_layers()
        return [self.network] if self.frozen == "all" else []
