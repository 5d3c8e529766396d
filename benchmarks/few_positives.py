"""Default trees on Census under eo_tpr at 0.02, over seeds: `python -m benchmarks.few_positives [SEEDS]`.

Every seed trains on the official training rows and is scored on the official test rows, so the spread of the
test gaps is the search's own.
"""

import sys
from time import process_time

import numpy as np

from benchmarks import real_tables
from fairexp import FairClassifier


def main(seeds: int) -> None:
    (train, test), gaps = real_tables.census(), []
    for seed in range(seeds):
        start = process_time()
        model = FairClassifier("trees", criterion="eo_tpr", tolerance=0.02, random_state=seed)
        model.fit(train.X, train.y, train.is_male)
        seconds, decisions = process_time() - start, model.predict(test.X)
        gaps.append(test.gap(decisions, "eo_tpr"))
        found = f"{model.verdict_}, test gap {gaps[-1]:.4f}, accuracy {test.accuracy(decisions):.4f}"
        print(f"Seed {seed}: {found}, {seconds:.0f} CPU seconds", flush=True)
    print(f"Mean test gap {np.mean(gaps):.4f}, standard deviation {np.std(gaps, ddof=1):.4f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 8)
