"""`fairexp export`: a model as one file that needs no fairexp."""

from pathlib import Path

from pydantic import NonNegativeInt

from fairexp.cli.config import compose_config, validated
from fairexp.configuration.sections import Section
from fairexp.errors import FairexpError, warn
from fairexp.fitting.predictor import Predictor
from fairexp.terminal import console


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
    output, data = predictor.export(request.output, request.notes, request.reasons), predictor.info.data
    if output.suffix.lower() == ".csv":
        cutoff = predictor.points["points"].iloc[-1]
        console.print(
            f"Wrote {output}. A total above {cutoff:g} points means {data.target} is {data.positive!r}."
        )
        return
    beside = f", with its tokenizer in {output.stem}-tokenizer beside it" if data.kind == "text" else ""
    console.print(
        f"Wrote {output}{beside}. On trial rows it gives the predictor's scores and decisions. "
        f"Decision 1 means {data.target} is {data.positive!r}, for a score above {predictor.threshold:.4g}."
    )
    if output.suffix.lower() == ".txt":
        console.print(
            'It holds the trees alone. Its line "fairexp:" has the exact threshold and the codes to give it.'
        )
    if reason := predictor.why_uncalibrated:
        warn(f"The file gives no probability, as {reason}.")
