"""`fairexp runs`: every stored model with its data, target, result and warnings."""

from collections import defaultdict
from pathlib import Path
from typing import Any, Literal

import pandas as pd
from rich import box
from rich.table import Column, Table

from fairexp.cli.config import compose_config, validated
from fairexp.cli.locations import folders_and_overrides
from fairexp.cli.next_steps import print_next_steps
from fairexp.configuration.sections import Section
from fairexp.errors import FairexpError
from fairexp.runs.inventory import Inventory
from fairexp.storage import write_csv
from fairexp.terminal import console, print_table


class RunsOptions(Section):
    output_dir: Path
    each: Literal["run", "model"]
    output: Path | None


def run(arguments: list[str]) -> None:
    places, overrides = folders_and_overrides(arguments)
    options = validated(RunsOptions, compose_config("runs", overrides))
    places = places or [options.output_dir.expanduser()]
    inventory = Inventory.of(places)
    models = inventory.models()
    if models.empty:
        raise FairexpError(
            f"There are no runs in {', '.join(map(str, places))}. Name a folder that holds runs, or train one."
        )
    finished = models[models["state"] == "finished"]
    console.print(_headline(inventory, len(finished)))
    if options.output:
        write_csv(options.output.expanduser(), models.drop(columns="shown"))
        console.print(f"Wrote {options.output}")
    elif not finished.empty:
        _show(finished, options.each)
    for path in inventory.unfinished:
        console.print(f"Not finished: {path}")
    for path, reason in inventory.damaged.items():
        console.print(f"Damaged: {path}. {reason}")
    print_next_steps(_next_steps(inventory))


def _headline(inventory: Inventory, models: int) -> str:
    line = f"Finished runs: {len(inventory.runs):,}. Models: {models:,}."
    if inventory.unfinished:
        line += f" Unfinished runs: {len(inventory.unfinished):,}."
    if inventory.damaged:
        line += f" Damaged runs: {len(inventory.damaged):,}."
    return line


def _next_steps(inventory: Inventory) -> list[str]:
    steps = []
    if inventory.unfinished or inventory.damaged:
        steps.append("To finish or repair a run, repeat the command that started it.")
    if inventory.runs:
        steps.append("To compare runs: fairexp compare FOLDERS")
        steps.append("To decide new rows with a run: fairexp predict run=FOLDER input=FILE")
    return steps


def _show(models: pd.DataFrame, line_for: str) -> None:
    """One table for each experiment and data set. Runs repeat their warnings, so these are numbered."""
    warning_numbers: dict[str, int] = defaultdict(lambda: len(warning_numbers) + 1)
    models = models.assign(
        models=models.groupby("run")["run"].transform("size"),
        home=[str(Path(run).parent) for run in models["run"]],
    )
    table_keys = ["home", "data", "data_path", "fingerprint", "label", "sensitive", "criterion", "split"]
    shown = models[models["shown"] | (line_for == "model")]
    for _, rows in shown.groupby(table_keys, dropna=False, sort=False):
        first = rows.iloc[0]
        source = first["data"] if pd.isna(first["data_path"]) else first["data_path"]
        console.print(
            f"\n{first['home']}: {source}, predicting {first['label']}, {first['criterion']} by {first['sensitive']}"
        )
        headings = ["backbone", "target", "lam", f"{first['split']} accuracy", "gap (95% CI)", "status"]
        table = Table(
            Column("run", overflow="fold"), *headings, "warnings", box=box.SIMPLE_HEAD, pad_edge=False
        )
        for row in rows.to_dict("records"):
            warnings = ", ".join(str(warning_numbers[text]) for text in row["warnings"].splitlines())
            table.add_row(Path(row["run"]).name, *_cells(row, line_for), warnings)
        print_table(table)
    for text, number in warning_numbers.items():
        console.print(f"Warning {number}: {text}")


def _cells(row: dict[Any, Any], line_for: str) -> list[str]:
    target = row["target"] + (f": {row['verdict'].replace('_', ' ')}" if row["met"] is False else "")
    lam = "" if pd.isna(row["lam"]) else f"{row['lam']:g}"
    among = f" (1 of {row['models']})" if line_for == "run" and row["models"] > 1 else ""
    accuracy = "undefined" if pd.isna(row["accuracy"]) else f"{row['accuracy']:.3f}"
    gap = (
        "undefined" if pd.isna(row["gap"]) else "{gap:.3f} ({gap_low:.3f} to {gap_high:.3f})".format_map(row)
    )
    return [row["backbone"], target, lam + among, accuracy, gap, row["status"]]
