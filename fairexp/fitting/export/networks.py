"""Networks as ONNX nodes, by torch's exporter, and the pictures and tokens that they are checked on."""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fairexp.data.images.base import READER_FILE as PICTURES_FILE
from fairexp.data.texts.base import READER_FILE as TEXTS_FILE
from fairexp.data.texts.base import TOKENIZER_FOLDER
from fairexp.data.texts.tokens import TextEncoder, pad
from fairexp.errors import FairexpError
from fairexp.fitting.export.graph import OPSET, Graph
from fairexp.learners.network.model import NetworkModel
from fairexp.storage import read_json

Batch = Any  # a tensor of pixels, or tokens by name


def table_logits(graph: Graph, model: NetworkModel, features: str, width: int) -> str:
    return _logits(
        graph, model, [features], torch.zeros(3, width, dtype=torch.float64), {0: torch.export.Dim.DYNAMIC}
    )


def picture_logits(graph: Graph, model: NetworkModel, reader: Path) -> tuple[str, list[Batch]]:
    """Return the logits, and batches to check them on, which hold noise from coarse to fine."""
    framing = read_json(reader / PICTURES_FILE)["framing"]
    size = framing["size"]
    crop = framing["crop"]
    random = torch.Generator().manual_seed(0)
    sides = "both sides" if framing.get("stretches") else "its shorter side"
    framed = f"{sides} resized to {round(size / crop)} and its centre cut out" if crop else "stretched"
    pixels = graph.input("pixels", np.uint8, [3, size, size], f"An RGB picture, {framed}.")
    noise = [torch.rand(rows, 3, side, side, generator=random) for rows, side in ((3, 4), (1, 2), (2, size))]
    batches = [
        (255 * torch.nn.functional.interpolate(pictures, size, mode="bilinear")).byte() for pictures in noise
    ]
    return _logits(graph, model, [pixels], batches[0], {0: torch.export.Dim.DYNAMIC}), batches


def text_logits(graph: Graph, model: NetworkModel, reader: Path) -> tuple[str, list[Batch]]:
    """Return the logits, and batches to check them on, which hold random tokens of various lengths."""
    encoder = _text_encoder(reader)
    random = np.random.default_rng(0)
    most = encoder.max_length
    vocabulary = encoder.tokenizer.vocab_size
    batches = [
        pad([random.integers(vocabulary, size=min(length, most)) for length in lengths], encoder.pad_id)
        for lengths in ((7, 5, 2), (3,), (most, 1), (4, 4, 4, 4))
    ]
    names = [
        graph.input(name, np.int64, ["tokens"], f"At most {most}, padded on the right.")
        for name in batches[0]
    ]
    axes = {name: dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC) for name in names}
    return _logits(graph, model, names, batches[0], axes), batches


def feeds(batch: Batch) -> dict[str, Any]:
    return {
        name: tensor.numpy()
        for name, tensor in (batch if isinstance(batch, dict) else {"pixels": batch}).items()
    }


def write_tokenizer(reader: Path, folder: Path) -> None:
    """Save the tokenizer with the truncation and padding of training, so that `tokenizers` needs no settings."""
    if folder.exists() and not (folder / TEXTS_FILE).is_file():
        raise FairexpError(f"{folder} exists, and is no earlier export's tokenizer. Choose another name.")
    encoder = _text_encoder(reader)
    tokenizer = encoder.tokenizer
    if tokenizer.is_fast:
        tokenizer.backend_tokenizer.enable_truncation(encoder.max_length, direction=tokenizer.truncation_side)
        tokenizer.backend_tokenizer.enable_padding(
            pad_id=encoder.pad_id, pad_token=tokenizer.pad_token or "[PAD]"
        )
    tokenizer.model_max_length = encoder.max_length
    tokenizer.padding_side = "right"
    encoder.save(folder)  # over the files of an earlier export, and beside any others
    (folder / TEXTS_FILE).write_bytes((reader / TEXTS_FILE).read_bytes())


def _text_encoder(reader: Path) -> TextEncoder:
    return TextEncoder.load(reader / TOKENIZER_FOLDER, read_json(reader / TEXTS_FILE)["max_length"])


def _logits(graph: Graph, model: NetworkModel, operands: list[str], example: Batch, axes: Any) -> str:
    backbone = model.on("cpu").module().backbone
    log = logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            # A last argument that is a dict is taken for the keyword arguments.
            program = torch.onnx.export(
                backbone, (example, {}), dynamic_shapes=(axes,), opset_version=OPSET, verbose=False
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise FairexpError(f"torch cannot export this {type(backbone).__name__} to ONNX: {cause}") from error
    finally:
        log.setLevel(level)
    assert program is not None
    converted = program.model_proto
    for node in converted.graph.node:
        node.ClearField("metadata_props")  # stack traces, which name this machine's folders
    (logits,) = graph.include(converted, operands)
    return graph.as_column(logits)
