"""`fairexp predict`: a score and a decision for each new row."""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype
from scipy.special import expit

from fairexp.audit.thresholds import apply_saved_thresholds, saved_model_scores
from fairexp.cli.config import compose_config, validated
from fairexp.errors import FairexpError
from fairexp.runs.folder import RunFolder
from fairexp.storage import write_csv
from fairexp.tables.reading import EXCEL_SUFFIXES, find_column, find_columns, read_table
from fairexp.tables.sources import reading_options
from fairexp.terminal import console
from fairexp.training.settings import Section


class Request(Section):
    run: Path | None
    input: Path | None
    output: Path | None
    lam: float | None
    keep: str | list[str]
    thresholds: Path | None
    score: str | None
    sheet: str | None
    decimal: str | None
    output_dir: Path


def run(arguments: list[str]) -> None:
    request = validated(Request, compose_config("predict", arguments))
    scorers = sum(each is not None for each in (request.run, request.score))
    if request.input is None or scorers > 1 or not (scorers or request.thresholds):
        raise FairexpError(
            "Give input=FILE, and run=FOLDER for its model or thresholds=FILE for a choice saved from an audit."
        )
    source = request.input.expanduser()
    output = (request.output or request.output_dir / "predictions" / f"{source.stem}.csv").expanduser()
    if output.resolve() == source.resolve():
        raise FairexpError(f"output={output} would replace the input. Choose another file.")
    if output.suffix.lower() in (".parquet", *EXCEL_SUFFIXES):
        raise FairexpError(f"The output is written as CSV, so name it {output.with_suffix('.csv')}.")
    kept = [request.keep] if isinstance(request.keep, str) else request.keep
    run_id = lam = decisions = None
    meaning = "positive"
    if request.run is not None:
        folder = RunFolder.open(request.run.expanduser())
        position = folder.position_of(request.lam)
        from fairexp.training.prediction import predict  # torch takes seconds to import

        options = {"sheet": request.sheet, "decimal": request.decimal}
        if folder.info.data.kind == "table":
            trained_on = folder.info.config["data"]
            options = reading_options(options | {"missing": trained_on.get("missing")})
            options["usual_decimal"] = trained_on.get("decimal")
        rows, logits = predict(folder, position, source, **options)
        scores, decisions = expit(logits), logits > 0
        run_id, lam, meaning = folder.info.id, folder.info.lams[position], repr(folder.info.data.positive)
    else:
        rows = read_table(source, sheet=request.sheet, decimal=request.decimal, keep_empty_rows=True)
        saved = Path(request.thresholds or "").expanduser()
        scores = _column_of_scores(rows, request.score) if request.score else saved_model_scores(saved, rows)
    if request.thresholds is not None:
        decisions = apply_saved_thresholds(request.thresholds.expanduser(), scores, rows, run_id, lam)
    if decisions is None:
        raise FairexpError("score= needs thresholds=FILE, saved from an audit.")
    # A folder has no order that its owner knows, so its files are always named.
    copied = rows if source.is_dir() and not kept else _as_written(source, request, rows, kept)
    copied = copied.rename(columns={"score": "input score", "decision": "input decision"})
    write_csv(output, copied.assign(score=scores, decision=decisions.astype(int)))
    console.print(
        f"Scored {len(rows):,} rows into {output}. Decision 1 means {meaning}: {decisions.sum():,} rows."
    )


def _column_of_scores(rows: pd.DataFrame, name: str) -> NDArray[np.float64]:
    column = rows[find_column(rows, name)]
    if not is_numeric_dtype(column) or column.isna().any():
        raise FairexpError(f"Column {column.name!r} must hold a number in every row.")
    return column.to_numpy()


def _as_written(source: Path, request: Request, rows: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Read as a number, the id 007 would come out as 7.0."""
    columns = find_columns(rows, names)
    if not columns or source.is_dir():
        return rows[columns]
    table = read_table(source, sheet=request.sheet, as_written=list(rows), keep_empty_rows=True)
    return table.loc[rows.index, columns]
