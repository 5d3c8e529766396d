"""What outcomes can still show, where they are known only for the people who got one decision."""

import numpy as np

from fairexp.audit.sources.audited import AuditedDecisions


def hit_rates(audited: AuditedDecisions, is_wanted: int, fewest_rows: int) -> list[str]:
    """A sentence for each attribute. `audited` scores the rows with an outcome, and `is_wanted` is their decision."""
    rows = audited.scored[(audited.decisions == audited.wanted) == bool(is_wanted)]
    sentences = []
    for attribute in (each for each in audited.attributes if not each.is_probable):
        rates = []
        for code, name in enumerate(attribute.groups.names):
            own = attribute.sample.take(rows[attribute.groups.codes[rows] == code])
            if len(own) >= fewest_rows:
                rates.append(
                    f"{np.average(own.labels, weights=own.weights):.1%} of {len(own):,} for {name!r}"
                )
        if rates:
            sentences.append(
                f"Among the people who got that decision, the hit rate by {attribute.name}, which is the share whose "
                f"{audited.target} is {audited.labels.positive!r}, is {', '.join(rates)}."
            )
    return sentences
