"""`fairexp predict`: a score and a decision for each new row."""

import re
from pathlib import Path
from typing import Annotated, Literal

import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveInt

from fairexp.cli.config import compose_config, validated
from fairexp.configuration.sections import Section
from fairexp.errors import FairexpError
from fairexp.fitting.predictor import Predictor
from fairexp.fitting.threshold_predictor import ThresholdPredictor
from fairexp.storage import write_csv
from fairexp.tables.cells import as_text_column
from fairexp.tables.names import as_names, find_columns
from fairexp.tables.new_rows import Reading
from fairexp.tables.reading import EXCEL_SUFFIXES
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

    @property
    def reading(self) -> Reading:
        return Reading(**self.model_dump(include=_READING))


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
    predictor = _predictor(request)
    new, decided = predictor.read_and_decide(source, request.reading, request.reasons)
    cells, kept = new.raw.cells, as_names(request.keep)
    # A folder has no order that its owner knows, so its files are always named.
    names = list(cells) if source.is_dir() and not kept else find_columns(cells, kept)
    copied = {f"input {name}" if name in decided else name: as_text_column(cells[name]) for name in names}
    write_csv(output, pd.DataFrame(copied, cells.index).join(decided))
    console.print(
        f"Scored {new.is_applicant.sum():,} rows into {output}. Decision 1 means {predictor.meaning}: "
        f"{decided['decision'].sum():,} rows."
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


def _predictor(request: PredictOptions) -> Predictor | ThresholdPredictor:
    if request.run is None:
        if request.thresholds is None:
            raise FairexpError("score= needs thresholds=FILE, saved from an audit.")
        return ThresholdPredictor.load(request.thresholds, score=request.score)
    predictor = Predictor.load(request.run, request.lam, request.device)
    if why := predictor.why_uncalibrated:
        console.print(f"The column probability is empty: {why}.")
    data = predictor.info.data
    if request.reasons and predictor.info.favourable is None:
        console.print(
            f"Reasons are given for the decision {data.negative!r}, as people are assumed to want "
            f"{data.positive!r}. If that is a harm, train with favourable=negative."
        )
    return ThresholdPredictor.load(request.thresholds, predictor) if request.thresholds else predictor
