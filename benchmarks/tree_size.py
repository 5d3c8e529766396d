"""Default trees beside the linear model and early-stopped LightGBM: `python -m benchmarks.tree_size`."""

import warnings

import lightgbm
import numpy as np

from benchmarks import real_tables
from benchmarks.harness import print_markdown
from benchmarks.real_tables import People
from fairexp import FairClassifier
from fairexp.tables import bundled, german
from fairexp.tables.labelled import LabelledTable


def as_people(table: LabelledTable) -> People:
    X = table.features.astype(dict.fromkeys(table.features.select_dtypes(exclude="number"), "category"))
    return People(X, table.labels.codes, table.groups.codes == 0)


def early_stopped(train: People, seed: int) -> lightgbm.LGBMClassifier:
    """It stops on a fifth of the rows, and is then fitted to all of them."""
    fitted, held = train.split(0.2, seed)
    model = lightgbm.LGBMClassifier(n_estimators=1000, n_jobs=1, verbose=-1)
    model.fit(
        fitted.X,
        fitted.y,
        eval_set=[(held.X, held.y)],
        callbacks=[lightgbm.early_stopping(25, verbose=False)],
    )
    return model.set_params(n_estimators=model.best_iteration_).fit(train.X, train.y)


def row_for(name: str, splits: list[tuple[People, People]]) -> list[str]:
    scores = []
    for seed, (train, test) in enumerate(splits):
        models = [
            FairClassifier(each, lam=0, random_state=seed).fit(train.X, train.y, train.is_male, person="none")
            for each in ("trees", "linear")
        ]
        scores.append([test.accuracy(each.predict(test.X)) for each in (*models, early_stopped(train, seed))])
    return [name, f"{len(train.y):,}", str(len(splits)), *(f"{each:.4f}" for each in np.mean(scores, axis=0))]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    small = [("German Credit", as_people(german.german()), 20), ("COMPAS", as_people(bundled.compas()), 6)]
    small += [("Diabetes", real_tables.two_races(), 1)]
    tables = [(name, [people.split(0.25, seed) for seed in range(seeds)]) for name, people, seeds in small]
    tables += [("Adult", [real_tables.adult()]), ("Census", [real_tables.census()])]
    columns = ["Table", "Training rows", "Splits", "Default trees", "Linear", "Early-stopped LightGBM"]
    print_markdown(columns, (row_for(*each) for each in tables))
