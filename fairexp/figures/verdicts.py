"""The result of checking a claim: a summary of our numbers, and how far they support the claim."""

import pandas as pd

Finding = tuple[str, bool | str | None]
WEAKER = "in the same direction"
VERDICTS = {True: "confirmed", WEAKER: WEAKER, False: "not confirmed", None: "not run at this scale"}
NOT_RUN: Finding = ("no runs", None)
NOTICEABLE = 0.02  # in accuracy or gap


def graded(is_as_strong: object, is_the_same_way: object) -> bool | str:
    if is_as_strong:
        return True
    return WEAKER if is_the_same_way else False


def listed(values: pd.Series, form: str) -> str:
    return ", ".join(f"{name} {value:{form}}" for name, value in values.items())
