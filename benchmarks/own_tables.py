"""Real tables as they are, beside a tuned logistic regression: `python -m benchmarks.own_tables`.

Both see the same rows and columns. It reads FAIREXP_DATA_DIR.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer, StandardScaler

from benchmarks.harness import print_markdown, timed_command
from benchmarks.real_tables import ADULT_COLUMNS, DATA

DIABETES, CENSUS = DATA / "diabetes" / "diabetic_data.csv.gz", DATA / "census" / "census-income.parquet"


def tuned_auc(X: pd.DataFrame, y: np.ndarray, split: np.ndarray) -> float:
    """The scaler and the ridge are chosen on the validation rows."""
    numbers, results = list(X.select_dtypes("number")), []
    train, val, test = (split == name for name in ("train", "val", "test"))
    for scaler in (StandardScaler(), QuantileTransformer(random_state=0)):
        levels = OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=10)
        encoder = make_column_transformer((scaler, numbers), remainder=levels).fit(X[train])
        encoded = encoder.transform(X)
        for strength in np.logspace(-3, 1, 9):
            model = LogisticRegression(C=strength, solver="newton-cholesky").fit(encoded[train], y[train])
            results.append([roc_auc_score(y[on], model.decision_function(encoded[on])) for on in (val, test)])
    return max(results)[1]


def measure(folder: Path) -> Iterator[list[str]]:
    adult = pd.read_csv(DATA / "adult" / "adult.data", names=ADULT_COLUMNS, skipinitialspace=True)
    adult.to_csv(folder / "adult.csv", index=False)
    cases = {
        "Diabetes": (
            [f"path={DIABETES}", "target=readmitted", "positive=<30", "negative=rest", "person=patient_nbr"],
            pd.read_csv(DIABETES, keep_default_na=False).drop(columns=["encounter_id", "patient_nbr"]),
            ("readmitted", "<30", "race"),
        ),
        "Census": (
            [f"path={CENSUS}", "target=income", "positive=high", "drop=[weight,part]"],
            pd.read_parquet(CENSUS).drop(columns=["weight", "part"]),
            ("income", "high", "sex"),
        ),
        "Adult": (
            [f"path={folder / 'adult.csv'}", "target=income", "positive=>50K"],
            adult,
            ("income", ">50K", "sex"),
        ),
    }
    for name, (keys, table, (target, positive, sensitive)) in cases.items():
        data = ["data=table", f"data.sensitive={sensitive}", *(f"data.{key}" for key in keys)]
        seconds, _, _ = timed_command(*data, "lam=0", "logger=disabled", f"output_dir={folder / name}")
        ours = pd.read_csv(next((folder / name).rglob("results.csv"))).set_index("split")["auc"]["test"]
        timed_command("splits", *data, "features=none", f"output={folder / name}.csv")
        split = pd.read_csv(folder / f"{name}.csv").sort_values("row")["split"].to_numpy()
        X, y = table.drop(columns=[target, sensitive]), (table[target] == positive).to_numpy()
        yield [name, f"{len(y):,}", f"{seconds:.0f}", f"{ours:.4f}", f"{tuned_auc(X, y, split):.4f}"]


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        print_markdown(
            ["Table", "Rows", "Seconds", "fairexp's test AUC", "Tuned scikit-learn"], measure(Path(scratch))
        )
