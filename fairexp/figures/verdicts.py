"""What the evidence for a claim comes to: our figures in words, and how far they bear it out."""

import pandas as pd

Finding = tuple[str, bool | str | None]
WEAKER = "in the same direction"
VERDICTS = {True: "confirmed", WEAKER: WEAKER, False: "not confirmed", None: "not run at this scale"}
NOT_RUN: Finding = ("no runs", None)
NOTICEABLE = 0.02  # in accuracy or gap


def graded(is_as_strong: object, is_the_same_way: object) -> bool | str:
    return True if is_as_strong else WEAKER if is_the_same_way else False


def listed(values: pd.Series, form: str) -> str:
    return ", ".join(f"{name} {value:{form}}" for name, value in values.items())
