"""The short account at the end of a training command, and its exit status."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from rich import box
from rich.table import Table

from fairexp.cli.main import first_time
from fairexp.cli.summary_tables import (
    MOST_RUNS,
    model_cells,
    model_table,
    nearest_parity,
    number,
    print_sweep,
    run_names,
    shown_split,
    with_interval,
)
from fairexp.metrics.counts import UNKNOWN_NAME
from fairexp.metrics.groups import SELECTION, conditions_of
from fairexp.metrics.probable import CONDITIONS
from fairexp.metrics.status import OK, Verdict
from fairexp.runs.folder import RunFolder
from fairexp.runs.provenance import notice
from fairexp.runs.record import RunRecord
from fairexp.terminal import console, error_console, print_table
from fairexp.training.outcome import Outcome

MOST_POINTS = 12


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
        said = filter(None, [*record.info.warnings, notice(record.info)])
        error_console.print("".join(map(first_time, said)), end="")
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
        which = ", ".join(labels[:5]) + (f" and {len(labels) - 5} more" if len(labels) > 5 else "")
        error_console.print(f"Error: {message}" + (f"\n  Failed: {which}" if len(outcomes) > 1 else ""))
    if failures or any(record.info.verdict == Verdict.NOT_MET for record in records):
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
        nearest := nearest_parity(record),
    }
    table = model_table(record)
    for position in sorted(shown):
        table.add_row(*model_cells(record, position))
    console.print(
        f"\n{info.experiment}, {info.config['surrogate']} on {info.config['data']['name']}: {_meaning(record)}"
    )
    print_table(table)
    _show_attack(record, sorted(shown))
    _show_decision(record, nearest)
    _show_note(record)
    _show_groups(folder, record, nearest)
    _show_cost(record, nearest)
    if info.choice:
        console.print(info.choice.message)
    elif info.favoured and count >= 15 and record.rows().eval(f"gap > 0.01 and status == '{OK}'").all():
        console.print("The training gap has not reached 0 on this grid. Try larger lam, or a tolerance.")


def _show_sweep(runs: list[tuple[RunFolder, RunRecord]]) -> None:
    records = [record for _, record in runs]
    names = run_names(records)
    print_sweep(records)
    for name, (folder, record) in zip(names, runs[:MOST_RUNS], strict=False):
        _show_note(record, f"{name}: ")
        if record.info.choice:
            console.print(f"\n{name}: {record.info.choice.message}")
            _show_groups(folder, record, 0)
            _show_cost(record, 0)


def _meaning(record: RunRecord) -> str:
    info = record.info
    rate = " or ".join(condition.title for condition in conditions_of(info.config["criterion"]))
    if info.favoured is None or len(info.data.groups) != 2:
        return f"the gap is the widest between groups in {rate}"
    other = next(iter({*info.data.groups} - {info.favoured}))
    if info.favourable == "negative" and info.config["criterion"] == "dp":
        return f"the gap is the share of {other} who get {info.data.negative!r}, less that of {info.favoured}"
    return f"the gap is the {rate} of {info.favoured}, less that of {other}"


def _show_decision(record: RunRecord, position: int) -> None:
    """What a decision of 1 means, where it is made, and who gets the one that they want."""
    info, split = record.info, shown_split(record)
    row, wanted = (
        record.rows(split).iloc[position],
        info.data.negative if info.favourable == "negative" else info.data.positive,
    )
    line = f"Decision 1 means {info.data.target} is {info.data.positive!r}."
    if not np.isnan(row["selected"]):
        which = f"At lam={row['lam']:g} it" if len(info.lams) > 1 else "It"
        asked = f" ({share:.1%} was asked for)" if (share := info.config.get("select")) else ""
        line += (
            f" {which} is made above a score of {row['threshold']:.4g}; {row['selected']:.1%} of the {split} rows "
            f"get {wanted!r}{asked}, with a ratio of {number(row['ratio'])} between groups."
        )
    console.print(line)
    if not np.isnan(row["gap_weighted"]):
        console.print(
            f"Groups are only probable. The {split} gap is {row['gap']:.3f} by the linear estimate, which the tables "
            f"show, and {row['gap_weighted']:.3f} by the weighted one."
            + (f" {CONDITIONS}" if info.choice is None else "")
        )


def _show_cost(record: RunRecord, position: int) -> None:
    """Accuracy hides what fairness costs where one label is rare, or the share selected is fixed."""
    split, data = shown_split(record), record.info.data
    row = record.rows(split).iloc[position]
    if np.isnan(row["bad_in_lottery"]):
        return
    bad = data.positive if record.info.favourable == "negative" else data.negative
    table = Table(
        "model", "AUC", f"{data.target} is {bad!r}, of those selected", box=box.SIMPLE_HEAD, pad_edge=False
    )
    models = {
        "unconstrained": (row["auc_before"], row["bad_among_selected_before"]),
        "this model": (row["auc"], row["bad_among_selected"]),
        "a lottery": (0.5, row["bad_in_lottery"]),
    }
    for name, figures in models.items():
        table.add_row(name, *map(number, figures))
    console.print(f"What it costs on the {split} rows:")
    print_table(table)
    if not row["better_than_lottery"]:
        console.print("This model is not clearly better than a lottery, which would close any gap.")


def _show_attack(record: RunRecord, positions: list[int]) -> None:
    if "attacked_gap" not in record.results:
        return
    split = shown_split(record)
    table = Table("lam", f"{split} accuracy", "gap (95% interval)", box=box.SIMPLE_HEAD, pad_edge=False)
    for position, row in record.rows(split).iloc[positions].iterrows():
        lam = model_cells(record, position)[0]
        table.add_row(lam, number(row["attacked_accuracy"]), with_interval(row, "attacked_gap"))
    console.print(f"Under an attack of size {record.info.config['attack']:g}:")
    print_table(table)


def _show_note(record: RunRecord, prefix: str = "") -> None:
    """The run's first point that is not sound, and why."""
    if len(faults := record.rows().query(f"status != '{OK}'")):
        first, more = faults.iloc[0], (f" (and {len(faults) - 1} more not ok)" if len(faults) > 1 else "")
        console.print(f"{prefix}lam={first['lam']:g} is {first['status']}{more}: {first['note']}.")


def _show_groups(folder: RunFolder, record: RunRecord, position: int) -> None:
    """Every group's rates before and after, so that levelling down cannot hide behind a small gap."""
    split, lam = shown_split(record), record.rows()["lam"][position]
    rates = pd.read_csv(folder.group_rates, dtype={"group": "str"}, keep_default_na=False, na_values=[""])
    rates = rates[((rates["lam"] == lam) | np.isnan(lam)) & (rates.get("split") == split)]
    if rates.empty:
        return
    conditions = conditions_of(record.info.config["criterion"])
    if record.info.favourable == "negative" and conditions == (SELECTION,):  # as the ratio and the share are
        turned = {"": "", "_before": "_before", "_low": "_high", "_high": "_low"}
        rates = rates.assign(
            **{f"{SELECTION.rate}{to}": 1 - rates[f"{SELECTION.rate}{of}"] for to, of in turned.items()}
        )
        conditions = (replace(SELECTION, title=f"share who get {record.info.data.negative!r}"),)
    names, changes = (
        [*record.info.data.groups, UNKNOWN_NAME],
        [each for each in ("gained", "lost") if each in rates],
    )
    if "attribute" in rates:
        names = list(rates["attribute"] + ": " + rates["group"].fillna("").astype("str"))
    headings = [
        heading for each in conditions for heading in (f"{each.title} before", "after (95% interval)")
    ]
    table = Table(
        "group", "rows", *headings, "accuracy before", "after", *changes, box=box.SIMPLE_HEAD, pad_edge=False
    )
    for name, (_, row) in zip(names, rates.iterrows(), strict=False):
        cells = [
            cell
            for each in conditions
            for cell in (number(row[f"{each.rate}_before"]), with_interval(row, each.rate))
        ]
        cells += [
            number(row["accuracy_before"]),
            number(row["accuracy"]),
            *(f"{row[each]:,.0f}" for each in changes),
        ]
        small = " (too small to judge)" if name in record.info.unjudged else ""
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
