"""Write the made-up payroll that the docs use. No row is a real person."""

from pathlib import Path

import numpy as np
import pandas as pd

ROWS = 900
JOBS = {"assistant": 34_000, "technician": 45_000, "analyst": 56_000, "engineer": 68_000, "manager": 88_000}

random = np.random.default_rng(0)
is_woman = random.random(ROWS) < 0.46
job = np.where(
    is_woman,
    random.choice(list(JOBS), ROWS, p=[0.3, 0.17, 0.27, 0.16, 0.1]),
    random.choice(list(JOBS), ROWS, p=[0.14, 0.24, 0.2, 0.27, 0.15]),
)
years = random.gamma(2, np.where(is_woman, 3.6, 4.0)).round().clip(0, 35)
# Women are paid 6% less as engineers, and alike in every other job.
penalty = np.where(is_woman & (job == "engineer"), 0.94, 1.0)
salary = pd.Series(job).map(JOBS) * (1 + 0.012 * years) * penalty * random.lognormal(0, 0.06, ROWS)

payroll = pd.DataFrame(
    {
        "employee_id": 10_000 + np.arange(ROWS),
        "sex": np.where(is_woman, "woman", "man"),
        "job": job,
        "years": pd.Series(years, dtype="Int64").mask(random.random(ROWS) < 0.02),
        "salary": salary.round(-1).astype(int),
    }
)
payroll.to_csv(Path(__file__).with_name("payroll.csv"), index=False)
