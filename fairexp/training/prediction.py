"""Score new rows with a stored model, from its run folder alone."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from fairexp.data.base import Inputs
from fairexp.data.images import read_pictures
from fairexp.data.texts import read_texts
from fairexp.errors import FairexpError, warn
from fairexp.learners.network.backbones.base import BackboneContext
from fairexp.learners.network.module import FairModule, build_backbone
from fairexp.metrics.status import OK
from fairexp.runs.folder import RunFolder
from fairexp.tables.encoding import dense
from fairexp.tables.prepared import read_new_rows
from fairexp.terminal import progress


def read_rows(folder: Path, source: Path, **options: Any) -> Any:
    table, encoder = read_new_rows(folder, source, **options)
    return table, iter([torch.from_numpy(dense(encoder.transform(table, warn_of_new=False)))])


_READERS = {"table": read_rows, "image": read_pictures, "text": read_texts}


def load_model(folder: RunFolder, position: int) -> FairModule:
    info = folder.info
    context = BackboneContext(info.data.kind, info.data.width, saved=folder.inputs)
    module = FairModule(build_backbone(info.config["backbone"], context))
    module.load_weights(folder.weights(position))
    return module.eval()


def predict(
    folder: RunFolder, position: int, source: Path, **table_options: Any
) -> tuple[pd.DataFrame, NDArray[np.float64]]:
    """The rows of `source`, in their own order, and their logits."""
    trained = folder.record().rows().iloc[position]
    if trained["status"] != OK:
        warn(f"This model is {trained['status']}: {trained['note']}.")
    rows, batches = _READERS[folder.info.data.kind](folder.inputs, source, **table_options)
    logits = _logits(load_model(folder, position), batches, len(rows))
    if not np.isfinite(logits).all():
        raise FairexpError(f"This model gives no finite score for {(~np.isfinite(logits)).sum():,} rows.")
    return rows, logits


@torch.inference_mode()
def _logits(module: FairModule, batches: Iterator[Inputs], rows: int) -> NDArray[np.float64]:
    module.to("cuda" if torch.cuda.is_available() else "cpu")
    parts = []
    with progress("Scoring", rows) as advance:
        for inputs in batches:
            parts.append(module(module.transfer_batch_to_device(inputs, module.device, 0)).cpu())
            advance(len(parts[-1]))
    return torch.cat(parts).double().numpy()
