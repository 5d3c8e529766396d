"""The short account at the end of a training command, and its exit status."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from rich import box
from rich.table import Table

from fairexp.groups import conditions_of
from fairexp.metrics.counts import UNKNOWN_NAME
from fairexp.metrics.status import OK
from fairexp.runs.folder import RunFolder
from fairexp.runs.record import RunRecord
from fairexp.terminal import console, error_console, print_table
from fairexp.training.outcome import Outcome

MOST_POINTS = 12
MOST_RUNS = 40
NEAR_PARITY = 0.01


def conclude(outcomes: Sequence[Outcome]) -> None:
    """Exits with status 1 if a job failed or a target was not met."""
    folders = [RunFolder(outcome.folder) for outcome in outcomes if outcome.folder]
    records = sorted((folder.record() for folder in folders), key=_order)
    if len(folders) == 1:
        _show_run(folders[0], records[0])
    elif folders:
        _show_sweep(records)
    for outcome in outcomes:
        if outcome.state == "skipped" and outcome.folder and len(outcomes) == 1:
            for warning in RunFolder(outcome.folder).info.warnings:
                error_console.print(f"Warning: {warning}")
    if len(outcomes) > 1:
        states = Counter(outcome.state for outcome in outcomes)
        console.print(
            f"{states['finished']} finished, {states['skipped']} already done, {states['failed']} failed."
        )
    if folders:
        place = Path(os.path.commonpath([folder.path for folder in folders]))
        was_done = len(outcomes) == 1 and outcomes[0].state == "skipped"
        console.print(f"{'Already done' if was_done else 'Results are'} in {short(place)}")
    failures = defaultdict(list)
    for outcome in outcomes:
        if outcome.state == "failed":
            failures[outcome.message].append(outcome.label)
    for message, labels in failures.items():
        which = ", ".join(labels[:5]) + f" and {len(labels) - 5} more" * (len(labels) > 5)
        error_console.print(f"Error: {message}" + f"\n  Failed: {which}" * (len(outcomes) > 1))
    if failures or any(record.info.choice and not record.info.choice.met for record in records):
        sys.exit(1)


def short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _order(record: RunRecord) -> tuple[object, ...]:
    config = record.info.config
    return record.info.experiment, record.info.recipe, config["surrogate"], config["seed"], record.info.lams


def _show_run(folder: RunFolder, record: RunRecord) -> None:
    info, count = record.info, len(record.info.lams)
    shown = {
        *np.linspace(0, count - 1, min(count, MOST_POINTS)).round().astype(int),
        nearest := _nearest_parity(record),
    }
    table = _table(record)
    for position in sorted(shown):
        table.add_row(*_cells(record, position))
    console.print(f"\n{info.experiment}, {info.config['surrogate']}: {_meaning(record)}")
    print_table(table)
    _show_notes([record])
    _show_groups(folder, record, nearest)
    if info.choice:
        console.print(info.choice.message)
    elif info.favoured and count >= 15 and (_training_rows(record)["gap"] > NEAR_PARITY).all():
        is_ok = (_training_rows(record)["status"] == OK).all()
        console.print(
            "The training gap has not reached 0 on this grid. Try larger lam, or tolerance=." * int(is_ok)
        )


def _show_sweep(records: list[RunRecord]) -> None:
    table = _table(records[0], "run")
    for record in records[:MOST_RUNS]:
        config = record.info.config
        name = (
            f"{record.info.experiment} {config['surrogate']} {config['solver']['name']} seed {config['seed']}"
        )
        table.add_row(name, *_cells(record, _nearest_parity(record), _shown_split(records[0])))
    if any(len(record.info.lams) > 1 for record in records):
        console.print("\nEach path's sound model nearest to parity on the training rows:")
    print_table(table)
    if len(records) > MOST_RUNS:
        console.print(f"... and {len(records) - MOST_RUNS} more runs.")
    _show_notes(records[:MOST_RUNS])
    for record in records:
        if record.info.choice:
            console.print(f"Seed {record.info.config['seed']}: {record.info.choice.message}")


def _meaning(record: RunRecord) -> str:
    info = record.info
    rate = " or ".join(condition.title for condition in conditions_of(info.config["criterion"]))
    if info.favoured is None:
        return f"the gap is the widest between groups in {rate}"
    return f"the gap is the {rate} of {info.favoured}, less that of {next(iter({*info.data.groups} - {info.favoured}))}"


def _shown_split(record: RunRecord) -> str:
    return list(record.info.data.rows)[-1]


def _training_rows(record: RunRecord) -> pd.DataFrame:
    return record.results[record.results["split"] == "train"].reset_index(drop=True)


def _nearest_parity(record: RunRecord) -> int:
    train = _training_rows(record)
    return int(train["gap"].abs().where(train["status"] == OK).fillna(np.inf).argmin())


def _table(record: RunRecord, *leading: str) -> Table:
    split = _shown_split(record)
    names = ["lam", "train gap", f"{split} accuracy", f"{split} NLL", f"{split} gap (95% interval)", "status"]
    return Table(*leading, *names, box=box.SIMPLE_HEAD, pad_edge=False)


def _cells(record: RunRecord, position: int, split: str | None = None) -> list[str]:
    train = _training_rows(record).iloc[position]
    lam = "" if np.isnan(train["lam"]) else f"{train['lam']:g}"
    rows = record.results[record.results["split"] == (split or _shown_split(record))]
    if rows.empty:
        return [lam, _number(train["gap"]), "", "", "", train["status"]]
    row = rows.iloc[position]
    gap = _with_interval(row, "gap")
    return [lam, _number(train["gap"]), _number(row["accuracy"]), _number(row["nll"]), gap, row["status"]]


def _number(value: float) -> str:
    return "undefined" if np.isnan(value) else f"{value:.3f}"


def _with_interval(row: pd.Series, column: str) -> str:
    if np.isnan(row[column]):
        return "undefined"
    return f"{row[column]:.3f} ({row[f'{column}_low']:.3f} to {row[f'{column}_high']:.3f})"


def _show_notes(records: list[RunRecord]) -> None:
    """The first point of each run that is not sound, and why."""
    for record in records:
        train = _training_rows(record)
        if len(faults := train[train["status"] != OK]):
            first, config = faults.iloc[0], record.info.config
            console.print(
                f"{config['surrogate']}, seed {config['seed']}: {first['status']} at lam={first['lam']:g}"
                f"{f' and {len(faults) - 1} more points' * (len(faults) > 1)}: {first['note']}."
            )


def _show_groups(folder: RunFolder, record: RunRecord, position: int) -> None:
    """Every group's rates before and after, so that levelling down cannot hide behind a small gap."""
    split, lam = _shown_split(record), _training_rows(record)["lam"][position]
    rates = pd.read_csv(folder.group_rates)
    rates = rates[((rates["lam"] == lam) | np.isnan(lam)) & (rates.get("split") == split)]
    if rates.empty:
        return
    conditions = conditions_of(record.info.config["criterion"])
    headings = [
        heading for each in conditions for heading in (f"{each.title} before", "after (95% interval)")
    ]
    table = Table("group", "rows", *headings, "accuracy before", "after", box=box.SIMPLE_HEAD, pad_edge=False)
    for name, (_, row) in zip([*record.info.data.groups, UNKNOWN_NAME], rates.iterrows(), strict=False):
        cells = [
            cell
            for each in conditions
            for cell in (_number(row[f"{each.rate}_before"]), _with_interval(row, each.rate))
        ]
        cells += [_number(row["accuracy_before"]), _number(row["accuracy"])]
        small = " (too small to judge)" * (name in record.info.unjudged)
        table.add_row(name + small, f"{row['n']:,}", *([] if name == UNKNOWN_NAME else cells))
    console.print(
        f"Each group on the {split} rows, unconstrained and {'reweighed' if np.isnan(lam) else f'at lam={lam:g}'}:"
    )
    print_table(table)
    for condition in conditions:
        change = (rates[condition.rate] - rates[f"{condition.rate}_before"]).dropna()
        for verb, only in (
            ("fell", change.max() <= 0 > change.min()),
            ("rose", change.min() >= 0 < change.max()),
        ):
            if only:
                console.print(f"Every {condition.title} that moved {verb}: no group moved the other way.")
