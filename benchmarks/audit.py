"""Time `fairexp audit` from a cold start, and weigh its page.

python -m benchmarks.audit [german] [adult] [scores] [findings] [million] [census]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_predict

from benchmarks.harness import print_markdown, timed_command
from benchmarks.real_tables import ADULT_COLUMNS, DATA, adult

ROWS = 1_000_000


def write_million_rows(path: Path) -> None:
    """Loans with five groups, six numbers (one with blanks) and four categories."""
    random = np.random.default_rng(0)
    group = random.choice(5, ROWS, p=[0.45, 0.3, 0.15, 0.07, 0.03])
    numbers = random.normal(size=(6, ROWS)) + 0.15 * group
    table = pd.DataFrame({f"number {place}": column.round(3) for place, column in enumerate(numbers)})
    for levels in (3, 8, 20, 50):
        codes = (random.integers(levels, size=ROWS) + group * (random.random(ROWS) < 0.2)) % levels
        table[f"one of {levels}"] = pd.Categorical.from_codes(
            codes, [f"level {code}" for code in range(levels)]
        )
    table["number 5"] = table["number 5"].mask(random.random(ROWS) < 0.02 * (1 + group))
    table["group"] = pd.Categorical.from_codes(group, list("abcde"))
    table["repaid"] = (numbers[0] + numbers[1] - numbers[2] + random.logistic(size=ROWS) > 0).astype(int)
    table.to_csv(path, index=False)


def write_adults_scores(folder: Path) -> Path:
    """adult.data as a plain table, with the scores of boosted trees that did not see each row."""
    people, table = adult()[0], pd.read_csv(DATA / "adult" / "adult.data", names=ADULT_COLUMNS)
    score = cross_val_predict(
        HistGradientBoostingClassifier(random_state=0), people.X, people.y, method="predict_proba"
    )
    table.assign(income=people.y, score=score[:, 1]).to_csv(folder / "scores.csv", index=False)
    return folder / "scores.csv"


def measure(name: str, overrides: list[str], folder: Path) -> list[str]:
    wall, cpu, gigabytes = timed_command("audit", *overrides, f"output_dir={folder / name}")
    page = next((folder / name).rglob("report.html")).stat().st_size
    return [name, f"{wall:.1f}", f"{cpu:.1f}", f"{gigabytes:.2f}", f"{page / 1e6:.2f}"]


def main(chosen: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        table = folder / "million.csv"
        scores = [
            "data=table",
            f"data.path={write_adults_scores(folder)}",
            "data.target=income",
            "score=score",
        ]
        scores.append("data.sensitive=[sex,race]")
        cases = {
            "german": [],
            "adult": ["data=adult"],
            "scores": scores,
            "findings": [*scores, "remedies=false"],
            "million": ["data=table", f"data.path={table}", "data.target=repaid", "data.sensitive=group"],
            "census": [
                "data=table",
                f"data.path={DATA / 'census' / 'census-income.parquet'}",
                *("data.target=income", "data.positive=high", "favourable=positive"),
                *("data.sensitive=[race,sex]", "data.drop=[weight,part]"),
            ],
        }
        if unknown := set(chosen) - set(cases):
            sys.exit(f"There is no case {unknown.pop()!r}. Choose from: {', '.join(cases)}.")
        rows = []
        for name in chosen or cases:
            if name == "million":
                write_million_rows(table)
            rows.append(measure(name, cases[name], folder))
    print_markdown(["Audit", "Seconds", "CPU seconds", "Peak GB", "Page MB"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
