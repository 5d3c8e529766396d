"""Whether a score means the same for every group."""

import numpy as np
import pandas as pd

from fairexp.audit.sources.attributes import Attribute
from fairexp.audit.sources.audited import AuditedDecisions
from fairexp.metrics.counts import share

BANDS = ("lowest", "middle", "highest")
BINS = 10


def calibration_of(audited: AuditedDecisions, attribute: Attribute) -> pd.DataFrame:
    """By group, the share whose true outcome is the wanted one: in all, and in each third of everyone's scores.

    Where there are probabilities, also their mean and the expected calibration error over ten equal bins.
    """
    sample, sign = attribute.sample.take(audited.scored), 1 if audited.wanted else -1
    merit, truth = sign * audited.scores[audited.scored], sample.labels == audited.wanted

    def total(values: np.ndarray) -> np.ndarray:
        return sample.by_cell(sample.weighted(values * 1.0))[:-1].sum(axis=1)

    everyone = total(np.ones(len(sample)))
    table = {"group": sample.groups.names, "n": sample.by_cell(None)[:-1].sum(axis=1).round().astype(int)}
    table |= {"observed": share(total(truth), everyone), "predicted": np.nan, "ece": np.nan}
    if audited.probabilities is not None:
        chance = audited.probabilities[audited.scored]
        chance = chance if audited.wanted else 1 - chance
        bins = np.minimum(chance * BINS, BINS - 1).astype(int)
        errors = np.sum([np.abs(total((chance - truth) * (bins == each))) for each in range(BINS)], axis=0)
        table |= {"predicted": share(total(chance), everyone), "ece": share(errors, everyone)}
    bands = np.searchsorted(np.quantile(merit, np.arange(1, len(BANDS)) / len(BANDS)), merit)
    for band, name in enumerate(BANDS):
        table[f"observed_{name}"] = share(total(truth & (bands == band)), total(bands == band))
        table[f"n_{name}"] = sample.by_cell(bands == band)[:-1].sum(axis=1).round().astype(int)
    return pd.DataFrame(table)
