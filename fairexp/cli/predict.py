"""`fairexp predict`: a score and a decision for each new row."""

import re
from pathlib import Path
from typing import Annotated, Literal

import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveInt
from scipy.special import expit

from fairexp.audit.remedies.thresholds import SavedThresholds
from fairexp.cli.config import compose_config, validated
from fairexp.configuration.sections import Section
from fairexp.errors import FairexpError
from fairexp.fitting.predictor import Predictor
from fairexp.storage import write_csv
from fairexp.tables.cells import as_text_column
from fairexp.tables.names import as_names, find_columns
from fairexp.tables.new_rows import NewRows, Reading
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
    if request.reasons and request.run is None:
        raise FairexpError("reasons= needs run=, as only a run's model can say what its columns added.")
    new, decided, meaning = _by_run(request, source) if request.run else _by_thresholds(request, source)
    cells, kept = new.raw.cells, as_names(request.keep)
    # A folder has no order that its owner knows, so its files are always named.
    names = list(cells) if source.is_dir() and not kept else find_columns(cells, kept)
    copied = {f"input {name}" if name in decided else name: as_text_column(cells[name]) for name in names}
    write_csv(output, pd.DataFrame(copied, cells.index).join(decided))
    console.print(
        f"Scored {new.is_applicant.sum():,} rows into {output}. Decision 1 means {meaning}: "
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


def _by_run(request: PredictOptions, source: Path) -> tuple[NewRows, pd.DataFrame, str]:
    assert request.run is not None
    predictor = Predictor.load(request.run, request.lam, request.device)
    new, logits = predictor.read_and_score(source, request.reading)
    info, decisions = predictor.info, None
    meaning = f"{info.data.target} is {info.data.positive!r}"
    if request.thresholds is None:
        meaning += f", for a score above {predictor.threshold:.4g}"
    else:
        saved = SavedThresholds.read(path := request.thresholds.expanduser())
        saved.check_source(path, info.id, info.lams[0], None)
        decisions = saved.decide(new, expit(logits))
    if why := predictor.why_uncalibrated:
        console.print(f"The column probability is empty: {why}.")
    if request.reasons and info.favourable is None:
        console.print(
            f"Reasons are given for the decision {info.data.negative!r}, as people are assumed to want "
            f"{info.data.positive!r}. If that is a harm, train with favourable=negative."
        )
    return new, new.spread(predictor.in_words(new.applicants, logits, request.reasons, decisions)), meaning


def _by_thresholds(request: PredictOptions, source: Path) -> tuple[NewRows, pd.DataFrame, str]:
    if request.thresholds is None:
        raise FairexpError("score= needs thresholds=FILE, saved from an audit.")
    saved = SavedThresholds.read(path := request.thresholds.expanduser())
    saved.check_source(path, None, None, request.score)
    new, scores = saved.read_and_score(source, request.reading)
    new.warn_of_notes()
    decided = pd.DataFrame({"score": scores, "decision": saved.decide(new, scores).astype(int)})
    return new, new.spread(decided), "positive"
