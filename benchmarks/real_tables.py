"""Adult, Census and Diabetes as DataFrames, the way that trees take them. Neither sex nor race is a feature.

They are read from FAIREXP_DATA_DIR: adult/adult.data, adult/adult.test, census/census-income.parquet and
diabetes/diabetic_data.csv.gz.
"""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

DATA = Path(os.environ.get("FAIREXP_DATA_DIR", "data"))
ADULT_COLUMNS = [
    "age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation", "relationship",
    "race", "sex", "capital-gain", "capital-loss", "hours-per-week", "native-country", "income",
]  # fmt: skip


@dataclass(frozen=True)
class People:
    X: pd.DataFrame
    y: np.ndarray
    is_male: np.ndarray

    def take(self, rows: np.ndarray) -> "People":
        return People(self.X.iloc[rows], self.y[rows], self.is_male[rows])

    def split(self, share: float, seed: int) -> tuple["People", "People"]:
        """The rest, and this share."""
        order = np.random.default_rng(seed).permutation(len(self.y))
        size = round(share * len(order))
        return self.take(order[size:]), self.take(order[:size])

    def accuracy(self, decisions: np.ndarray) -> float:
        """`decisions` may be a randomised model's chances of deciding 1."""
        return float(np.where(self.y == 1, decisions, 1 - decisions).mean())

    def rates(self, decisions: np.ndarray, criterion: str = "dp") -> tuple[float, float]:
        """Of men and of women."""
        looked_at = (self.y == 1) | (criterion == "dp")
        return decisions[looked_at & self.is_male].mean(), decisions[looked_at & ~self.is_male].mean()

    def gap(self, decisions: np.ndarray, criterion: str = "dp") -> float:
        return float(np.subtract(*self.rates(decisions, criterion)))


def _parts(table: pd.DataFrame, y: pd.Series, is_test: np.ndarray, drop: list[str]) -> tuple[People, People]:
    X = table.drop(columns=["income", "sex", "race", *drop])
    codes = [name for name in X if name.endswith("_code") or name in ("self_employed", "veteran_benefits")]
    X = X.astype(dict.fromkeys([*X.select_dtypes(exclude="number"), *codes], "category"))
    everyone = People(X, y.to_numpy(dtype=int), (table["sex"] == "Male").to_numpy())
    return everyone.take(np.flatnonzero(~is_test)), everyone.take(np.flatnonzero(is_test))


@cache
def adult() -> tuple[People, People]:
    """adult.data and adult.test, with the capital gains."""
    files = [
        pd.read_csv(DATA / "adult" / name, names=ADULT_COLUMNS, skipinitialspace=True, comment="|")
        for name in ("adult.data", "adult.test")
    ]
    table = pd.concat(files, ignore_index=True)
    return _parts(table, table["income"].str.startswith(">"), table.index >= len(files[0]), ["fnlwgt"])


@cache
def census() -> tuple[People, People]:
    """The official split."""
    table = pd.read_parquet(DATA / "census" / "census-income.parquet")
    return _parts(table, table["income"] == "high", (table["part"] == "test").to_numpy(), ["part", "weight"])


@cache
def diabetes() -> tuple[pd.DataFrame, np.ndarray, pd.Series]:
    """Each patient's first stay, without ids and diagnoses' codes; readmission within 30 days; and race."""
    table = pd.read_csv(DATA / "diabetes" / "diabetic_data.csv.gz", na_values="?", low_memory=False)
    table = table.drop_duplicates("patient_nbr", ignore_index=True)
    X = table.drop(
        columns=["encounter_id", "patient_nbr", "race", "gender", "readmitted", "diag_1", "diag_2", "diag_3"]
    )
    X = X.astype(dict.fromkeys([*X.select_dtypes(exclude="number"), *X.filter(like="_id")], "category"))
    return X.loc[:, X.nunique() > 1], (table["readmitted"] == "<30").to_numpy(dtype=int), table["race"]


def two_races() -> People:
    """Diabetes' two largest races. `is_male` marks the larger."""
    X, y, race = diabetes()
    kept = race.isin(["Caucasian", "AfricanAmerican"]).to_numpy()
    return People(X[kept], y[kept], (race == "Caucasian").to_numpy()[kept])
