"""`fairexp predict`: a score and a decision for each new row."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_numeric_dtype
from pydantic import Field, NonNegativeInt, PositiveInt
from scipy.special import expit

from fairexp.audit.remedies.thresholds import apply_saved_thresholds, saved_model_scores
from fairexp.cli.config import compose_config, validated
from fairexp.configuration.sections import Section
from fairexp.errors import FairexpError, warn
from fairexp.learners.reasons import reasons
from fairexp.metrics.decisions import DecisionRule, decide
from fairexp.runs.folder import RunFolder
from fairexp.runs.record import RunInfo
from fairexp.storage import write_csv
from fairexp.tables.headers import Header
from fairexp.tables.reading import EXCEL_SUFFIXES, find_column, find_columns, read_table
from fairexp.tables.sources import reading_options
from fairexp.terminal import console
from fairexp.training.prediction import Scored, predict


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
    if output.resolve() == source.resolve():
        raise FairexpError(f"output={output} would replace the input. Choose another file.")
    if output.suffix.lower() in (".parquet", *EXCEL_SUFFIXES):
        raise FairexpError(f"The output is written as CSV, so name it {output.with_suffix('.csv')}.")
    kept = [request.keep] if isinstance(request.keep, str) else request.keep
    if request.reasons and request.run is None:
        raise FairexpError("reasons= needs run=, as only a run's model can say what its columns added.")
    run_id = lam = decisions = scored = None
    meaning = "positive"
    if request.run is not None:
        folder = RunFolder.open(request.run.expanduser())
        position = folder.position_of(request.lam)
        options: dict[str, Any] = {"sheet": request.sheet, "decimal": request.decimal}
        if folder.info.data.kind == "table":
            trained_on = folder.info.config["data"]
            options = reading_options(options | {"missing": trained_on.get("missing")})
            options |= {"usual_decimal": trained_on.get("decimal"), "max_blank": request.max_blank}
            options["header"] = request.header
        scored, cutoff = predict(folder, position, source, **options), folder.info.cutoffs[position]
        rows, scores, decisions = scored.rows, expit(scored.logits), decide(scored.logits, cutoff)
        run_id, lam, meaning = (
            folder.info.id,
            folder.info.lams[position],
            f"{folder.info.data.target} is {folder.info.data.positive!r}",
        )
        meaning += f", for a score above {expit(cutoff):.4g}" if request.thresholds is None else ""
    else:
        rows = _read(source, request, decimal=request.decimal, keep_words=request.score is None)
        saved = Path(request.thresholds or "").expanduser()
        scores = _column_of_scores(rows, request.score) if request.score else saved_model_scores(saved, rows)
    if request.thresholds is not None:
        decisions = apply_saved_thresholds(request.thresholds.expanduser(), scores, rows, run_id, lam)
    if decisions is None:
        raise FairexpError("score= needs thresholds=FILE, saved from an audit.")
    # A folder has no order that its owner knows, so its files are always named.
    copied = rows if source.is_dir() and not kept else _as_written(source, request, rows, kept)
    written = {"score": scores, "decision": decisions.astype(int)}
    if scored is not None:
        written |= _in_words(scored, decisions, folder.info, request.reasons)
    write_csv(output, copied.rename(columns={name: f"input {name}" for name in written}).assign(**written))
    console.print(
        f"Scored {len(rows):,} rows into {output}. Decision 1 means {meaning}: {decisions.sum():,} rows."
    )


def _in_words(
    scored: Scored, decisions: NDArray[np.bool_], info: RunInfo, most_reasons: int
) -> dict[str, Any]:
    """Each decision as the label's own value and, for the rows that are refused, what held them back."""
    columns: dict[str, Any] = {"label": np.where(decisions, info.data.positive, info.data.negative)}
    if most_reasons:
        wanted = DecisionRule(info.favourable).wanted
        refused = np.flatnonzero(decisions != wanted)
        found = pd.DataFrame(reasons(scored.contributions(refused), wanted, most_reasons), refused)
        columns |= {name: each.to_numpy() for name, each in found.reindex(range(len(decisions))).items()}
        if info.favourable is None:
            warn(
                f"Reasons are given for the decision {info.data.negative!r}, as people are assumed to want "
                f"{info.data.positive!r}. If that is a harm, train with favourable=negative."
            )
    return columns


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
    return _read(source, request, as_written=list(rows)).loc[rows.index, columns]


def _read(source: Path, request: PredictOptions, **options: Any) -> pd.DataFrame:
    header = Header(request.header, key="header")
    return read_table(source, sheet=request.sheet, header=header, keep_empty_rows=True, **options)
