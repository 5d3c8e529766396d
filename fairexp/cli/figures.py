"""`fairexp figures`: run what is missing of the paper's tabular experiments, then draw from saved results."""

import io
import subprocess
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path

import pandas as pd
from rich import box
from rich.table import Table

from fairexp.cli.arguments import quote
from fairexp.cli.config import compose_config, validated
from fairexp.cli.job_settings import job_settings
from fairexp.errors import FairexpError
from fairexp.figures.boundaries import draw_boundaries
from fairexp.figures.claims import Evidence, check_claims, write_table
from fairexp.figures.comparison.methods import grouped, outdated
from fairexp.figures.convergence import draw_convergence
from fairexp.figures.deep import deep_panels, deep_table, draw_deep
from fairexp.figures.degeneracy import draw_degeneracy
from fairexp.figures.results import having
from fairexp.figures.style import COLOURS
from fairexp.figures.tradeoff import curve_name, draw_tradeoff
from fairexp.runs.inventory import Inventory
from fairexp.runs.record import RunRecord
from fairexp.terminal import console, print_table
from fairexp.training.settings import Section, Settings

DEEP_EXPERIMENTS = ("celeba_dp", "celeba_eo", "fotw_dp", "yelp_dp")


class FiguresOptions(Section):
    output_dir: Path
    run_missing: bool
    deep: bool
    wandb: str | None


@dataclass(frozen=True)
class Study:
    """A sweep that a figure needs. A run counts only if it has exactly the settings of one of its jobs."""

    experiments: tuple[str, ...]
    surrogates: tuple[str, ...]
    seeds: tuple[int, ...] = (0,)
    overrides: tuple[str, ...] = ()

    @property
    def arguments(self) -> list[str]:
        crossed = {"+experiment": self.experiments, "surrogate": self.surrogates, "seed": self.seeds}
        return [
            "-m",
            *(f"{key}={','.join(map(str, values))}" for key, values in crossed.items()),
            *self.overrides,
        ]

    @cached_property
    def jobs(self) -> list[Settings]:
        # Hydra takes a tenth of a second to compose a config, so it composes one for each experiment.
        configs = [
            compose_config("config", [f"+experiment={name}", *self.overrides]) for name in self.experiments
        ]
        return [
            job_settings(config | {"surrogate": {"name": surrogate}, "seed": seed})
            for config, surrogate, seed in product(configs, self.surrogates, self.seeds)
        ]

    def found_in(self, records: list[RunRecord]) -> list[RunRecord]:
        found = []
        for job in self.jobs:
            same = having(records, name=job.name, surrogate=job.surrogate, seed=job.seed, lams=job.lams)
            found += [record for record in same if record.info.recipe == job.recipe][:1]
        return found

    def others_in(self, records: list[RunRecord]) -> list[RunRecord]:
        """Other surrogates' runs with the same settings. One that lacks a seed is named, and left out."""
        recipes = {job.recipe for job in self.jobs}
        alike = [
            record
            for record in records
            if record.info.recipe in recipes and record.info.config["surrogate"] not in self.surrogates
        ]
        alike.sort(key=lambda record: len(record.info.lams))
        others = []
        for (experiment, name), own in grouped(
            alike, lambda each: (each.info.experiment, curve_name(each))
        ).items():
            longest = {record.info.config["seed"]: record for record in own}
            if missing := [seed for seed in self.seeds if seed not in longest]:
                console.print(
                    f"Figure 3 leaves out {name} on {experiment}, which lacks seed={','.join(map(str, missing))}."
                )
            else:
                others += [longest[seed] for seed in self.seeds]
        return others


TOY = [
    Study(("toy",), ("linear", "logsig_sum"), seeds=tuple(range(10)), overrides=(f"data.outlier={each}",))
    for each in ("false", "true")
]
DEGENERACY = [
    Study(("adult_degeneracy",), ("linear", "logsig_sum")),
    Study(("compas_degeneracy",), ("relu_diff", "logsig_sum")),
]
TABLES = [Study(("adult_dp", "adult_eo", "compas_dp", "compas_eo"), tuple(COLOURS), seeds=(0, 1, 2, 3, 4))]
# Figure 4, as the overrides of each sweep. A sweep skips what has finished, and resumes the rest.
# Every lam is a training, so most surrogates get one, near parity.
DEEP = [
    ["surrogate=logsig_diff", "lam=0,0.2,0.34"],
    [
        "surrogate=logsig_sum",
        "backbone=transformer",
        "backbone.encoder=facebook/dinov2-small",
        "backbone.frozen=all",
    ],
    ["surrogate=logsig_sum", "lam=0.2"],
    ["surrogate=sigmoid", "lam=0.7"],
    ["surrogate=linear", "lam=0.06"],
    ["surrogate=relu_diff", "lam=0.25"],
    ["surrogate=reweigh"],
    ["solver=searchfair"],
    ["surrogate=linear", "init=fresh", "lam=0.15"],
    ["solver=head", "surrogate=logsig_sum"],
]


def run(arguments: list[str]) -> None:
    request = validated(FiguresOptions, compose_config("figures", arguments))
    output_dir = request.output_dir.expanduser()
    traces_file = output_dir / "cache" / "convergence.csv"
    if request.deep:
        _run_deep(output_dir)
    records = _read(request.wandb, output_dir)
    if request.run_missing and request.wandb is None and _run_missing(records, output_dir, traces_file):
        records = _read(None, output_dir)
    toy, degeneracy, tables = (_by_experiment(studies, records) for studies in (TOY, DEGENERACY, TABLES))
    # Figure 1 shows one seed. Its claim says over how many it was judged.
    toy = toy or _by_experiment([replace(study, seeds=(0,)) for study in TOY], records, is_quiet=True)
    others = TABLES[0].others_in(records)
    deep, left_out = deep_panels(records)
    traces = pd.read_csv(traces_file) if traces_file.is_file() else None
    if not (toy or degeneracy or tables or deep):
        raise FairexpError(f"There are no runs to draw in {request.wandb or output_dir}.")
    folder = output_dir / "figures"
    drawings = {
        "figure1": (draw_boundaries, toy and having(toy[0], seed=0)),
        "figure2": (draw_degeneracy, degeneracy),
        "figure3": (draw_tradeoff, [[*own, *having(others, name=own[0].info.experiment)] for own in tables]),
        "figure4": (draw_deep, deep),
    }
    for name, (draw, drawn) in drawings.items():
        if drawn:
            draw(drawn, folder / name)  # type: ignore[operator]
            console.print(f"Drew {folder / name}.png and .pdf")
    if deep:
        write_table(pd.concat(map(deep_table, deep)), folder / "figure4")
    if traces is not None:
        draw_convergence(traces, folder / "convergence")
        console.print(f"Drew {folder / 'convergence'}.png and .pdf")
    claims = check_claims(Evidence(toy[0] if toy else [], degeneracy, tables, deep, traces))
    write_table(claims, folder / "claims")
    _show_claims(claims, folder / "claims.md")
    if left_out:
        console.print(
            f"Figure 4 leaves out {len(left_out)} runs whose settings differ from most of their kind."
        )
    for experiment in DEEP_EXPERIMENTS:
        if not having(records, name=experiment):
            console.print(
                f"Figure 4 has no {experiment}: fairexp +experiment={experiment} -m lam=range scale=laptop"
            )


def _read(project: str | None, output_dir: Path) -> list[RunRecord]:
    if project is None:
        inventory = Inventory.of([output_dir / "runs"] if (output_dir / "runs").is_dir() else [])
        inventory.warn_of_damage()
        edited = outdated(inventory.oldest_first())
        return [run.record for run in inventory.runs if run.record.info.id not in edited]
    from fairexp.runs.remote import read_project

    return read_project(project, output_dir)


def _run_missing(records: list[RunRecord], output_dir: Path, traces_file: Path) -> bool:
    """All training happens in other processes, so this one never imports torch."""
    from fairexp.cli import train

    missing = [
        study for study in (*TABLES, *DEGENERACY, *TOY) if len(study.found_in(records)) < len(study.jobs)
    ]
    tracing = None
    if not traces_file.is_file():
        tracing = subprocess.Popen([sys.executable, "-m", "fairexp.training.convergence", traces_file])
    try:
        for study in missing:
            console.print(f"Running: fairexp {' '.join(study.arguments)}")
            with redirect_stdout(io.StringIO()):
                train.run([*study.arguments, "launcher=parallel", f"output_dir={quote(str(output_dir))}"])
        if tracing and tracing.wait():
            raise FairexpError("The comparison of L-BFGS runs failed, as shown above.")
    finally:
        if tracing:
            tracing.kill()
    return bool(missing)


def _run_deep(output_dir: Path) -> None:
    from fairexp.cli import train

    for overrides in DEEP:
        arguments = ["-m", "+experiment=celeba_dp", "scale=laptop", "seed=0,1,2", *overrides]
        console.print(f"Running: fairexp {' '.join(arguments)}")
        train.run([*arguments, f"output_dir={quote(str(output_dir))}"])


def _by_experiment(
    studies: list[Study], records: list[RunRecord], is_quiet: bool = False
) -> list[list[RunRecord]]:
    """A figure's runs. If some are missing there are none, as a mean over fewer splits would mislead."""
    found = [study.found_in(records) for study in studies]
    incomplete = [study for study, runs in zip(studies, found, strict=True) if len(runs) < len(study.jobs)]
    for study in [] if is_quiet else incomplete:
        console.print(f"Runs are missing: fairexp {' '.join(study.arguments)}")
    names = [] if incomplete else dict.fromkeys(name for study in studies for name in study.experiments)
    return [having([run for runs in found for run in runs], name=name) for name in names]


def _show_claims(claims: pd.DataFrame, path: Path) -> None:
    table = Table("The paper's claim", "verdict", box=box.SIMPLE_HEAD, pad_edge=False)
    for claim, verdict in claims[["claim", "verdict"]].to_numpy():
        table.add_row(claim, verdict)
    print_table(table)
    console.print(f"The values behind each verdict are in {path}")
