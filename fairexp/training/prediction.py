"""Score new rows with a stored model of any kind, from its run folder alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairexp.arrays import Floats
from fairexp.errors import FairexpError, warn
from fairexp.learners.base import Model
from fairexp.learners.reasons import contributions_by_column
from fairexp.learners.stored import load_model, table_inputs
from fairexp.metrics.status import OK
from fairexp.runs.folder import RunFolder
from fairexp.runs.provenance import warn_if_stale
from fairexp.tables.encoding import TableEncoder
from fairexp.tables.new_rows import read_new_rows, stored_encoder
from fairexp.terminal import progress


@dataclass(frozen=True)
class Scored:
    """The rows of a file, in their own order, and their logits."""

    rows: pd.DataFrame
    logits: Floats
    model: Model
    encoder: TableEncoder | None

    def contributions(self, among: Any) -> pd.DataFrame:
        """For some of the rows, what each of the user's columns adds to the logit."""
        if self.encoder is None:
            raise FairexpError("A model of pictures or texts cannot give reasons: it has no columns to name.")
        sources = self.encoder.native_names if self.model.reads == "native" else self.encoder.feature_sources
        return contributions_by_column(
            self.model, table_inputs(self.model, self.encoder, self.rows.iloc[among]), sources
        )


def predict(folder: RunFolder, position: int, source: Path, **table_options: Any) -> Scored:
    warn_if_stale(folder.info)
    trained = folder.record().rows().iloc[position]
    if trained["status"] != OK:
        warn(f"This model is {trained['status']}: {trained['note']}.")
    encoder = None
    if folder.info.data.kind == "table":
        rows = read_new_rows(encoder := stored_encoder(folder.inputs), source, **table_options)
        model = load_model(folder, position)
        logits = model.logits(table_inputs(model, encoder, rows))
    else:
        from fairexp.data.images import read_pictures  # torch takes seconds to import
        from fairexp.data.texts import read_texts
        from fairexp.learners.network.model import counted

        read = read_pictures if folder.info.data.kind == "image" else read_texts
        rows, batches = read(folder.inputs, source, **table_options)
        model = load_model(folder, position)
        with progress("Scoring", len(rows)) as advance:
            logits = model.logits(counted(batches, advance))
    if not np.isfinite(logits).all():
        raise FairexpError(f"This model gives no finite score for {(~np.isfinite(logits)).sum():,} rows.")
    return Scored(rows, logits, model, encoder)
