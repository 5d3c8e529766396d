"""Ask for a new penalty every so many steps of a training."""

from typing import Any

import numpy as np
from pytorch_lightning import Callback, Trainer

from fairexp.arrays import Ids
from fairexp.data.base import FairDataModule
from fairexp.fairness.multipliers import Penalty
from fairexp.learners.base import Steering
from fairexp.learners.network.model import batches_of
from fairexp.learners.network.processes import ProcessGroup

# A network responds to a new penalty within about this many checks.
LAG = 1.5


class Steer(Callback):
    """Updates the penalty during training, and stores the multipliers in checkpoints.

    Each process scores a share of the rows, and all processes make the same update.
    """

    def __init__(
        self, steering: Steering, data: FairDataModule, ids: Ids, every: int, processes: ProcessGroup
    ) -> None:
        self.steering = steering
        self.data = data
        self.ids = ids
        self.every = every
        self.processes = processes
        self.penalty = steering.average
        self.step = -1

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        module.loss.penalise(self.penalty)

    def on_train_batch_start(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if trainer.global_step % self.every or trainer.global_step == self.step:
            return
        local_ids = np.array_split(self.ids, self.processes.size)[self.processes.rank]
        logits = module.logits_of(batches_of(self.data, local_ids)) if len(local_ids) else np.zeros(0)
        self.penalty = self.steering(np.concatenate(self.processes.share(logits)), LAG)
        self.step = trainer.global_step
        module.loss.penalise(self.penalty)

    def state_dict(self) -> dict[str, Any]:
        now = {
            "multipliers": self.penalty.multipliers.tolist(),
            "centre": self.penalty.centre,
            "step": self.step,
        }
        return now | {"steering": self.steering.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.steering.load_state_dict(state_dict["steering"])
        self.penalty = Penalty(
            np.array(state_dict["multipliers"]), self.penalty.surrogate, state_dict["centre"]
        )
        self.step = state_dict["step"]
