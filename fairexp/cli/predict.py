"""`fairexp predict`: a score and a decision for each new row."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import pandas as pd
import pyarrow as pa
from pydantic import Field, NonNegativeInt, PositiveInt
from rich import box
from rich.table import Table

from fairexp.cli.config import compose_config, validated
from fairexp.cli.next_steps import counted, for_shell, print_next_steps
from fairexp.configuration.sections import Section
from fairexp.errors import FairexpError
from fairexp.fitting.in_parts import decide_file, decisions_in_arrow, name_in_output
from fairexp.fitting.predictor import Predictor
from fairexp.fitting.threshold_predictor import ThresholdPredictor
from fairexp.tables.cells import as_text_column
from fairexp.tables.headers import Header
from fairexp.tables.names import as_names, find_columns
from fairexp.tables.new_rows import Reading
from fairexp.tables.parquet import PARQUET_SUFFIXES, files_of
from fairexp.tables.reading import EXCEL_SUFFIXES
from fairexp.tables.streams import TableStream
from fairexp.tables.writing import writing_table
from fairexp.terminal import console, print_table

_READING = {"sheet", "decimal", "header", "max_blank", "allow"}
_OUR_HEADER = re.compile(
    rb"(^|,)score,(probability,)?decision(,label)?(,note)?(,refused_by)?(,reason_\w+)*(,note)?\r?$"
)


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
    scorers = sum(scorer is not None for scorer in (request.run, request.score))
    if request.input is None or scorers > 1 or not (scorers or request.thresholds):
        raise FairexpError(
            "Give input=FILE, and run=FOLDER for its model or thresholds=FILE for a choice saved from an audit."
        )
    source = request.input.expanduser()
    output = (request.output or request.output_dir / "predictions" / f"{source.stem}.csv").expanduser()
    _check_output(output, source)
    predictor, notes = _predictor(request)
    totals: Counter[str] = Counter()
    with writing_table(output) as write:

        def receive(cells: pd.DataFrame, decided: pd.DataFrame, types: dict[str, pa.DataType]) -> None:
            kept = as_names(request.keep)
            # A folder has no order that its owner knows, so its rows keep all their columns.
            names = list(types or cells) if source.is_dir() and not kept else find_columns(cells, kept)
            kept_types = types if output.suffix.lower() in PARQUET_SUFFIXES else {}
            copied = {name_in_output(name, decided): _copy_of(cells, name, kept_types) for name in names}
            write(pa.table(copied | decisions_in_arrow(decided)))
            totals.update(scored=int(decided["decision"].count()), positive=int(decided["decision"].sum()))

        decide_file(predictor, source, request.reading, request.reasons, receive)
    console.print(f"Scored {counted(totals['scored'], 'row')} into {output}")
    _show_decisions(totals["scored"], totals["positive"])
    console.print("\n".join([f"Decision 1 means {predictor.meaning}.", *notes]))
    print_next_steps(_next_steps(request, source))


def _show_decisions(scored: int, positive: int) -> None:
    table = Table("decision", "rows", "share", box=box.SIMPLE_HEAD, pad_edge=False)
    for decision, rows in (("1", positive), ("0", scored - positive)):
        table.add_row(decision, f"{rows:,}", f"{rows / scored:.1%}" if scored else "")
    print_table(table)


def _next_steps(request: PredictOptions, source: Path) -> list[str]:
    steps = [] if request.keep else ["To copy an id column into the output, add keep=COLUMN."]
    if request.run is not None and request.thresholds is None:
        lam = "" if request.lam is None else f" lam={request.lam:g}"
        command = f"fairexp audit run={for_shell(request.run)}{lam} input={for_shell(source)}"
        steps.append(f"If these rows include the sensitive column, check their fairness: {command}")
    return steps


def _copy_of(cells: pd.DataFrame, name: str, types: dict[str, pa.DataType]) -> pa.Array:
    """An input column for the output: in its type from `types` if it has one, and else as text."""
    if name not in cells:  # it is empty and has no name
        return pa.nulls(len(cells), types.get(name, pa.string()))
    if name in types and not pa.types.is_dictionary(types[name]):
        return pa.array(
            cells[name].astype(object) if cells[name].dtype == "category" else cells[name], types[name]
        )
    return pa.array(as_text_column(cells[name]), pa.string())


def _check_output(output: Path, source: Path) -> None:
    """Refuse an output that would replace anything but an earlier prediction."""
    if output.resolve() == source.resolve():
        raise FairexpError(f"output={output} would replace the input. Choose another file.")
    if output.is_dir():
        raise FairexpError(f"output={output} is a folder. Name a file.")
    if source.is_dir() and output.resolve().is_relative_to(source.resolve()) and files_of(source):
        raise FairexpError(
            f"output={output} would become a part of the input. Choose a file outside its folder."
        )
    if output.suffix.lower() in EXCEL_SUFFIXES:
        raise FairexpError(f"The output is CSV or Parquet, so name it {output.with_suffix('.csv')}.")
    if output.is_file() and output.stat().st_size and not _OUR_HEADER.search(_header_line(output)):
        raise FairexpError(f"output={output} exists, and is no earlier prediction. Choose another file.")


def _header_line(path: Path) -> bytes:
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return ",".join(TableStream.open(path, Header()).file.header).encode()
    with path.open("rb") as file:
        return file.readline(2**20)


def _predictor(request: PredictOptions) -> tuple[Predictor | ThresholdPredictor, list[str]]:
    """What decides the rows, and notes on its output to print with the result."""
    if request.run is None:
        if request.thresholds is None:
            raise FairexpError("score= needs thresholds=FILE, saved from an audit.")
        return ThresholdPredictor.load(request.thresholds, score=request.score), []
    predictor = Predictor.load(request.run, request.lam, request.device)
    notes = []
    if predictor.why_uncalibrated:
        notes.append(f"The column probability is empty: {predictor.why_uncalibrated}.")
    data = predictor.info.data
    if request.reasons and predictor.info.favourable is None:
        notes.append(
            f"Reasons are given for the decision {data.negative!r}, as {data.positive!r} is assumed to be the "
            "favourable outcome. If that is a harm, train with favourable=negative."
        )
    if request.thresholds:
        return ThresholdPredictor.load(request.thresholds, predictor), notes
    return predictor, notes
