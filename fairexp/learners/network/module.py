"""The one LightningModule: a backbone, and a loss that holds the surrogate and lam."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities import move_data_to_device
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.optim.lr_scheduler import LambdaLR, ReduceLROnPlateau

from fairexp.configuration.targets import build
from fairexp.errors import FairexpError
from fairexp.learners.network.attack import Attack
from fairexp.learners.network.augmentation import augmented
from fairexp.learners.network.backbones.base import Backbone, BackboneContext
from fairexp.learners.network.batch_term import BatchTerm
from fairexp.learners.network.loss import LossByRow
from fairexp.metrics.groups import UNKNOWN


@dataclass(frozen=True)
class Optimiser:
    """AdamW and its schedule. `warmup` is a share of `steps`; `l2` is a ridge that is part of the loss."""

    steps: int = 1
    lr: float = 1e-3
    weight_decay: float = 0.0
    l2: float = 0.0
    schedule: str = "constant"
    warmup: float = 0.0
    check_every: int = 200
    patience: int = 10

    def factor(self, step: int) -> float:
        rise = (step + 1) / max(self.warmup * self.steps, 1)
        fall = (
            (self.steps - step) / max((1 - self.warmup) * self.steps, 1) if self.schedule == "linear" else 1.0
        )
        return min(rise, fall, 1.0)


def build_backbone(options: Mapping[str, Any], context: BackboneContext) -> Backbone:
    backbone: Backbone = build(Backbone, "backbone", options, context)  # type: ignore[type-abstract]
    if context.kind not in backbone.reads:
        raise FairexpError(
            f"backbone={options['name']} reads {' or '.join(backbone.reads)} data, but this is {context.kind} data."
        )
    return backbone


@contextmanager
def full_precision() -> Iterator[None]:
    """Turn off TF32 in cuDNN convolutions, because its rounding could flip a decision."""
    convolutions: Any = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    before = convolutions.fp32_precision
    convolutions.fp32_precision = "ieee"
    try:
        yield
    finally:
        convolutions.fp32_precision = before


class FairModule(LightningModule):
    """Trains a backbone under the fair loss.

    With `group_outputs`, an auxiliary head learns to predict the group from the features; it never affects a
    decision. With an `attack`, training uses adversarial inputs only.
    """

    def __init__(
        self,
        backbone: Backbone,
        loss: LossByRow | None = None,
        optimiser: Optimiser | None = None,
        group_outputs: int = 0,
        keeps_features: bool = False,
        attack: Attack | None = None,
        batch_term: BatchTerm | None = None,
        augment: Collection[str] = (),
    ) -> None:
        super().__init__()
        self.augment = augment
        self.backbone = backbone
        self.loss = loss or LossByRow()
        self.optimiser = optimiser or Optimiser()
        self.group_head = nn.Linear(backbone.head.in_features, group_outputs) if group_outputs else None
        self.keeps_features = keeps_features
        self.attack = attack
        self.batch_term = batch_term

    def forward(self, inputs: Any) -> Tensor:
        return self.backbone(inputs)

    def training_step(self, batch: Any) -> Tensor:
        inputs = augmented(batch.inputs, self.augment) if self.augment else batch.inputs
        if self.attack is not None:
            inputs = self.attack.training_inputs(self.backbone, inputs, batch.label)
        features = self.backbone.features(inputs)
        logits = self.backbone.logits(features)
        loss = self.loss(logits, batch.label, batch.row)
        if self.batch_term is not None:
            loss = loss + self.batch_term(logits, features, batch.label, batch.group, self.trainer.world_size)
        if self.group_head is not None:
            # A sum over the batch's size stays finite, and unbiased, however few of its groups are known.
            group_logits = self.group_head(features).float()
            group_loss = cross_entropy(group_logits, batch.group, ignore_index=UNKNOWN, reduction="sum")
            loss = loss + group_loss / len(group_logits)
        if self.optimiser.l2:
            squared_norm = sum(weight.square().sum() for weight in self.backbone.parameters())
            loss = loss + self.optimiser.l2 / 2 * squared_norm
        return loss

    def validation_step(self, batch: Any) -> None:
        loss = self.loss(self(batch.inputs), batch.label, batch.row)
        self.log("val_loss", loss, batch_size=len(batch.label), sync_dist=True, logger=False)

    def predict_step(self, batch: Any) -> dict[str, Tensor]:
        features = self.backbone.features(batch.inputs)
        outputs = {"rows": batch.row, "logits": self.backbone.logits(features)}
        return outputs | ({"features": features.float()} if self.keeps_features else {})

    def configure_optimizers(self) -> Any:
        settings = self.optimiser
        by_rate: dict[float, list[nn.Parameter]] = {}
        for part in self.children():
            lr = (part.method.lr if isinstance(part, BatchTerm) else None) or settings.lr
            by_rate.setdefault(lr, []).extend(weight for weight in part.parameters() if weight.requires_grad)
        trained = [{"params": weights, "lr": lr} for lr, weights in by_rate.items()]
        optimizer = torch.optim.AdamW(trained, settings.lr, weight_decay=settings.weight_decay, fused=True)
        if settings.schedule == "plateau":
            plateau = ReduceLROnPlateau(optimizer, patience=settings.patience)
            scheduler = {"scheduler": plateau, "monitor": "val_loss", "frequency": settings.check_every}
        else:
            scheduler = {"scheduler": LambdaLR(optimizer, settings.factor)}
        return {"optimizer": optimizer, "lr_scheduler": scheduler | {"interval": "step"}}

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: Any = None, gradient_clip_algorithm: Any = None
    ) -> None:
        """Clip by hand. Lightning refuses for a fused optimiser under mixed precision, though bf16 needs no scaler."""
        if gradient_clip_val:
            nn.utils.clip_grad_norm_(self.parameters(), gradient_clip_val)

    def logits_of(self, batches: Iterable[Any]) -> NDArray[np.float64]:
        return self._evaluate(self, batches)

    def features_of(self, batches: Iterable[Any]) -> NDArray[np.float64]:
        """The last layer's input, of shape (rows, features)."""
        return self._evaluate(self.backbone.features, batches)

    def _evaluate(self, layers: Callable[[Any], Tensor], batches: Iterable[Any]) -> NDArray[np.float64]:
        """Run inference without the Trainer, and then restore the module's training mode."""
        was_training = self.training
        with torch.no_grad(), full_precision():
            self.eval()
            parts = [layers(move_data_to_device(inputs, self.device)).cpu() for inputs in batches]
        self.train(was_training)
        return torch.cat(parts).double().numpy()

    def weights(self) -> dict[str, NDArray[Any]]:
        """The backbone's weights as plain arrays: all that a stored model consists of."""
        return {name: tensor.cpu().numpy() for name, tensor in self.backbone.state_dict().items()}

    def load_weights(self, weights: Mapping[str, NDArray[Any]]) -> None:
        # Newton's method gives the last layer in double precision, and rounding it could flip a decision.
        self.backbone.head.to(torch.float64 if weights["head.weight"].dtype == np.float64 else torch.float32)
        self.backbone.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
