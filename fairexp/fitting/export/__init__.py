"""A decision as one file that needs no fairexp. docs/serving.md describes the files."""

from collections.abc import Callable
from pathlib import Path

from fairexp.errors import FairexpError
from fairexp.fitting.decider import Decider
from fairexp.fitting.export.table_inputs import inputs_of


def export(decider: Decider, path: Path, notes: bool = False) -> None:
    """ONNX or LightGBM's text, by the name's ending. A file that would decide otherwise is not written."""
    if notes and (decider.kind != "table" or path.suffix.lower() != ".onnx"):
        raise FairexpError("Only the ONNX file of a model on a table can have notes.")
    # An estimator that encodes for itself is given a frame as it is.
    inputs = inputs_of(decider.columns, None if decider.takes_frame else decider.schema, notes)
    # Each format's libraries take a second or more to import.
    if path.suffix.lower() == ".onnx":
        from fairexp.fitting.export import onnx_file

        _check_is_free(path, onnx_file.is_ours)
        onnx_file.write(decider, inputs, path, notes)
    elif path.suffix.lower() == ".txt":
        from fairexp.fitting.export import lightgbm_file

        _check_is_free(path, lightgbm_file.is_ours)
        lightgbm_file.write(decider, inputs, path)
    else:
        raise FairexpError(f"{path} must end in .onnx or, for trees as a LightGBM file, in .txt.")


def _check_is_free(path: Path, is_ours: Callable[[Path], bool]) -> None:
    if path.exists() and not (path.is_file() and is_ours(path)):
        raise FairexpError(f"{path} exists, and is no earlier export. Choose another name.")
