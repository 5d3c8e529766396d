"""Statlog German Credit, with words in place of UCI's codes.

The words follow UCI's code table. Grömping (2019) found that the table is wrong, and that attribute 9 does
not cleanly give sex.
"""

from pathlib import Path
from typing import Any

import pandas as pd

from fairexp.errors import FairexpError, listing
from fairexp.tables.bundled import FILES
from fairexp.tables.cuts import Cut
from fairexp.tables.labelled import LabelledTable, assign_roles
from fairexp.tables.names import find_columns

GERMAN_FILE = FILES / "german.data.gz"
AGE_CUT = 30

# Attribute k's levels are coded Ak0, Ak1 and so on. None marks a code that UCI does not use.
_ATTRIBUTES: dict[str, list[str | None]] = {
    "checking account": [None, "overdrawn", "under 200 DM", "200 DM or more", "no account"],
    "duration": [],
    "credit history": ["all repaid", "all repaid here", "repaid so far", "past delays", "critical"],
    "purpose": [
        "new car", "used car", "furniture", "radio or television", "appliances", "repairs", "education",
        "holiday", "retraining", "business", "other",
    ],
    "amount": [],
    "savings": [None, "under 100 DM", "100 to 499 DM", "500 to 999 DM", "1000 DM or more", "none known"],
    "employment": [None, "unemployed", "under 1 year", "1 to 3 years", "4 to 6 years", "7 years or more"],
    "instalment rate": [],
    # UCI's attribute 9 mixes sex with marital status, so only the sex is kept, and never as a feature.
    "sex": [None, "male", "female", "male", "male", "female"],
    "other debtors": [None, "nobody", "co-applicant", "guarantor"],
    "years at address": [],
    "property": [None, "real estate", "life insurance", "car or other", "none known"],
    "age": [],
    "other instalments": [None, "bank", "stores", "no others"],
    "housing": [None, "rents", "owns", "free"],
    "existing credits": [],
    "job": [None, "unskilled non-resident", "unskilled resident", "skilled", "highly qualified"],
    "dependants": [],
    "telephone": [None, "no", "yes"],
    "foreign worker": [None, "yes", "no"],
}  # fmt: skip
_TARGET = "credit risk"


def german(
    sensitive: str | list[str] = "sex", path: Path | None = None, cut: Cut = None, **keys: Any
) -> LabelledTable:
    """1,000 loans. Age is cut at 30 unless `cut` says otherwise. `path` may name UCI's german.data."""
    table = read_german(path or GERMAN_FILE)
    if cut is None and "age" in find_columns(table, sensitive):
        cut = AGE_CUT
    elif isinstance(cut, dict) and "age" in find_columns(table, sensitive):
        cut = {"age": AGE_CUT, **cut}
    return assign_roles(
        table, target=_TARGET, positive="good risk", sensitive=sensitive, drop="sex", cut=cut, **keys
    )


def read_german(path: Path = GERMAN_FILE) -> pd.DataFrame:
    """Every column, the label and the sensitive ones included."""
    try:
        table = pd.read_csv(path, sep=r"\s+", header=None, dtype="str")
        table.columns = [*_ATTRIBUTES, _TARGET]
        for number, (name, levels) in enumerate(_ATTRIBUTES.items(), start=1):
            words = {f"A{number}{code}": level for code, level in enumerate(levels) if level}
            table[name] = _in_words(table[name], words) if levels else table[name].astype(float)
        table[_TARGET] = _in_words(table[_TARGET], {"1": "good risk", "2": "bad risk"})
    except (OSError, ValueError) as error:
        raise FairexpError(f"{path} is not UCI's german.data ({error}). Download it again.") from error
    return table


def _in_words(codes: pd.Series, words: dict[str, str]) -> pd.Series:
    unknown_codes = set(codes) - set(words)
    if unknown_codes:
        raise ValueError(f"{codes.name} holds {listing(sorted(map(str, unknown_codes)), 3)}")
    return codes.map(words).astype("str")
