"""Say how long a sweep of networks will take, as soon as the first steps of one have been timed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

from fairexp.learners.network.options import PACE_FILE, TRAINED_FILE
from fairexp.storage import read_json
from fairexp.terminal import error_console
from fairexp.training.settings import Settings

SCORING_COST = 1 / 3  # of a step of training on as many rows
WORTH_SAYING = 60  # seconds
_UNITS = (("days", 86_400), ("hours", 3600), ("minutes", 60))


@contextmanager
def forecasting(jobs: Sequence[tuple[Settings, Path]]) -> Iterator[None]:
    """Each job comes with the folder of its unconstrained network. Those that have no pace yet borrow one."""
    untrained = {folder: settings for settings, folder in jobs if not (folder / TRAINED_FILE).is_file()}
    stopped = Event()

    def watch() -> None:
        while not stopped.wait(0.2):
            pace_files = (folder / PACE_FILE for _, folder in jobs)
            timed = next((file for file in pace_files if file.is_file()), None)
            if timed:
                pace = read_json(timed)
                seconds = sum(
                    _seconds(baseline, pace, baseline.train.epochs) for baseline in untrained.values()
                )
                seconds += sum(_after_the_baseline(settings, pace) for settings, _ in jobs)
                if seconds >= WORTH_SAYING:
                    error_console.print(
                        f"At {pace['seconds_per_step']:.2g} s a step, this sweep will take about "
                        f"{in_words(seconds)}, divided by the jobs that run at once."
                    )
                return

    if jobs:
        Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def in_words(seconds: float) -> str:
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds >= 2 * size), ("seconds", 1))
    return f"{seconds / size:,.0f} {unit}"


def _after_the_baseline(settings: Settings, pace: Mapping[str, float]) -> float:
    if settings.solver.name != "sgd" or (settings.lams == [0] and settings.surrogate != "reweigh"):
        return 0.0
    return _seconds(
        settings,
        pace,
        settings.train.finetune_epochs if settings.init == "baseline" else settings.train.epochs,
    )


def _seconds(settings: Settings, pace: Mapping[str, float], epochs: int) -> float:
    steps = epochs * pace["steps_per_epoch"]
    steps = min(steps, settings.train.max_steps or steps)
    return pace["seconds_per_step"] * (steps + SCORING_COST * pace["batches_to_score"])
