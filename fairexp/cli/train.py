"""`fairexp [OVERRIDES]`: one job, or with -m a sweep of them."""

import os
import sys

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from fairexp.cli.arguments import key_of, parse, split_arguments
from fairexp.cli.config import check_choices, checked_composition, register_experiments, resolved
from fairexp.cli.job_settings import command_mark, job_settings
from fairexp.cli.locations import CONF
from fairexp.cli.main import show_warnings_briefly
from fairexp.cli.summary import conclude
from fairexp.cli.sweep import combinations
from fairexp.errors import FairexpError
from fairexp.training.outcome import Outcome

DEFAULT_EXPERIMENT = "+experiment=adult_dp"


def run(arguments: list[str]) -> None:
    overrides, flags = split_arguments(arguments)
    keys = {key_of(override).split(".")[0] for override in overrides}
    if not keys & {"experiment", "data", "criterion"}:
        overrides.insert(0, DEFAULT_EXPERIMENT)
    # Hydra launches only sweeps, and a lone job that was sent to SLURM must not run on the login node.
    if keys & {"launcher", "hydra/launcher"} and not flags:
        flags.append("-m")
    register_experiments()
    command_mark.cache_clear()
    if not {"-cd", "--config-dir"} & {flag.partition("=")[0] for flag in flags}:
        _check(overrides, is_sweep=bool({"-m", "--multirun"} & set(flags)))
    arguments_before = sys.argv
    sys.argv = ["fairexp", *overrides, *flags]
    try:
        hydra.main(str(CONF), "config", version_base="1.3")(task)()
    finally:
        sys.argv = arguments_before


def _check(overrides: list[str], is_sweep: bool) -> None:
    """Find a slip before Hydra does, which would explain it at length and without the valid choices."""
    check_choices(overrides)
    first = next(combinations(parse(overrides))) if is_sweep else overrides
    settings = job_settings(resolved(checked_composition("config", first)))
    existing = next(path for path in (settings.output_dir, *settings.output_dir.parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise FairexpError(
            f"output_dir={settings.output_dir} cannot be written: {existing} is a file, or is read-only. "
            "Give another output_dir."
        )


def task(config: DictConfig) -> Outcome:
    """What a launcher runs for each job, perhaps in another process or on another machine."""
    show_warnings_briefly()
    settings = job_settings(resolved(config))
    from fairexp.training.job import run_job  # after the settings are checked, so that a slip is told at once

    is_alone = HydraConfig.get().mode != RunMode.MULTIRUN
    outcome = run_job(settings, config.stage, waits=is_alone)
    if is_alone:
        conclude([outcome])
    return outcome
