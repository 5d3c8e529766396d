"""The sweeps behind Figure 4, which `fairexp figures deep=true` runs. Each skips what has finished."""

from pathlib import Path

from fairexp.cli import train
from fairexp.cli.arguments import quote
from fairexp.figures.deep_results import FROM_BASELINE, nearest_parity, results_of
from fairexp.runs.inventory import Inventory
from fairexp.terminal import console

OTHER_SURROGATES = "surrogate=logsig_sum,sigmoid,linear,relu_diff"
# One lam for every data set, so that random and pretrained weights can be compared.
FRESH_LINEAR = ["surrogate=linear", "init=fresh", "lam=0.3"]
SWEEPS = {
    "celeba_dp": [
        ["lam=range"],
        ["lam=range", OTHER_SURROGATES, "grid.points=5"],
        ["surrogate=relu_diff", "lam=0.1,0.2"],  # it degenerates before parity, which the waves aim at
        ["lam=0", "seed=1,2"],
        ["surrogate=reweigh"],
        ["solver=searchfair"],
        FRESH_LINEAR,
    ],
    "tweets_dp": [
        ["lam=range", "seed=0,1,2"],
        ["lam=range", f"{OTHER_SURROGATES},reweigh", "grid.points=6", "seed=0,1,2"],
        [*FRESH_LINEAR, "backbone.pretrained=true,false"],
    ],
    "yelp_dp": [["lam=range", "grid.points=5"], FRESH_LINEAR],
}


def run_deep_sweeps(output_dir: Path) -> list[str]:
    """Returns the experiments that could not be finished, such as those whose data is missing."""
    unfinished = []
    for experiment, sweeps in SWEEPS.items():
        try:
            for overrides in sweeps:
                _sweep(experiment, overrides, output_dir)
            if experiment == "celeba_dp":
                repeat_nearest_parity(experiment, output_dir)
        except SystemExit:  # the sweep has said why
            unfinished.append(experiment)
    return unfinished


def repeat_nearest_parity(experiment: str, output_dir: Path) -> None:
    """Whole curves of faces are slow, so two more seeds train only seed 0's lam nearest to parity."""
    results, _ = results_of(Inventory.of([output_dir / "runs" / experiment]).oldest_first())
    curves = results[
        (results["method"] == FROM_BASELINE) & (results["seed"] == 0) & (results["scale"] == "laptop")
    ]
    for surrogate, lam in nearest_parity(curves)[["surrogate", "lam"]].to_numpy():
        _sweep(experiment, [f"surrogate={surrogate}", f"lam={lam}", "seed=1,2"], output_dir)


def _sweep(experiment: str, overrides: list[str], output_dir: Path) -> None:
    arguments = ["-m", f"+experiment={experiment}", "scale=laptop", *overrides]
    console.print(f"Running: fairexp {' '.join(arguments)}")
    train.run([*arguments, f"output_dir={quote(str(output_dir))}"])
