"""Write the made-up loans that the docs use. No row is a real person."""

from pathlib import Path

import numpy as np
import pandas as pd

ROWS, NEW_ROWS, NEXT_MONTH = 4000, 20, 2000

random = np.random.default_rng(0)


def draw(rows: int, first_id: int, womens_income: float = 1.0) -> pd.DataFrame:
    is_male, age = random.random(rows) < 0.55, random.integers(20, 70, rows)
    region = random.choice(3, rows, p=[0.45, 0.35, 0.2])
    is_part_time = random.random(rows) < np.where(is_male, 0.12, 0.45)
    income = np.exp(
        random.normal(10.3 + 0.15 * is_male - 0.3 * is_part_time + 0.004 * age - 0.12 * region, 0.3)
    )
    income *= np.where(is_male, 1, womens_income)
    debt = random.beta(2, 5, rows)
    merit = 2.4 * (np.log(income) - 10.3) - 7 * (debt - 0.28) + 0.3
    return pd.DataFrame(
        {
            "applicant_id": first_id + np.arange(rows),
            "sex": pd.Series(np.where(is_male, "male", "female")).mask(random.random(rows) < 0.03),
            "age": age,
            "region": np.array(["north", "south", "east"])[region],
            "work": np.where(is_part_time, "part time", "full time"),
            "income": pd.Series(income.round(-2), dtype="Int64").mask(random.random(rows) < 0.04),
            "debt_share": debt.round(2),
            "model": (600 + 40 * (merit + random.normal(0, 0.5, rows))).round().astype(int),
            "repaid": np.where(merit + random.logistic(size=rows) > 0, "yes", "no"),
        }
    )


folder, loans = Path(__file__).parent, draw(ROWS + NEW_ROWS, 1000)
loans[:ROWS].to_csv(folder / "loans.csv", index=False)
loans[ROWS:].drop(columns="repaid").to_csv(folder / "new-loans.csv", index=False)
# A month in which women's incomes have fallen, and no outcome is known yet.
draw(NEXT_MONTH, 6000, womens_income=0.7).drop(columns="repaid").to_csv(
    folder / "next-month.csv", index=False
)
