"""`fairexp predict`: a score and a decision for each new row."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype
from pydantic import Field, NonNegativeInt, PositiveInt
from scipy.special import expit

from fairexp.audit.remedies.thresholds import SavedThresholds, apply_saved_thresholds, saved_model_scores
from fairexp.cli.config import compose_config, validated
from fairexp.configuration.sections import Section
from fairexp.errors import FairexpError
from fairexp.fitting.predictor import Predictor
from fairexp.storage import write_csv
from fairexp.tables.headers import Header
from fairexp.tables.reading import EXCEL_SUFFIXES, find_column, find_columns, read_table
from fairexp.terminal import console

_READING = {"sheet", "decimal", "header", "max_blank", "allow"}
_OUR_HEADER = re.compile(rb"(^|,)score,(probability,)?decision(,label)?(,note)?(,reason_\w+)*(,note)?\r?$")


class PredictOptions(Section):
    run: Path | None
    input: Path | None
    output: Path | None
    lam: float | None
    keep: str | list[str]
    reasons: NonNegativeInt
    thresholds: Path | None
    score: str | None
    sheet: str | None
    decimal: str | None
    header: PositiveInt | None
    max_blank: Annotated[float, Field(ge=0, le=1)]
    allow: str | list[str]
    device: Literal["auto", "cpu", "gpu"]
    output_dir: Path


def run(arguments: list[str]) -> None:
    request = validated(PredictOptions, compose_config("predict", arguments))
    scorers = sum(each is not None for each in (request.run, request.score))
    if request.input is None or scorers > 1 or not (scorers or request.thresholds):
        raise FairexpError(
            "Give input=FILE, and run=FOLDER for its model or thresholds=FILE for a choice saved from an audit."
        )
    source = request.input.expanduser()
    output = (request.output or request.output_dir / "predictions" / f"{source.stem}.csv").expanduser()
    _check_output(output, source)
    if request.reasons and request.run is None:
        raise FairexpError("reasons= needs run=, as only a run's model can say what its columns added.")
    rows, decided, meaning = _by_run(request, source) if request.run else _by_thresholds(request, source)
    kept = [request.keep] if isinstance(request.keep, str) else request.keep
    # A folder has no order that its owner knows, so its files are always named.
    copied = rows if source.is_dir() and not kept else _as_written(source, request, rows, kept)
    copied = copied.rename(columns={name: f"input {name}" for name in decided}).reset_index(drop=True)
    write_csv(output, copied.join(decided))
    console.print(
        f"Scored {len(rows):,} rows into {output}. Decision 1 means {meaning}: {decided['decision'].sum():,} rows."
    )


def _check_output(output: Path, source: Path) -> None:
    """Only an earlier prediction is ever replaced."""
    if output.resolve() == source.resolve():
        raise FairexpError(f"output={output} would replace the input. Choose another file.")
    if output.suffix.lower() in (".parquet", *EXCEL_SUFFIXES):
        raise FairexpError(f"The output is written as CSV, so name it {output.with_suffix('.csv')}.")
    if output.is_file() and output.stat().st_size:
        with output.open("rb") as file:
            if not _OUR_HEADER.search(file.readline(2**20)):
                raise FairexpError(
                    f"output={output} exists, and is no earlier prediction. Choose another file."
                )


def _by_run(request: PredictOptions, source: Path) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    assert request.run is not None
    predictor = Predictor.load(request.run, request.lam, request.device)
    groups = SavedThresholds.read(request.thresholds.expanduser()).reading if request.thresholds else {}
    rows, logits, notes = predictor.read_and_score(source, **request.model_dump(include=_READING), **groups)
    info, decisions = predictor.info, None
    meaning = f"{info.data.target} is {info.data.positive!r}"
    if request.thresholds is None:
        meaning += f", for a score above {predictor.threshold:.4g}"
    else:
        decisions = apply_saved_thresholds(
            request.thresholds.expanduser(), expit(logits), rows, info.id, info.lams[0]
        )
    if why := predictor.why_uncalibrated:
        console.print(f"The column probability is empty: {why}.")
    if request.reasons and info.favourable is None:
        console.print(
            f"Reasons are given for the decision {info.data.negative!r}, as people are assumed to want "
            f"{info.data.positive!r}. If that is a harm, train with favourable=negative."
        )
    return rows, predictor.in_words(rows, logits, request.reasons, decisions).assign(note=notes), meaning


def _by_thresholds(request: PredictOptions, source: Path) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    if request.thresholds is None:
        raise FairexpError("score= needs thresholds=FILE, saved from an audit.")
    saved = request.thresholds.expanduser()
    if request.score:
        rows = _read(source, request, decimal=request.decimal, **SavedThresholds.read(saved).reading)
        scores, noted = _column_of_scores(rows, request.score), {}
    else:
        rows, scores, notes = saved_model_scores(saved, source, **request.model_dump(include=_READING))
        noted = {"note": notes}
    decisions = apply_saved_thresholds(saved, scores, rows, None, None)
    return rows, pd.DataFrame({"score": scores, "decision": decisions.astype(int), **noted}), "positive"


def _column_of_scores(rows: pd.DataFrame, name: str) -> NDArray[np.float64]:
    column = rows[find_column(rows, name)]
    if not is_numeric_dtype(column) or column.isna().any():
        raise FairexpError(f"Column {column.name!r} must hold a number in every row.")
    return column.to_numpy()


def _as_written(source: Path, request: PredictOptions, rows: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Read as a number, the id 007 would come out as 7.0."""
    columns = find_columns(rows, names)
    if not columns or source.is_dir():
        return rows[columns]
    return _read(source, request, names, as_written=list(rows)).loc[rows.index, columns]


def _read(source: Path, request: PredictOptions, expected: Any = (), **options: Any) -> pd.DataFrame:
    header = Header(request.header, expected, "header")
    return read_table(source, sheet=request.sheet, header=header, keep_empty_rows=True, **options)
