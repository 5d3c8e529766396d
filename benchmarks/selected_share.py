"""The share of new people that each learner selects: `python -m benchmarks.selected_share [SAMPLES]`.

Each model is trained by the command line on 4,000 made-up people, with `select=0.1` and a tolerance of 0.05.
"""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import print_markdown
from fairexp import Predictor
from fairexp.cli.main import main
from tests.known_population import FEATURES, people

SELECT = 0.1
LEARNERS = {
    "Linear": ["backbone=linear"],
    "Trees": ["backbone=trees"],
    "A random forest": ["backbone=sklearn"],
    "An MLP": ["backbone=mlp"],
    "An MLP's last layer": ["backbone=mlp", "solver=head"],
}


def share_selected(learner: list[str], seed: int) -> float:
    with TemporaryDirectory() as folder:
        path = Path(folder) / "people.csv"
        people(4000, seed)[[*FEATURES, "group", "repaid"]].to_csv(path, index=False)
        data = ["data=table", f"data.path={path}", "data.target=repaid", "data.sensitive=group"]
        target = [f"select={SELECT}", "tolerance=0.05", "favourable=positive"]
        # A target that is not met exits with 1, and its model counts here too.
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()), suppress(SystemExit):
            main([*data, *target, *learner, f"seed={seed}", "logger=disabled", f"output_dir={folder}"])
        predictor = Predictor.load(Path(folder) / "runs")
        return float(predictor.decide(people(50_000, 10**6 + seed)[FEATURES])["decision"].mean())


def row_for(name: str, samples: int) -> list[str]:
    shares = [share_selected(LEARNERS[name], seed) for seed in range(samples)]
    return [name, f"{np.mean(shares):.2%}", f"{np.std(shares, ddof=1):.2%}"]


if __name__ == "__main__":
    samples = int(sys.argv[1]) if sys.argv[1:] else 12
    print_markdown(
        ["Learner", "Mean share", "Standard deviation"], (row_for(name, samples) for name in LEARNERS)
    )
