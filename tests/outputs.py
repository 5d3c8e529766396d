"""Read what a command wrote under outputs/."""

from pathlib import Path

import pandas as pd

from fairexp.runs.folder import RunFolder


def runs(output_dir="outputs"):
    return [RunFolder(file.parent) for file in sorted(Path(output_dir).glob("runs/*/*/results.csv"))]


def only_run(output_dir="outputs"):
    (folder,) = runs(output_dir)
    return folder


def results(output_dir="outputs"):
    return pd.concat(
        [pd.read_csv(folder.path / "results.csv") for folder in runs(output_dir)], ignore_index=True
    )
