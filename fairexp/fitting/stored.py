"""Write Deciders and their results to a run folder, and read them back. A saved Predictor is a one-model run."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from fairexp.fitting.calibration import Calibration
from fairexp.fitting.decider import Decider
from fairexp.fitting.earlier_schemas import earlier_schema
from fairexp.fitting.offset import Offset
from fairexp.learners.stored import load_model
from fairexp.runs.folder import HeldOut, RunFolder
from fairexp.runs.record import RunRecord
from fairexp.storage import atomic, read_json, write_csv, write_json
from fairexp.tables.dataset import ENCODING_FILE
from fairexp.tables.encoding import TableEncoder
from fairexp.tables.schema import SCHEMA_FILE, Schema

DECIDERS_FILE = "deciders.json"
SCORE_BANDS = 100
MIN_ROWS_IN_A_BAND = 10


@dataclass(frozen=True)
class Report:
    """The results of a fit. `tables` are further CSV files, by name."""

    record: RunRecord
    group_rates: pd.DataFrame
    held_out: dict[str, HeldOut]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    def of_one(self, position: int) -> "Report":
        """Return the report on one model, with the held-out rows anonymised so that it can be shared."""
        info = self.record.info
        results = self.record.results
        rates = self.group_rates
        lam = info.lams[position]
        cutoff = info.cutoffs[position]
        n_splits = len(info.data.rows)
        single_info = info.model_copy(
            update={"lams": [lam], "cutoffs": [cutoff], "boundaries": None, "warnings": []}
        )
        return Report(
            RunRecord(single_info, results.iloc[position * n_splits :][:n_splits].reset_index(drop=True)),
            rates if len(info.lams) == 1 else rates[np.isclose(rates["lam"], lam, rtol=1e-9, atol=0)],
            {split: _as_counts(rows, position, cutoff) for split, rows in self.held_out.items()},
        )


def write_run(
    folder: RunFolder, deciders: Sequence[Decider], report: Report, save_reader: Callable[[Path], object]
) -> None:
    for name, table in {folder.group_rates.name: report.group_rates, **report.tables}.items():
        write_csv(folder.path / name, table)
    with atomic(folder.inputs) as scratch:
        save_reader(scratch)
    type(deciders[0].model).save([decider.model for decider in deciders], folder)
    if deciders[0].model.kind == "sklearn":
        from fairexp.fitting.trial_rows import write_trial  # it imports scikit-learn

        write_trial(folder, deciders)
    stored = [
        {
            "calibration": decider.calibration and asdict(decider.calibration),
            "takes_frame": decider.takes_frame,
            "at_cutoff": decider.at_cutoff,
            "offset": decider.offset and asdict(decider.offset),
        }
        for decider in deciders
    ]
    write_json(folder.path / DECIDERS_FILE, stored)
    if deciders[0].schema.columns:
        deciders[0].schema.save(folder.path / SCHEMA_FILE)
    folder.save_held_out(report.held_out)
    folder.finish(report.record)


def read_decider(folder: RunFolder, position: int) -> Decider:
    info = folder.info
    stored = read_json(folder.path / DECIDERS_FILE)[position] if info.format_version > 2 else {}
    calibration = stored.pop("calibration", None)
    offset = stored.pop("offset", None)
    decider = Decider(
        load_model(folder, position),
        read_encoder(folder),
        info.cutoffs[position],
        calibration and Calibration(**calibration),
        info.data.kind,
        folder.inputs,
        offset=offset and Offset.from_json(offset),
        schema=read_schema(folder),
        has_rows_on_both_sides=info.format_version < 4,
        **stored,
    )
    if decider.model.kind == "sklearn":
        from fairexp.fitting.trial_rows import check_trial

        check_trial(folder, position, decider)
    return decider


def read_encoder(folder: RunFolder) -> TableEncoder | None:
    is_table = folder.info.data.kind == "table"
    return TableEncoder.from_json(read_json(folder.inputs / ENCODING_FILE)) if is_table else None


def read_schema(folder: RunFolder) -> Schema:
    """Return a run's schema. It is empty for pictures and texts that did not come from a user's table."""
    file = folder.path / SCHEMA_FILE
    if file.is_file():
        return Schema.of(file)
    if folder.info.format_version > 3:
        return Schema()
    encoder = read_encoder(folder)
    if encoder is None:
        return Schema()
    info = folder.info
    return earlier_schema(encoder.columns, info.config["data"], info.data.sensitive, info.data.groups)


def read_report(folder: RunFolder) -> Report:
    rates = pd.read_csv(folder.group_rates, dtype={"group": "str"}, keep_default_na=False, na_values=[""])
    return Report(folder.record(), rates, folder.held_out())


def _as_counts(held_out: HeldOut, position: int, cutoff: float) -> HeldOut:
    """Anonymise held-out rows, so that they give little more than counts.

    Each logit becomes the mean of its quantile bin, on the same side of the cut-off, and the rows lose their ids
    and their order.
    """
    logits = held_out.logits[position].astype(float)
    count = int(np.clip(len(logits) // MIN_ROWS_IN_A_BAND, 1, SCORE_BANDS))
    edges = np.unique(np.append(np.quantile(logits, np.arange(1, count) / count), cutoff))
    bands = np.unique(np.searchsorted(edges, logits), return_inverse=True)[1]
    means = (np.bincount(bands, logits) / np.bincount(bands))[bands]
    means = np.where(
        logits > cutoff, np.maximum(means, np.nextafter(cutoff, np.inf)), np.minimum(means, cutoff)
    )
    order = np.lexsort((held_out.labels, held_out.groups.codes, bands))
    sample = held_out.sample.take(order)
    sample = replace(sample, people=None if sample.people is None else pd.factorize(sample.people)[0])
    return HeldOut.of(np.arange(len(order)), sample, means[None, order])
