"""The sweeper that gives each surrogate its own grid of lam. The work is in `fairexp.cli.sweep`."""

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class LamSweeper(Sweeper):
    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.hydra_context, self.task_function, self.config = hydra_context, task_function, config

    def sweep(self, arguments: list[str]) -> None:
        from fairexp.cli.sweep import Sweep

        assert self.hydra_context is not None and self.config is not None
        Sweep(self.hydra_context, self.task_function, self.config).run(arguments)
