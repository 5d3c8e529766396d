"""The processes that train one network together.

The leader alone runs the job, takes locks and writes. The others wait for its orders and only help to train.
Under SLURM they are the job's other tasks; elsewhere the leader starts them as `fairexp.training.follower`.
So no launcher ever replays a sweep in a second process.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from tempfile import TemporaryDirectory
from typing import Any

import torch
import torch.distributed as distributed
from pytorch_lightning.plugins.environments import LightningEnvironment, SLURMEnvironment

from fairexp.errors import FairexpError
from fairexp.training.settings import Compute

PATIENCE = timedelta(hours=6)  # followers idle while the leader fills a cache or solves a path


class Team(LightningEnvironment):
    """As a ClusterEnvironment, it tells Lightning that the processes exist already."""

    def __init__(self, compute: Compute, rank: int = 0) -> None:
        super().__init__()
        self.compute, self.rank, self.size = compute, rank, compute.devices * compute.nodes
        self._cleanup = ExitStack()
        self._is_joined = self._is_mid_order = False

    @classmethod
    def assemble(cls, compute: Compute) -> "Team":
        team = cls(compute)
        if team.size > 1 and os.environ.get("SLURM_STEP_NUM_TASKS") == str(team.size):
            slurm = SLURMEnvironment()
            team.rank = slurm.global_rank()
            team.join(f"tcp://{slurm.main_address}:{slurm.main_port}")
        elif compute.nodes > 1:
            raise FairexpError("compute.nodes above 1 needs launcher=slurm.")
        return team

    def __enter__(self) -> "Team":
        return self

    def __exit__(self, *_: object) -> None:
        with self._cleanup:
            # Followers that are stuck in a failed order cannot hear this; they fail when the group closes.
            if self._is_joined and self.is_leader and not self._is_mid_order:
                distributed.broadcast_object_list([None])

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    @property
    def uses_gpus(self) -> bool:
        if self.compute.accelerator == "gpu" and not torch.cuda.is_available():
            raise FairexpError("compute.accelerator=gpu, but torch finds no CUDA GPU on this machine.")
        return self.compute.accelerator != "cpu" and torch.cuda.is_available()

    def join(self, meeting_place: str) -> None:
        backend = "cpu:gloo,cuda:nccl" if self.uses_gpus else "gloo"
        distributed.init_process_group(backend, meeting_place, PATIENCE, self.size, self.rank)
        self._cleanup.callback(distributed.destroy_process_group)
        self._is_joined = True

    @contextmanager
    def order(self, work: Any) -> Iterator[None]:
        """Have the followers take up `work` while the leader does the same inside this block."""
        if self.size > 1:
            if not self._is_joined:
                self._start_followers()
            distributed.broadcast_object_list([work])
        self._is_mid_order = True
        yield
        self._is_mid_order = False

    def orders(self) -> Iterator[Any]:
        while True:
            work = [None]
            distributed.broadcast_object_list(work)
            if work[0] is None:
                return
            yield work[0]

    def gather(self, part: Any) -> list[Any]:
        """Every process's part, on the leader; nothing on the others."""
        if self.size == 1:
            return [part]
        parts = [None] * self.size if self.is_leader else None
        distributed.gather_object(part, parts)
        return parts or []

    def _start_followers(self) -> None:
        if self.uses_gpus and torch.cuda.device_count() < self.size:
            raise FairexpError(
                f"compute.devices={self.size}, but there are {torch.cuda.device_count()} GPUs."
            )
        meeting_place = f"file://{self._cleanup.enter_context(TemporaryDirectory())}/team"
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
        self._cleanup.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(max(1, torch.get_num_threads() // self.size))
        for rank in range(1, self.size):
            command = [
                "-m",
                "fairexp.training.follower",
                self.compute.model_dump_json(),
                str(rank),
                meeting_place,
            ]
            environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
            follower = self._cleanup.enter_context(
                subprocess.Popen([sys.executable, *command], env=environment)
            )
            self._cleanup.callback(follower.kill)
        self.join(meeting_place)

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return self.rank % self.compute.devices

    def node_rank(self) -> int:
        return self.rank // self.compute.devices

    def global_rank(self) -> int:
        return self.rank

    def world_size(self) -> int:
        return self.size
