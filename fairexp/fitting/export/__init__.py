"""A decision as one file that needs no fairexp. docs/serving.md describes the files."""

from pathlib import Path

from fairexp.errors import FairexpError
from fairexp.fitting.decider import Decider
from fairexp.fitting.export.table_inputs import inputs_of


def export(decider: Decider, path: Path, notes: bool = False) -> None:
    """ONNX or LightGBM's text, by the name's ending. A file that would decide otherwise is not written."""
    if notes and (decider.kind != "table" or path.suffix.lower() != ".onnx"):
        raise FairexpError("Only the ONNX file of a model on a table can have notes.")
    # Each format's libraries take a second or more to import.
    if path.suffix.lower() == ".onnx":
        from fairexp.fitting.export.onnx_file import is_ours, write
    elif path.suffix.lower() == ".txt":
        from fairexp.fitting.export.lightgbm_file import is_ours, write
    else:
        raise FairexpError(f"{path} must end in .onnx or, for trees as a LightGBM file, in .txt.")
    if path.exists() and not (path.is_file() and is_ours(path)):
        raise FairexpError(f"{path} exists, and is no earlier export. Choose another name.")
    # An estimator that encodes for itself is given a frame as it is.
    inputs = inputs_of(decider.columns, None if decider.takes_frame else decider.schema, notes)
    write(decider, inputs, path, **({"notes": True} if notes else {}))
