"""`fairexp export`: a model as one file that needs no fairexp."""

from pathlib import Path

from pydantic import NonNegativeInt
from rich import box
from rich.table import Table

from fairexp.cli.config import compose_config, validated
from fairexp.cli.next_steps import print_next_steps
from fairexp.configuration.sections import Section
from fairexp.errors import FairexpError, warn
from fairexp.fitting.predictor import Predictor
from fairexp.terminal import console, print_table


class ExportOptions(Section):
    run: Path | None
    output: Path | None
    lam: float | None
    notes: bool
    reasons: NonNegativeInt


def run(arguments: list[str]) -> None:
    request = validated(ExportOptions, compose_config("export", arguments))
    if request.run is None or request.output is None:
        raise FairexpError(
            "Give run=FOLDER and output=model.onnx. Trees also take model.txt, and a scorecard card.csv."
        )
    predictor = Predictor.load(request.run, request.lam, device="cpu")
    output = predictor.export(request.output, request.notes, request.reasons)
    data = predictor.info.data
    suffix = output.suffix.lower()
    files = Table("file", "holds", box=box.SIMPLE_HEAD, pad_edge=False)
    if suffix == ".csv":
        cutoff = predictor.points["points"].iloc[-1]
        console.print(
            f"Wrote {output}. A total above {cutoff:g} points means {data.target} is {data.positive!r}."
        )
        files.add_row(output.name, "the scorecard's points")
        print_table(files)
        print_next_steps(["To decide a row, add up its points and compare the total with that cut-off."])
        return
    if suffix == ".txt":
        files.add_row(output.name, "the trees alone, in LightGBM's format")
        step = 'Load the file with LightGBM. Its line "fairexp:" has the exact threshold and the codes to give it.'
    else:
        files.add_row(output.name, "the model and its threshold, in ONNX format")
        step = "Load the file with an ONNX runtime, such as onnxruntime. Serving it does not need fairexp."
    if data.kind == "text":
        files.add_row(f"{output.stem}-tokenizer", "the tokenizer")
    console.print(f"Wrote {output}. On trial rows it gives the predictor's scores and decisions.")
    print_table(files)
    console.print(f"Decision 1 means {predictor.meaning}.")
    if predictor.why_uncalibrated:
        warn(f"The file gives no probability, as {predictor.why_uncalibrated}.")
    print_next_steps([step])
