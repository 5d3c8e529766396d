"""Run one job, and report how it ended."""

import traceback
from dataclasses import replace
from time import perf_counter

from fairexp.errors import FairexpError, collected_warnings, warn
from fairexp.runs.folder import RunFolder
from fairexp.runs.locks import BusyError, claim
from fairexp.runs.tracking import Tracker, is_mirrored
from fairexp.storage import write_text
from fairexp.terminal import console
from fairexp.training.follower import follow
from fairexp.training.outcome import Outcome, Stage
from fairexp.training.parts import build_data
from fairexp.training.recording import save_run
from fairexp.training.settings import Settings
from fairexp.training.solving import Job, solve
from fairexp.training.team import Team

_described: set[str] = set()


def run_job(settings: Settings, stage: Stage = "run", waits: bool = True) -> Outcome:
    """Whatever goes wrong is returned, not raised, so that the rest of a sweep goes on.

    If another process is at the same work, the job waits for it or, unless it `waits`, reports `busy`.
    """
    label = (
        f"{settings.name}/{settings.label}"
        if stage == "run"
        else f"{settings.name}/{stage}-seed{settings.seed}"
    )
    try:
        with Team.assemble(settings.compute if stage != "data" else settings.compute.alone()) as team:
            if not team.is_leader:
                follow(team)
                return Outcome("finished", label)
            data = build_data(settings)
            data.check()
            job = Job(settings, data, data.fingerprint(), team, waits)
            if stage == "run":
                return _run(job, label)
            if stage == "data":
                data.prepare_data()
            else:
                _introduce(job)
                job.baseline()
            return Outcome("finished", label, fingerprint=job.fingerprint)
    except BusyError as busy:
        return Outcome("busy", label, lock=busy.lock)
    except (FairexpError, OSError) as error:
        return Outcome("failed", label, message=str(error))
    except Exception as error:
        log = settings.output_dir / "failures" / f"{label}.txt"
        write_text(log, traceback.format_exc())
        return Outcome("failed", label, message=f"{type(error).__name__}: {error} (traceback in {log})")


def _run(job: Job, label: str) -> Outcome:
    settings = job.settings
    folder = RunFolder(settings.run_path(job.fingerprint))
    if folder.is_finished and is_mirrored(folder, settings.logger):
        return Outcome("skipped", label, folder.path)
    started = perf_counter()
    with collected_warnings() as warnings:
        if not folder.is_finished:
            _introduce(job)
        with claim(folder.path, job.waits):
            was_finished = folder.is_finished
            if not (was_finished and is_mirrored(folder, settings.logger)):
                with Tracker(
                    settings.logger, folder, settings.run_id(job.fingerprint), settings.as_config()
                ) as tracker:
                    if not was_finished:
                        folder.save_config(settings.as_config())
                        solved = solve(replace(job, log_step=tracker.log_step))
                        save_run(job, solved, folder, warnings, perf_counter() - started)
                    tracker.log_results(folder.record())
    return Outcome("skipped" if was_finished else "finished", label, folder.path)


def _introduce(job: Job) -> None:
    """Say what was understood of the data, once for all the jobs of a process that share it."""
    settings = job.settings
    if (
        settings.scale == "paper"
        and job.data.kind != "table"
        and settings.trains_a_network
        and not job.team.uses_gpus
    ):
        warn(
            "This is the paper's full recipe on a CPU, where it can take weeks. scale=laptop fits two cores."
        )
    lines = job.data.describe()
    if settings.data_key not in _described:
        _described.add(settings.data_key)
        splits = ", ".join(f"{len(ids):,} {split}" for split, ids in job.data.rows.splits.items())
        console.print("\n  ".join([f"Data: {settings.data['name']} ({splits})", *lines]))
