"""A sweep: expand the overrides into jobs, then launch the data caches, the baselines and the runs in turn."""

import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import islice, product

from filelock import FileLock
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from fairexp.cli.arguments import key_of, parse
from fairexp.cli.config import resolved
from fairexp.cli.job_settings import job_settings
from fairexp.cli.summary import conclude
from fairexp.errors import FairexpError
from fairexp.runs.folder import RunFolder
from fairexp.runs.tracking import is_mirrored
from fairexp.terminal import error_console, progress
from fairexp.training.outcome import TRAINED_FILE, Outcome, Stage
from fairexp.training.settings import Settings

MAX_JOBS = 10_000


@dataclass(frozen=True)
class Planned:
    overrides: list[str]
    settings: Settings
    fingerprint: str = ""

    @property
    def label(self) -> str:
        return f"{self.settings.name}/{self.settings.label}"


def combinations(overrides: Sequence[Override]) -> Iterator[list[str]]:
    """Every combination of the swept values, but for lam's: they are gathered into one list."""
    choices = []
    for override in overrides:
        key = override.get_key_element()
        if not override.is_sweep_override():
            choices.append([str(override.input_line)])
        elif not override.is_discrete_sweep():
            raise FairexpError(
                f"{override.input_line} is not a list of values. Write a,b,c or range(0,1,0.1)."
            )
        else:
            values = list(islice(override.sweep_string_iterator(), MAX_JOBS + 1))
            if not values:
                raise FairexpError(f"{override.input_line} holds no value.")
            choices.append(
                [f"lam=[{','.join(values)}]"] if key == "lam" else [f"{key}={value}" for value in values]
            )
    return map(list, product(*choices))


class Sweep:
    def __init__(self, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self.hydra_context, self.task_function, self.config = hydra_context, task_function, config
        self.outcomes: list[Outcome] = []
        self._launched = 0

    def run(self, arguments: list[str]) -> None:
        try:
            jobs = self._with_data(self._plan(arguments))
            jobs = self._with_baselines(self._unfinished(jobs))
            self.outcomes += self._launch(jobs, "run")
        except FairexpError as error:
            sys.exit(f"Error: {error}")  # Hydra would print a traceback
        conclude(self.outcomes)

    def _plan(self, arguments: list[str]) -> list[Planned]:
        crossed = list(islice(combinations(parse(arguments)), MAX_JOBS + 1))
        if len(crossed) > MAX_JOBS:
            raise FairexpError(f"A sweep holds at most {MAX_JOBS:,} combinations. Split it up.")
        jobs: dict[str, Planned] = {}
        for overrides in crossed:
            config = self.hydra_context.config_loader.load_sweep_config(self.config, overrides)
            settings = job_settings(resolved(config))
            planned = [Planned(overrides, settings)]
            if settings.solver.name == "sgd" and settings.lams:
                rest = [override for override in overrides if key_of(override) != "lam"]
                planned = [
                    Planned([*rest, f"lam={lam!r}"], settings.model_copy(update={"lams": [lam]}))
                    for lam in settings.lams
                ]
            for job in planned:
                jobs.setdefault(job.settings.model_dump_json(), job)
        return list(jobs.values())

    def _with_data(self, jobs: list[Planned]) -> list[Planned]:
        """Have the data checked, cached and fingerprinted where the jobs run, not where they are launched."""
        prepared = self._prepare(jobs, "data", lambda job: job.settings.data_key)
        return [replace(job, fingerprint=outcome.fingerprint) for job, outcome in prepared]

    def _unfinished(self, jobs: list[Planned]) -> list[Planned]:
        left = []
        for job in jobs:
            folder = RunFolder(job.settings.run_path(job.fingerprint))
            if folder.is_finished and is_mirrored(folder, job.settings.logger):
                self.outcomes.append(Outcome("skipped", job.label, folder.path))
            else:
                left.append(job)
        return left

    def _with_baselines(self, jobs: list[Planned]) -> list[Planned]:
        def needs_one(job: Planned) -> bool:
            settings = job.settings
            is_finished = RunFolder(settings.run_path(job.fingerprint)).is_finished
            is_trained = (settings.baseline_path(job.fingerprint) / TRAINED_FILE).is_file()
            return settings.trains_a_network and not is_finished and not is_trained

        needs = [needs_one(job) for job in jobs]
        waiting = [job for job, need in zip(jobs, needs, strict=True) if need]
        prepared = self._prepare(waiting, "baseline", lambda job: job.settings.baseline_path(job.fingerprint))
        return [job for job, need in zip(jobs, needs, strict=True) if not need] + [job for job, _ in prepared]

    def _prepare(
        self, jobs: list[Planned], stage: Stage, need: Callable[[Planned], Hashable]
    ) -> list[tuple[Planned, Outcome]]:
        """Launch one job for each distinct need. The jobs whose need was not met fail with its reason."""
        first = {need(job): job for job in reversed(jobs)}
        outcomes = dict(zip(first, self._launch(list(first.values()), stage), strict=True))
        paired = [(job, outcomes[need(job)]) for job in jobs]
        self.outcomes += [
            replace(outcome, label=job.label) for job, outcome in paired if outcome.state == "failed"
        ]
        return [(job, outcome) for job, outcome in paired if outcome.state != "failed"]

    def _launch(self, jobs: list[Planned], stage: Stage) -> list[Outcome]:
        """A job that finds another sweep at its work ends at once. The waiting is done here, off the GPUs."""
        if not jobs:
            return []
        outcomes = self._launch_once(jobs, stage)
        busy = [position for position, outcome in enumerate(outcomes) if outcome.state == "busy"]
        for position in busy:
            error_console.print(f"Waiting for another sweep, which is working on {outcomes[position].label}.")
            with FileLock(str(outcomes[position].lock)).acquire(poll_interval=0.5):
                pass
        for position, outcome in zip(
            busy, self._launch([jobs[position] for position in busy], stage), strict=True
        ):
            outcomes[position] = outcome
        return outcomes

    def _launch_once(self, jobs: list[Planned], stage: Stage) -> list[Outcome]:
        # The launcher's own keys may depend on the stage: filling a cache needs no GPU.
        config = deepcopy(self.config)
        config.stage = stage
        with progress(f"Jobs ({stage})", len(jobs)) as advance:
            launcher = Plugins.instance().instantiate_launcher(self.hydra_context, self.task_function, config)
            returns = launcher.launch([[*job.overrides, f"stage={stage}"] for job in jobs], self._launched)
            advance(len(jobs))
        self._launched += len(jobs)
        outcomes = []
        for job, returned in zip(jobs, returns, strict=True):
            try:
                outcomes.append(returned.return_value)
            except Exception as error:
                outcomes.append(Outcome("failed", job.label, message=f"{type(error).__name__}: {error}"))
        return outcomes
