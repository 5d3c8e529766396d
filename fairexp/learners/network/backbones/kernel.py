"""SearchFair's model: a linear layer on RBF similarities to some of the training rows."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

from fairexp.learners.network.backbones.base import Backbone, BackboneContext
from fairexp.storage import read_json, write_json

SHAPE_FILE = "kernel.json"


class Kernel(Backbone):
    """Pictures are shrunk to `side` pixels and standardised; a table is used as it is encoded."""

    reads = ("table", "image")
    landmarks: Tensor
    centre: Tensor
    spread: Tensor

    def __init__(self, context: BackboneContext, side: int = 32) -> None:
        super().__init__()
        self.side = min(side, context.width or side) if context.kind == "image" else None
        self._shape(torch.zeros(read_json(context.saved / SHAPE_FILE) if context.saved else (1, 1)))

    def place_landmarks(self, batches: Iterable[Tensor]) -> None:
        points = torch.cat([self._flatten(inputs) for inputs in batches])
        self._shape(points)
        if self.side is not None:
            self.centre = points.mean(dim=0)
            self.spread = points.std(dim=0).clamp_min(1.0)
            self.landmarks = (points - self.centre) / self.spread

    def features(self, inputs: Tensor) -> Tensor:
        points = (self._flatten(inputs) - self.centre) / self.spread
        if torch.compiler.is_exporting():  # ONNX has no cdist
            lengths = points.square().sum(dim=1, keepdim=True) + self.landmarks.square().sum(dim=1)
            return torch.exp((2 * points @ self.landmarks.T - lengths) / points.shape[1])
        return torch.exp(-torch.cdist(points, self.landmarks).square() / points.shape[1])

    def save_structure(self, folder: Path) -> None:
        write_json(folder / SHAPE_FILE, list(self.landmarks.shape))

    def _shape(self, landmarks: Tensor) -> None:
        self.register_buffer("landmarks", landmarks)
        self.register_buffer("centre", torch.zeros(landmarks.shape[1]))
        self.register_buffer("spread", torch.ones(landmarks.shape[1]))
        self.head = nn.Linear(len(landmarks), 1)

    def _flatten(self, inputs: Tensor) -> Tensor:
        points = inputs.float()
        if self.side is not None:
            points = adaptive_avg_pool2d(points, self.side)
        return points.flatten(1)
