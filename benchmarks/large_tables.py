"""Made-up tables of decisions, of any size. They are written a million rows at a time."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

RACES = ["White", "Black", "Asian", "Hispanic", "Other"]
JOBS = [f"job {number}" for number in range(20)]
ROWS_AT_A_TIME = 1_000_000


def decisions(rows: int, seed: int) -> pa.Table:
    """Two sensitive columns, 20 jobs, 24 months, two further columns, a score and an outcome."""
    random = np.random.default_rng(seed)
    is_female = random.random(rows) < 0.5
    race = random.choice(len(RACES), rows, p=[0.55, 0.15, 0.1, 0.17, 0.03])
    job = random.integers(len(JOBS), size=rows)
    test = random.normal(60 - 2 * is_female - race, 10).round(1)
    years = random.poisson(6, rows)
    logit = (test - 60) / 10 + (years - 6) / 5 + (job - 10) / 20
    days = np.datetime64("2024-01-01") + random.integers(731, size=rows)
    return pa.table(
        {
            "sex": pa.array(["male", "female"]).take(is_female.astype(np.int8)),
            "race": pa.array(RACES).take(race),
            "job": pa.array(JOBS).take(job),
            "day": days,
            "test": test,
            "years": years,
            "score": 1 / (1 + np.exp(-logit - random.normal(0, 0.3, rows))),
            "good": (logit + random.logistic(size=rows) > 0).astype(np.int8),
        }
    )


def written(folder: Path, rows: int) -> Path:
    """The Parquet file with this many rows. One that is there already is kept."""
    path = folder / f"decisions-{rows}.parquet"
    if not path.exists():
        with pyarrow.parquet.ParquetWriter(path, decisions(1, 0).schema) as writer:
            for start in range(0, rows, ROWS_AT_A_TIME):
                writer.write_table(decisions(min(ROWS_AT_A_TIME, rows - start), seed=start))
    return path
