"""Train one network through Lightning's Trainer, resuming if it was begun, and score every row with it."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pytorch_lightning import Callback, Trainer
from safetensors import safe_open

from fairexp.data.base import FairDataModule
from fairexp.data.order import BatchPlan
from fairexp.fairness.loss import CellLoss
from fairexp.learners.network.callbacks import (
    Advance,
    AtomicCheckpoints,
    KeepSigterm,
    LogStep,
    LossCurve,
    PeriodicCheckpoint,
    SeedEachStep,
)
from fairexp.learners.network.module import FairModule, Optimiser
from fairexp.learners.network.processes import ProcessGroup
from fairexp.runs.folder import save_arrays
from fairexp.storage import read_json, remove_partial_writes, write_json
from fairexp.terminal import error_console, progress
from fairexp.training.outcome import TRAINED_FILE
from fairexp.training.parts import fresh_backbone
from fairexp.training.settings import Settings

CHECKPOINT_FILE = "last.ckpt"


@dataclass(frozen=True)
class Trained:
    """A trained network on disk, with its logits and perhaps its features for every row id."""

    folder: Path

    @property
    def exists(self) -> bool:
        return (self.folder / TRAINED_FILE).is_file()

    def arrays(self, prefix: str) -> dict[str, NDArray[Any]]:
        with safe_open(self.folder / TRAINED_FILE, framework="numpy") as stored:
            names = [name for name in stored.keys() if name.startswith(prefix)]  # noqa: SIM118 (not a dict)
            return {name.removeprefix(prefix): stored.get_tensor(name) for name in names}

    def weights(self) -> dict[str, NDArray[Any]]:
        return self.arrays("weights/")

    def logits(self) -> NDArray[np.float32]:
        return self.arrays("logits")[""]

    def curve(self) -> list[dict[str, float]]:
        return read_json(self.folder / "curve.json")


@dataclass(frozen=True)
class Training:
    """One network to train in `folder`: from a fresh start, or on from the weights of `start`."""

    folder: Path
    title: str
    loss: CellLoss = field(default_factory=CellLoss)
    start: Trained | None = None


def train(
    settings: Settings, data: FairDataModule, training: Training, team: ProcessGroup, log_step: LogStep
) -> Trained:
    """On the leader. A training that has already finished is not done again."""
    trained = Trained(training.folder)
    if trained.exists:
        for point in trained.curve():
            log_step(point)
    else:
        remove_partial_writes(training.folder)
        _share_batches(settings, data, team)  # refuses an uneven share before any follower is started
        with team.order((settings, training)):
            arrays, curve = train_together(settings, data, training, team, log_step)
        write_json(training.folder / "curve.json", curve)
        save_arrays(training.folder / TRAINED_FILE, arrays)
    (training.folder / CHECKPOINT_FILE).unlink(missing_ok=True)
    return trained


def train_together(
    settings: Settings,
    data: FairDataModule,
    training: Training,
    team: ProcessGroup,
    log_step: LogStep = lambda _: None,
) -> tuple[dict[str, NDArray[Any]], list[dict[str, float]]]:
    """On every process of the team."""
    _share_batches(settings, data, team)
    module = _module(settings, data, training)
    curve = LossCurve(settings.compute.log_every, log_step)
    checkpoint = training.folder / CHECKPOINT_FILE
    saving = PeriodicCheckpoint(checkpoint, settings.compute.checkpoint_every)
    if checkpoint.is_file() and team.is_leader:
        error_console.print(f"{training.title}: resuming from its last checkpoint.")
    on_plateau = settings.train.schedule == "plateau"
    with progress(training.title, module.optimiser.steps, shown=team.is_leader) as advance, _lightning():
        _trainer(
            team,
            [SeedEachStep(settings.seed), curve, Advance(advance), saving],
            precision=_precision(settings, data, team),
            max_steps=module.optimiser.steps,
            gradient_clip_val=settings.train.clip,
            sync_batchnorm=team.uses_gpus and team.size > 1,
            limit_val_batches=None if on_plateau else 0,
            val_check_interval=settings.train.check_every,
        ).fit(
            module, datamodule=data, ckpt_path=checkpoint if checkpoint.is_file() else None, weights_only=True
        )
    arrays = score(module, data, team, f"{training.title}: scoring")
    return arrays | {f"weights/{name}": array for name, array in module.weights().items()}, curve.points


def score(
    module: FairModule, data: FairDataModule, team: ProcessGroup, title: str
) -> dict[str, NDArray[Any]]:
    """The logits, and the features if kept, by row id, so that a row scored twice counts once.

    Scoring is in full precision on every device, so that `fairexp predict` gives the same decisions.
    """
    loader = data.predict_dataloader()
    with progress(title, len(loader), shown=team.is_leader) as advance, _lightning():
        batches: Any = _trainer(team, [Advance(advance)], enable_checkpointing=False).predict(module, loader)
    own = {name: torch.cat([batch[name] for batch in batches]).numpy() for name in batches[0]}
    by_row = {
        name: np.zeros((len(data.rows.groups), *values.shape[1:]), values.dtype)
        for name, values in own.items()
        if name != "rows"
    }
    for part in team.gather(own):
        for name, values in by_row.items():
            values[part["rows"]] = part[name]
    return by_row


def _share_batches(settings: Settings, data: FairDataModule, team: ProcessGroup) -> None:
    data.plan = BatchPlan(
        settings.train.batch_size, team.rank, team.size, settings.compute.workers, team.uses_gpus
    )
    data.training_order()


def _module(settings: Settings, data: FairDataModule, training: Training) -> FairModule:
    recipe = settings.train
    epochs, lr = (
        (recipe.finetune_epochs, recipe.finetune_lr) if training.start else (recipe.epochs, recipe.lr)
    )
    steps = epochs * data.training_order().steps_per_epoch
    optimiser = Optimiser(
        steps=min(steps, recipe.max_steps or steps),
        lr=lr,
        l2=1 / len(data.rows.splits["train"]) if settings.l2 is None else settings.l2,
        **recipe.model_dump(include={"weight_decay", "schedule", "warmup", "check_every", "patience"}),
    )
    group_outputs = len(data.rows.groups.names) * settings.solver.group_output
    module = FairModule(
        fresh_backbone(settings, data),
        training.loss,
        optimiser,
        group_outputs,
        settings.solver.name == "head",
    )
    if training.start:
        module.load_weights(training.start.weights())
    return module.train()


def _precision(settings: Settings, data: FairDataModule, team: ProcessGroup) -> str:
    """bf16 where the hardware has it and the model is large enough to gain."""
    if settings.train.precision != "auto":
        wanted = settings.train.precision == "bf16"
    elif team.uses_gpus:
        wanted = data.kind != "table" and torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        wanted = data.kind == "image" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return "bf16-mixed" if wanted else "32-true"


def _trainer(team: ProcessGroup, callbacks: list[Callback], **options: Any) -> Trainer:
    return Trainer(
        accelerator="cuda" if team.uses_gpus else "cpu",
        devices=team.compute.devices,
        num_nodes=team.compute.nodes,
        strategy="ddp" if team.size > 1 else "auto",
        plugins=[team, AtomicCheckpoints()],
        callbacks=[KeepSigterm(), *callbacks],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        use_distributed_sampler=False,
        check_val_every_n_epoch=None,
        num_sanity_val_steps=0,
        **options,
    )


@contextmanager
def _lightning() -> Iterator[None]:
    """Drop Lightning's advice, which is about choices made here, and let a stop be seen as one."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        try:
            yield
        except SystemExit as stop:  # which is how Lightning passes on Ctrl-C
            raise KeyboardInterrupt from stop
