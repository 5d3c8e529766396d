"""The audit and `predict` on large tables, beside the bare work: `python -m benchmarks.engines FOLDER [PART ...]`.

The parts are audit, fairlearn and predict. FOLDER keeps the made-up tables, which take 2 GB. Each figure is of a
whole process, on every core.
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import print_markdown, timed_command, timed_process
from benchmarks.large_tables import written

AUDIT = ["data=table", "data.sensitive=[sex,race]", "data.within=job", "data.time=day", "data.target=good"]
AUDIT += ["score=score", "favourable=positive", "remedies=false"]

BARE_QUERIES = """
import sys, duckdb
rows = duckdb.read_parquet(sys.argv[1])
rows.aggregate("sex, race, job, date_trunc('month', day), good, score > 0.5, count(*), sum(score)").fetchall()
rows.aggregate("sex, race, good, floor(score * 100), count(*)").fetchall()
"""
FINDINGS = """
import sys
from fairexp.audit.sources.from_large_file import audit_large_file
from fairexp.audit.study import find
from fairexp.cli.audit import audit_options
options = audit_options(sys.argv[1:])
find(audit_large_file(options), options)
"""
METRIC_FRAME = """
import sys, pandas as pd
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate
rows = pd.read_parquet(sys.argv[1], columns=["sex", "race", "job", "score", "good"])
MetricFrame(
    metrics={"selected": selection_rate, "tpr": true_positive_rate, "fpr": false_positive_rate},
    y_true=rows["good"], y_pred=rows["score"] > 0.5, sensitive_features=rows[["sex", "race"]],
    control_features=rows["job"],
).ratio()
"""
BARE_MODEL = """
import sys, lightgbm, numpy as np, pyarrow.compute as pc, pyarrow.parquet as pq
model = lightgbm.Booster(model_file=sys.argv[2])
for rows in pq.ParquetFile(sys.argv[1]).iter_batches(2**18, columns=["job", "test", "years"]):
    jobs = pc.index_in(rows["job"], pc.unique(rows["job"]).sort())
    model.predict(np.column_stack([jobs, rows["test"], rows["years"]]))
"""


def _python(code: str, *arguments: object) -> tuple[float, float, float]:
    return timed_process([sys.executable, "-c", code, *map(str, arguments)])


def _row(rows: int, work: str, measured: tuple[float, float, float]) -> list[str]:
    seconds, cpu_seconds, gigabytes = measured
    return [f"{rows:,}", work, f"{seconds:.1f}", f"{cpu_seconds:.1f}", f"{gigabytes:.2f}"]


def audit(folder: Path) -> Iterator[list[str]]:
    for rows in (5_000_000, 10_000_000, 100_000_000):
        path = written(folder, rows)
        keys = [*AUDIT, f"data.path={path}", f"output_dir={folder}"]
        yield _row(rows, "Bare DuckDB queries", _python(BARE_QUERIES, path))
        yield _row(rows, "The findings", _python(FINDINGS, *keys))
        yield _row(rows, "`fairexp audit`, with its pages", timed_command("audit", *keys))


def fairlearn(folder: Path) -> Iterator[list[str]]:
    yield _row(5_000_000, "Fairlearn's `MetricFrame`", _python(METRIC_FRAME, written(folder, 5_000_000)))


def predict(folder: Path) -> Iterator[list[str]]:
    path, run, trees = written(folder, 20_000_000), folder / "runs", folder / "trees.txt"
    keys = [
        "data=table",
        f"data.path={path}",
        "data.target=good",
        "data.sensitive=sex",
        "data.drop=[race,day,score]",
    ]
    size = ["backbone=trees", "backbone.rounds=100", "backbone.leaves=31", "max_rows=100000", "lam=0"]
    timed_command(*keys, *size, "logger=disabled", f"output_dir={folder}")
    timed_command("export", f"run={run}", f"output={trees}")
    yield _row(20_000_000, "Arrow and LightGBM alone", _python(BARE_MODEL, path, trees))
    for output in ("decided.parquet", "decided.csv"):
        measured = timed_command("predict", f"run={run}", f"input={path}", f"output={folder / output}")
        yield _row(20_000_000, f"`fairexp predict output={output}`", measured)


if __name__ == "__main__":
    parts: list[Callable[[Path], Iterator[list[str]]]] = [audit, fairlearn, predict]
    asked = [part for part in parts if part.__name__ in sys.argv[2:]] or parts
    measurements = (row for part in asked for row in part(Path(sys.argv[1]).absolute()))
    print_markdown(["Rows", "Work", "Seconds", "CPU seconds", "Peak GB"], measurements)
