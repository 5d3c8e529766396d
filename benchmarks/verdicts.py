"""How often "met" holds, for each kind of target: `python -m benchmarks.verdicts [SAMPLES] [CASE or MODEL ...]`.

The population is made up, and a model's true rates are those of 200,000 further people. Samples take turns
among five such sets, so that no one set's own error leans on them all. The unconstrained model misses every
target, and each limit is four to six standard errors of its least sure comparison.
"""

import sys
import warnings
from dataclasses import dataclass
from functools import cache
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from benchmarks.harness import print_markdown
from fairexp import FairClassifier
from fairexp.errors import FairexpWarning, ToleranceNotMetError
from tests.known_population import FEATURES, holds, people, rates_by

NEW_PEOPLE, SETS = 200_000, 5
MODELS = {"linear": "linear", "trees": "trees", "forest": RandomForestClassifier(15, min_samples_leaf=5)}


@dataclass(frozen=True)
class Case:
    rows: int
    target: dict[str, float]
    options: dict[str, Any]
    groups: int = 2
    columns: tuple[str, ...] = ("group",)
    within: str | None = None
    has_offset: bool = False


CASES = {
    "tolerance": Case(4000, {"tolerance": 0.08}, {}),
    "ratio": Case(3000, {"ratio": 0.8}, {"select": 0.4}),
    "floor": Case(4000, {"floor": 0.44}, {"select": 0.5}),
    "each": Case(4000, {"tolerance": 0.08}, {"constrain": "each"}, columns=("group", "age")),
    "within": Case(5000, {"tolerance": 0.1}, {}, within="job"),
    "five": Case(8000, {"ratio": 0.8}, {}, groups=5),
    "offset": Case(4000, {"tolerance": 0.08}, {"select": 0.5}, has_offset=True),
    "select": Case(4000, {"tolerance": 0.05}, {"select": 0.1}),
}


@cache
def new_people(groups: int, turn: int) -> pd.DataFrame:
    table = people(NEW_PEOPLE, 10**6 + turn, groups)
    return table.astype(dict.fromkeys(table.select_dtypes("str"), "category"))


def trial(case: Case, estimator: Any, seed: int) -> dict[str, Any]:
    sample, new = people(case.rows, seed, case.groups), new_people(case.groups, seed % SETS)
    model = FairClassifier(estimator, favourable="positive", random_state=seed, **case.target, **case.options)
    start = process_time()
    try:
        model.fit(
            sample[FEATURES],
            sample["repaid"],
            sample[list(case.columns)],
            control_features=sample[case.within] if case.within else None,
            offset=sample["old"] if case.has_offset else None,
        )
    except ToleranceNotMetError:
        return {"is_met": False, "seconds": process_time() - start}
    seconds = process_time() - start
    decisions = model.predict(new[FEATURES], new["old"] if case.has_offset else None)
    compared = [
        rates for column in case.columns for rates in rates_by(new, decisions, [column], within=case.within)
    ]
    return {
        "is_met": model.verdict_ == "met",
        "holds": all(holds(rates, **case.target) for rates in compared),
        "accuracy": np.mean(decisions == new["repaid"]),
        "selected": decisions.mean(),
        "seconds": seconds,
    }


def summary(name: str, model: str, samples: int) -> list[str]:
    trials = pd.DataFrame([trial(CASES[name], MODELS[model], seed) for seed in range(samples)])
    met = trials[trials["is_met"]]
    share = f"{trials['selected'].mean():.3f}" if "select" in CASES[name].options else ""
    found = (
        f"{len(met)} of {samples}",
        f"{met['holds'].sum()} of {len(met)}",
        f"{trials['accuracy'].mean():.4f}",
    )
    return [name, model, *found, share, f"{trials['seconds'].mean():.2f}"]


def main(arguments: list[str]) -> None:
    warnings.simplefilter("ignore", FairexpWarning)
    samples = next((int(each) for each in arguments if each.isdigit()), 300)
    names = [each for each in arguments if each in CASES] or list(CASES)
    models = [each for each in arguments if each in MODELS] or ["linear", "trees"]
    header = ["Target", "Model", "Called met", "Of those, hold", "Accuracy", "Selected", "CPU seconds"]
    print_markdown(header, (summary(name, model, samples) for model in models for name in names))


if __name__ == "__main__":
    main(sys.argv[1:])
