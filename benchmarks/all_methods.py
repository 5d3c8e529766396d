"""Every method on Adult and COMPAS with a linear model, and those that train by SGD with an MLP too.

    python -m benchmarks.all_methods [OVERRIDE ...]

Under SGD every method gets the same: a short training on from its seed's unconstrained model, at five lams.
Those were chosen on seed 9, which is not reported, so that the training gaps fall to about 0. The MLP on COMPAS
also gets the lams that `fairexp compare` then asked for, as its gap drops within a short stretch.
"""

import sys
from contextlib import redirect_stdout
from io import StringIO
from itertools import product
from time import process_time

import numpy as np

from fairexp.cli.main import main as fairexp
from fairexp.fairness.names import BATCH_METHODS, PAPER_SURROGATES, REDUCTIONS, REWEIGH, THRESHOLDS

FOLDER, SEEDS = "outputs/comparison", "0,1,2,3,4"
SGD = ["solver=sgd", "init=baseline", "train.batch_size=256"]
EPOCHS = {
    "adult": ["train.epochs=10", "train.finetune_epochs=2"],
    "compas": ["train.epochs=30", "train.finetune_epochs=8"],
}
# In so few steps the adversary must learn fast. Of 0.1 and 0.5, these closed seed 9's gap the further.
OWN_KEYS = {("adversary", "adult"): ["surrogate.lr=0.5"], ("adversary", "compas"): ["surrogate.lr=0.1"]}


def up_to(stop: float) -> list[float]:
    return list(np.linspace(0, stop, 6)[1:])


LAMS = {
    "logsig_diff": {"adult": up_to(0.3), "compas": up_to(0.45)},
    "logsig_sum": {"adult": up_to(0.28), "compas": up_to(0.42)},
    "sigmoid": {"adult": up_to(0.6), "compas": up_to(0.9)},
    "linear": {"adult": up_to(0.14), "compas": up_to(0.21)},
    "hinge_sum": {"adult": up_to(0.14), "compas": up_to(0.2)},
    "relu_diff": {"adult": up_to(0.3), "compas": up_to(1.0)},
    "adversary": {"adult": [0.5, 1, 2, 4, 6], "compas": [1, 2, 3, 4, 6]},
    "squared_gap": {"adult": [1, 2, 4, 10, 30], "compas": [3, 10, 20, 50, 150]},
    "mmd": {"adult": [1, 2, 4, 10, 30], "compas": [1, 2, 4, 10, 30]},
    "hsic": {"adult": [10, 25, 50, 100, 250], "compas": [10, 25, 60, 150, 400]},
    "group_dro": {"adult": up_to(1.0), "compas": up_to(1.0)},
    REWEIGH: {"adult": [], "compas": []},
}
FINER_FOR_THE_MLP_ON_COMPAS = {
    "logsig_diff": [0.3, 0.32, 0.34, 0.38, 0.4, 0.42],
    "sigmoid": [0.59, 0.64, 0.68, 0.76, 0.8, 0.85],
    "linear": [0.14, 0.155, 0.18, 0.195],
    "hinge_sum": [0.17, 0.18, 0.19],
    "relu_diff": [0.26, 0.32, 0.36, 0.46, 0.53, 0.7],
    "squared_gap": [70, 100],
    "mmd": [6, 8, 15],
    "hsic": [34, 42, 51],
}


def commands() -> list[list[str]]:
    exact = ",".join([*PAPER_SURROGATES, REWEIGH, REDUCTIONS, THRESHOLDS])
    found = [
        [
            "-m",
            "+experiment=adult_dp,compas_dp",
            f"seed={SEEDS}",
            f"surrogate={exact}",
            f"output_dir={FOLDER}/linear",
        ]
    ]
    # The default is also trained by SGD, which shows what the short training costs a linear model.
    for backbone, methods in (("linear", ["logsig_diff", *BATCH_METHODS]), ("mlp", list(LAMS))):
        for data, method, seed in product(EPOCHS, methods, SEEDS.split(",")):
            finer = (
                FINER_FOR_THE_MLP_ON_COMPAS.get(method, []) if (backbone, data) == ("mlp", "compas") else []
            )
            lams = ",".join(f"{lam:g}" for lam in [0, *LAMS[method][data], *finer])
            # With no -m, one job trains all its lams, which spares a start for each.
            found.append(
                [
                    f"+experiment={data}_dp", f"backbone={backbone}", f"surrogate={method}", f"seed={seed}",
                    f"lam=[{lams}]", *SGD, *EPOCHS[data], *OWN_KEYS.get((method, data), []),
                    f"output_dir={FOLDER}/{backbone}",
                ]
            )  # fmt: skip
    return found


def main(overrides: list[str]) -> None:
    for number, command in enumerate(planned := commands(), 1):
        with redirect_stdout(StringIO()):
            run([*command, "logger=disabled", *overrides])
        print(
            f"{number} of {len(planned)} after {process_time():.0f} CPU seconds: {' '.join(command[:4])}",
            flush=True,
        )
    for backbone in ("linear", "mlp"):
        run(["compare", f"output_dir={FOLDER}/{backbone}"])


def run(arguments: list[str]) -> None:
    try:
        fairexp(arguments)
    except SystemExit as stop:
        if stop.code:
            raise


if __name__ == "__main__":
    main(sys.argv[1:])
