"""The data sets that ship with the package, prepared as the papers prepare them. See docs/data.md."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairexp.errors import FairexpError
from fairexp.tables.cuts import Cut
from fairexp.tables.inference import parse_table
from fairexp.tables.labelled import LabelledTable, assign_roles
from fairexp.tables.names import find_columns
from fairexp.tables.reading import read_raw

FILES = Path(__file__).parent / "files"
ADULT_FILE = FILES / "adult.data.gz"
COMPAS_FILE = FILES / "compas-two-years-extract.csv.gz"

_ADULT_COLUMNS = [
    "age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation", "relationship",
    "race", "sex", "capital-gain", "capital-loss", "hours-per-week", "native-country", "income",
]  # fmt: skip
_COMPAS_FEATURES = [
    "age", "age_cat", "juv_fel_count", "juv_misd_count", "juv_other_count", "priors_count",
    "c_charge_degree", "c_charge_desc",
]  # fmt: skip
_COMPAS_FILTERS = ["days_b_screening_arrest", "is_recid", "score_text"]


@cache
def _bundled(path: Path) -> pd.DataFrame:
    return _read_adult(path) if path == ADULT_FILE else pd.read_csv(path)


def _read_adult(path: Path) -> pd.DataFrame:
    try:
        # "|" opens the junk first line of adult.test.
        table = pd.read_csv(path, header=None, skipinitialspace=True, na_values="?", comment="|")
        table.columns = _ADULT_COLUMNS
    except (OSError, ValueError) as error:
        raise FairexpError(
            f"{path} is not UCI's adult.data or adult.test ({error}). Download it again."
        ) from error
    return table.dropna().reset_index(drop=True)


def adult(
    sensitive: str | list[str] = "sex", path: Path | None = None, cut: Cut = None, **keys: Any
) -> LabelledTable:
    """Census income, without the rows that hold a '?'. `path` may name UCI's adult.data or adult.test."""
    table = _read_adult(path) if path else _bundled(ADULT_FILE)
    drop = ["fnlwgt", "race", "sex", "capital-gain", "capital-loss"]
    return assign_roles(
        table,
        target="income",
        positive=">50K",
        sensitive=sensitive,
        drop=drop,
        cut=cut,
        **keys,
    )


def compas(
    sensitive: str | list[str] = "race", path: Path | None = None, cut: Cut = None, **keys: Any
) -> LabelledTable:
    """Two-year recidivism under ProPublica's filters. `path` may name their full file."""
    as_written = {"schema": {"columns": {"c_charge_desc": {"type": "text"}}}}
    table = parse_table(read_raw(path), as_written)[0] if path else _bundled(COMPAS_FILE)
    needed = [*_COMPAS_FEATURES, *_COMPAS_FILTERS, "race", "sex", "two_year_recid"]
    table = table[find_columns(table, needed)].set_axis(needed, axis=1)
    kept = (
        table["days_b_screening_arrest"].between(-30, 30)
        & (table["is_recid"] != -1)
        & (table["c_charge_degree"] != "O")
        & table[["score_text", "c_charge_desc"]].notna().all(axis=1)
        & table["race"].isin(["Caucasian", "African-American"])
    )
    rows = table[kept].drop(columns=_COMPAS_FILTERS).reset_index(drop=True)
    return assign_roles(
        rows, target="two_year_recid", sensitive=sensitive, drop=["race", "sex"], cut=cut, **keys
    )


def toy(seed: int = 0, outlier: bool = False) -> LabelledTable:
    """150 points in the plane, after the paper's Figure 1. The outlier is a positive of group b."""
    clouds = [  # group, label, points, centre
        ("a", 1, 50, (7.4, 9.8)),
        ("a", 0, 25, (4.9, 5.1)),
        ("b", 1, 25, (9.8, 4.3)),
        ("b", 0, 50, (4.4, 5.2)),
    ]
    random = np.random.default_rng(seed)
    rows = [
        (*point, group, label)
        for group, label, points, centre in clouds
        for point in random.normal(centre, 2.0, size=(points, 2))
    ]
    rows += [(1000.0, 1000.0, "b", 1)] if outlier else []
    return assign_roles(pd.DataFrame(rows, columns=["x1", "x2", "group", "y"]), target="y", sensitive="group")
