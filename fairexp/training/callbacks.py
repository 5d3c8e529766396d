"""What fairexp adds to Lightning's training loop."""

from collections.abc import Callable, Mapping
from math import isfinite
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins.io import TorchCheckpointIO

from fairexp.storage import atomic

LogStep = Callable[[Mapping[str, float]], None]


class AtomicCheckpoints(TorchCheckpointIO):
    """A job that is killed while saving, or fills the disk, leaves the checkpoint before it whole."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with atomic(Path(path)) as scratch, scratch.open("wb") as file:
            torch.save(checkpoint, file)


class SeedEachStep(Callback):
    """Dropout depends on the seed and the step alone, so a resumed job equals an undisturbed one."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        seed = hash((self.seed, trainer.global_step, trainer.global_rank)) % 2**63
        torch.default_generator.manual_seed(seed)
        if module.device.type == "cuda":
            torch.cuda.manual_seed(seed)


class LossCurve(Callback):
    """Averages the loss on the device and reads it every few steps, so that a step needs no host sync.

    Training stops once the loss is not finite. The curve is kept in checkpoints.
    """

    def __init__(self, every: int, log_step: LogStep) -> None:
        self.every, self.log_step = every, log_step
        self.points: list[dict[str, float]] = []
        self._recent: list[torch.Tensor] = []

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any) -> None:
        self._recent.append(outputs["loss"].detach())
        if trainer.global_step % self.every and trainer.global_step != trainer.max_steps:
            return
        loss = float(trainer.strategy.reduce(torch.stack(self._recent).mean()))
        self._recent.clear()
        self.points.append(
            {"step": trainer.global_step, "loss": loss, "lr": trainer.optimizers[0].param_groups[0]["lr"]}
        )
        self.log_step(self.points[-1])
        trainer.should_stop = not isfinite(loss)

    def state_dict(self) -> dict[str, Any]:
        return {"points": self.points}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.points = state_dict["points"]
        for point in self.points:
            self.log_step(point)


class Advance(Callback):
    """Moves a progress bar with each batch."""

    def __init__(self, advance: Callable[[int], None]) -> None:
        self.advance = advance

    def on_train_start(self, trainer: Trainer, *_: Any) -> None:
        self.advance(trainer.global_step)

    def on_train_batch_end(self, *_: Any) -> None:
        self.advance(1)

    def on_predict_batch_end(self, *_: Any) -> None:
        self.advance(1)
