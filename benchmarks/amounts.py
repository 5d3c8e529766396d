"""Audits of real pay: `python -m benchmarks.amounts [SAMPLES]`. It needs salaries/ in FAIREXP_DATA_DIR."""

import sys
import warnings
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import print_markdown, timed_command
from benchmarks.real_tables import DATA
from fairexp import AuditReport

SALARIES = DATA / "salaries" / "salaries.parquet"
SAMPLE_ROWS, SAMPLES_IN_AN_AUDIT = 500, 500


def coverage(samples: int) -> list[list[str]]:
    """Each sample is a level of one audit, and so gets the intervals that an audit of it alone would give."""
    table = pd.read_parquet(SALARIES, columns=["sex", "salary"]).astype({"sex": "str"})
    women, men = (table["salary"][table["sex"] == each] for each in ("female", "male"))
    random, found = np.random.default_rng(0), []
    for _ in range(samples // SAMPLES_IN_AN_AUDIT):
        drawn = table.iloc[random.integers(len(table), size=SAMPLE_ROWS * SAMPLES_IN_AN_AUDIT)]
        drawn = drawn.assign(sample=np.arange(len(drawn)) // SAMPLE_ROWS)
        arguments = {"amount": "salary", "high_score": "wanted", "reference": "male", "person": "none"}
        amounts = AuditReport(drawn, "sex", control_features="sample", **arguments).amounts
        found.append(amounts.query("group == 'female' and level != '(all)'"))
    rows, truths = (
        pd.concat(found),
        {"mean": women.mean() - men.mean(), "median": women.median() - men.median()},
    )
    covers = {
        name: (rows[f"gap_{name}_low"] <= gap) & (gap <= rows[f"gap_{name}_high"])
        for name, gap in truths.items()
    }
    return [
        [name, f"{truths[name]:,.0f}", f"{each.mean():.1%} of {len(each):,}"] for name, each in covers.items()
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_markdown(
        ["Gap", "In the whole table", "Intervals that cover it"], coverage(int([*sys.argv, 2000][1]))
    )
    keys = [f"data.path={SALARIES}", "data.sensitive=[sex,race]", "amount=salary", "high_score=wanted"]
    with TemporaryDirectory() as folder:
        controls = "controls=[occupation,education_level,hours_worked]"
        _, seconds, gigabytes = timed_command("audit", *keys, controls, f"output_dir={folder}")
    print(
        f"\nAll salaries, by sex and race, with three controls: {seconds:.0f} CPU seconds, {gigabytes:.1f} GB."
    )
