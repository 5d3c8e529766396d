"""What fairexp adds to Lightning's training loop."""

import signal
from collections.abc import Callable, Mapping
from math import isfinite
from pathlib import Path
from time import perf_counter
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from fairexp.storage import atomic, write_json

LogStep = Callable[[Mapping[str, float]], None]


class AtomicCheckpoints(TorchCheckpointIO):
    """Writes checkpoints atomically, so that a kill or a full disk leaves the previous checkpoint intact."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with atomic(Path(path)) as scratch, scratch.open("wb") as file:
            try:
                torch.save(checkpoint, file)
            except RuntimeError as error:
                # torch buries a full disk, or a Ctrl-C, under a complaint about the half-written archive.
                raise error.__context__ or error from None


class PeriodicCheckpoint(Checkpoint):
    """Saves the state in which every so many steps begin.

    ModelCheckpoint saves as a step ends, which is before that step's validation and the plateau schedule's
    answer to it. A job resumed from there would skip both, and train on with other learning rates.
    """

    def __init__(self, path: Path, every: int) -> None:
        self.path = path
        self.every = every
        self._counters: dict[str, Any] | None = None

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.global_step % self.every == 0:
            self._counters = trainer.fit_loop.state_dict()  # Lightning can resume only from a step's end

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        if self._counters is not None:
            trainer.save_checkpoint(self.path, weights_only=False)
            self._counters = None

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint["loops"]["fit_loop"] = self._counters


class KeepSigterm(Callback):
    """Restores the previous SIGTERM handler: the command line's, or submitit's, which waits to be requeued.

    Lightning's handler can start a broadcast in the middle of another one, and exits with status 0 as if
    finished.
    """

    def __init__(self) -> None:
        self._handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, *_: Any) -> None:
        if signal.getsignal(signal.SIGTERM) != self._handler:
            signal.signal(signal.SIGTERM, self._handler)

    def on_predict_start(self, *_: Any) -> None:
        self.on_train_start()


class SeedEachStep(Callback):
    """Reseeds torch from the seed, step and rank, so that a resumed job draws the same dropout masks."""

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
        self.every = every
        self.log_step = log_step
        self.points: list[dict[str, float]] = []
        self._recent: list[torch.Tensor] = []

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any) -> None:
        self._recent.append(outputs["loss"].detach())
        if trainer.global_step % self.every and trainer.global_step != trainer.max_steps:
            return
        recent = torch.stack([step_loss.to(module.device) for step_loss in self._recent])
        loss = float(trainer.strategy.reduce(recent.mean()))
        self._recent.clear()
        self.points.append(
            {"step": trainer.global_step, "loss": loss, "lr": trainer.optimizers[0].param_groups[0]["lr"]}
        )
        self.log_step(self.points[-1])
        trainer.should_stop = not isfinite(loss)

    def state_dict(self) -> dict[str, Any]:
        return {"points": self.points, "recent": self._recent}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.points = state_dict["points"]
        self._recent = state_dict.get("recent", [])
        for point in self.points:
            self.log_step(point)


class Pace(Callback):
    """Times the first steps after a warm-up, and writes the result to a file that a sweep can read."""

    WARMING = 2
    TIMED = 8

    def __init__(self, path: Path, steps_per_epoch: int, batches_to_score: float) -> None:
        self.path = path
        self.sizes = {"steps_per_epoch": steps_per_epoch, "batches_to_score": batches_to_score}
        self._ends: list[float] = []

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        if len(self._ends) >= self.WARMING + self.TIMED:
            return
        if module.device.type == "cuda":
            torch.cuda.synchronize()
        self._ends.append(perf_counter())
        if len(self._ends) == self.WARMING + self.TIMED and trainer.is_global_zero:
            seconds = (self._ends[-1] - self._ends[self.WARMING - 1]) / self.TIMED
            write_json(self.path, self.sizes | {"seconds_per_step": seconds})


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
