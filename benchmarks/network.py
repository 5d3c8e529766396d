"""An MLP steered to a tolerance, beside one training and a sweep of lam: `python -m benchmarks.network`."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import print_markdown, timed_command
from fairexp.runs.folder import RunFolder

TOLERANCE = 0.02
JOB = ["data=adult", "data.val=0.2", "data.test=0.2", "backbone=mlp", "logger=disabled"]


def trained(*overrides: str) -> tuple[float, pd.DataFrame]:
    """Seconds after start-up, and the results by lam. Each job has a new folder, so it shares no baseline."""
    with TemporaryDirectory() as name:
        timed_command(*JOB, *overrides, f"output_dir={name}")
        record = RunFolder.open(Path(name)).record()
    return record.info.seconds, record.results.pivot(index="lam", columns="split")


def measure(seed: int) -> Iterator[tuple[float, float, float]]:
    for overrides in (["lam=0"], [f"tolerance={TOLERANCE}", "margin=0"], ["lam=range", "grid.points=16"]):
        seconds, results = trained(*overrides, f"seed={seed}")
        within = results[results["gap", "val"].abs() <= TOLERANCE] if len(results) > 1 else results
        best = within.loc[within["accuracy", "val"].idxmax()]
        yield seconds, best["accuracy", "test"], abs(best["gap", "test"])


if __name__ == "__main__":
    means = np.mean([list(measure(seed)) for seed in range(3)], axis=0)
    names = ["Unconstrained", f"`tolerance={TOLERANCE}`", "The best within it, of 16 lams"]
    print_markdown(
        ["MLP on Adult, mean of three seeds", "Seconds", "Trainings", "Test accuracy", "Absolute test gap"],
        (
            [name, f"{seconds:.1f}", f"{seconds / means[0, 0]:.2f}", f"{accuracy:.4f}", f"{gap:.3f}"]
            for name, (seconds, accuracy, gap) in zip(names, means, strict=True)
        ),
    )
