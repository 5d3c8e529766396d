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

from fairexp.cli.main import first_time
from fairexp.groups import conditions_of
from fairexp.metrics.counts import UNKNOWN_NAME
from fairexp.metrics.probable import CONDITIONS
from fairexp.metrics.status import COIN_NLL, OK
from fairexp.runs.folder import RunFolder
from fairexp.runs.record import RunRecord
from fairexp.terminal import console, error_console, print_table
from fairexp.training.outcome import Outcome

MOST_POINTS = 12
MOST_RUNS = 40


def conclude(outcomes: Sequence[Outcome]) -> None:
    """Exits with status 1 if a job failed or a target was not met."""
    folders = [RunFolder(outcome.folder) for outcome in outcomes if outcome.folder]
    runs = sorted(((folder, folder.record()) for folder in folders), key=lambda run: _order(run[1]))
    records = [record for _, record in runs]
    if len(runs) == 1:
        _show_run(*runs[0])
    elif runs:
        _show_sweep(runs)
    # A job that ran elsewhere, or earlier, has not shown its warnings here.
    for record in records:
        error_console.print("".join(map(first_time, record.info.warnings)), end="")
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
    console.print(
        f"\n{info.experiment}, {info.config['surrogate']} on {info.config['data']['name']}: {_meaning(record)}"
    )
    print_table(table)
    _show_decision(record, nearest)
    _show_note(record)
    _show_groups(folder, record, nearest)
    if info.choice:
        console.print(info.choice.message)
    elif info.favoured and count >= 15 and record.rows().eval(f"gap > 0.01 and status == '{OK}'").all():
        console.print("The training gap has not reached 0 on this grid. Try larger lam, or a tolerance.")


def _show_sweep(runs: list[tuple[RunFolder, RunRecord]]) -> None:
    records = [record for _, record in runs]
    names = _names(records)
    table = _table(records[0], "run", "higher rate")
    for name, record in zip(names, records[:MOST_RUNS], strict=False):
        cells = _cells(record, _nearest_parity(record), _shown_split(records[0]))
        table.add_row(name, record.info.favoured or "(no sign)", *cells)
    if any(len(record.info.lams) > 1 for record in records):
        console.print("\nEach path's sound model nearest to parity on the training rows:")
    print_table(table)
    if len(records) > MOST_RUNS:
        console.print(f"... and {len(records) - MOST_RUNS} more runs.")
    for name, (folder, record) in zip(names, runs[:MOST_RUNS], strict=False):
        _show_note(record, f"{name}: ")
        if record.info.choice:
            console.print(f"\n{name}: {record.info.choice.message}")
            _show_groups(folder, record, 0)


def _names(records: list[RunRecord]) -> list[str]:
    """Each run by its surrogate and the settings in which the runs differ."""
    configs = pd.json_normalize([record.info.config for record in records], max_level=1).map(str)
    # What follows from the experiment or the solver need not be spelt out beside it.
    keys: list[str] = []
    for key in ("name", "solver.name", "criterion", "seed", *configs):
        is_new = len(configs[[*keys, key]].drop_duplicates()) > len(
            configs[keys].drop_duplicates() if keys else [0]
        )
        keys += [key] * (is_new and key not in ("surrogate", "lams", "grid_points"))
    return [
        " ".join([row["surrogate"], *(f"{key}={row[key]}" for key in keys)]) for _, row in configs.iterrows()
    ]


def _meaning(record: RunRecord) -> str:
    info = record.info
    rate = " or ".join(condition.title for condition in conditions_of(info.config["criterion"]))
    if info.favoured is None:
        return f"the gap is the widest between groups in {rate}"
    return f"the gap is the {rate} of {info.favoured}, less that of {next(iter({*info.data.groups} - {info.favoured}))}"


def _shown_split(record: RunRecord) -> str:
    return list(record.info.data.rows)[-1]


def _nearest_parity(record: RunRecord) -> int:
    train = record.rows()
    return int(train["gap"].abs().where(train["status"] == OK).fillna(np.inf).argmin())


def _table(record: RunRecord, *leading: str) -> Table:
    split = _shown_split(record)
    names = ["lam", "train gap", f"{split} accuracy", "AUC", "NLL", f"{split} gap (95% interval)", "status"]
    return Table(*leading, *names, box=box.SIMPLE_HEAD, pad_edge=False)


def _cells(record: RunRecord, position: int, split: str | None = None) -> list[str]:
    train = record.rows().iloc[position]
    lam = "" if np.isnan(train["lam"]) else f"{train['lam']:g}"
    rows = record.results[record.results["split"] == (split or _shown_split(record))]
    if rows.empty:
        return [lam, _number(train["gap"]), "", "", "", "", train["status"]]
    row = rows.iloc[position]
    gap = _with_interval(row, "gap")
    status = row["status"] + ", but NLL above a coin's" * bool(
        row["status"] == OK and max(train["nll"], row["nll"]) > COIN_NLL
    )
    auc = "" if np.isnan(row["auc"]) else _number(row["auc"])
    return [lam, _number(train["gap"]), _number(row["accuracy"]), auc, _number(row["nll"]), gap, status]


def _number(value: float) -> str:
    return "undefined" if np.isnan(value) else f"{value:.3f}"


def _with_interval(row: pd.Series, column: str) -> str:
    if np.isnan(row[column]):
        return "undefined"
    return f"{row[column]:.3f} ({row[f'{column}_low']:.3f} to {row[f'{column}_high']:.3f})"


def _show_decision(record: RunRecord, position: int) -> None:
    """What a decision of 1 means, where it is made, and who gets the one that they want."""
    info, split = record.info, _shown_split(record)
    row, wanted = (
        record.rows(split).iloc[position],
        info.data.negative if info.favourable == "negative" else info.data.positive,
    )
    line = f"Decision 1 means {info.data.target} is {info.data.positive!r}."
    if not np.isnan(row["selected"]):
        which = f"At lam={row['lam']:g} it" if len(info.lams) > 1 else "It"
        line += (
            f" {which} is made above a score of {row['threshold']:.4g}; {row['selected']:.1%} of the {split} rows "
            f"get {wanted!r}, with a ratio of {_number(row['ratio'])} between groups."
        )
    console.print(line)
    if not np.isnan(row["gap_weighted"]):
        console.print(
            f"Groups are only probable. The {split} gap is {row['gap']:.3f} by the linear estimate, which the tables "
            f"show, and {row['gap_weighted']:.3f} by the weighted one."
            + f" {CONDITIONS}"
            * (info.choice is None)
        )


def _show_note(record: RunRecord, prefix: str = "") -> None:
    """The run's first point that is not sound, and why."""
    if len(faults := record.rows().query(f"status != '{OK}'")):
        first, more = faults.iloc[0], f" (and {len(faults) - 1} more not ok)" * (len(faults) > 1)
        console.print(f"{prefix}lam={first['lam']:g} is {first['status']}{more}: {first['note']}.")


def _show_groups(folder: RunFolder, record: RunRecord, position: int) -> None:
    """Every group's rates before and after, so that levelling down cannot hide behind a small gap."""
    split, lam = _shown_split(record), record.rows()["lam"][position]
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
