"""Whether the latest period has lost a group, or so many people's groups that its verdict could change."""

from dataclasses import dataclass

import numpy as np

from fairexp.arrays import Floats
from fairexp.audit.cells.cells import Cells
from fairexp.audit.cells.estimates import RISK, Estimates, lowest_excess
from fairexp.audit.cells.measures import SELECTION_RATE
from fairexp.audit.cells.rows import PERIOD
from fairexp.audit.findings.checks import Check
from fairexp.audit.findings.reference import FEWEST_PEOPLE
from fairexp.audit.sources.attributes import Attribute, answered
from fairexp.metrics.counts import share


@dataclass(frozen=True)
class Losses:
    """`gone` are groups that should be there and are not. People of no known group are `nameless`.

    `excess` is the share of the nameless that is surely more than usual.
    """

    gone: list[str]
    nameless: int = 0
    excess: float = 0.0


def losses_of(cells: Cells, attribute: Attribute, before: Cells | None) -> Losses:
    """What is usual comes from the run's held-out rows, or else from the earlier periods."""
    sizes = cells.tally(attribute, SELECTION_RATE, (PERIOD,)).n[:, 0]
    latest, usual = _by_name(attribute, sizes[-1]), _by_name(attribute, sizes[:-1].sum(axis=0))
    for earlier in before.rows.all_attributes if before else []:
        if before and earlier.name == attribute.name:
            usual = _by_name(earlier, before.tally(earlier, SELECTION_RATE).n[0, 0])
    now, then = sum(latest.values()), sum(usual.values())
    if not (now and then):
        return Losses([])
    gone = [
        name for name, n in usual.items() if name and not latest.get(name) and n * now / then >= FEWEST_PEOPLE
    ]
    shares = Estimates(np.array([latest[None] / now, usual[None] / then]), np.array([now, then]))
    has_risen = lowest_excess(shares[0], shares[1], 1.0, RISK / 2) > 0
    return Losses(gone, round(latest[None]), 1 - shares.values[1] / shares.values[0] if has_risen else 0.0)


def slack_range(cells: Cells, check: Check, excess: float) -> tuple[Floats, Floats]:
    """Each inequality's least and most slack, whichever groups the excess of nameless people are of (Manski)."""
    if cells.rows.is_of_amounts:  # an amount has no bounds
        return np.full(len(check.limits), -np.inf), np.full(len(check.limits), np.inf)
    pooled = cells.tally(check.attribute, check.measure, (PERIOD,))[-1, 0]
    is_nameless = np.append(~answered(check.attribute.groups), True)
    nameless = pooled.weights[is_nameless].sum()
    hits = np.nansum((pooled.weights * pooled.estimates.values)[is_nameless])
    selected, refused = np.minimum([hits, nameless - hits], excess * nameless)

    rates, weights = check.latest.values[:-2], check.tally.weights[-1, check.groups[:-2]]
    lowest = np.append(share(rates * weights, weights + refused), check.latest.values[-2:])
    highest = np.append(share(rates * weights + selected, weights + selected), check.latest.values[-2:])
    limits = check.limits
    least = limits.allowance - limits.scale * highest[limits.high] + lowest[limits.low]
    most = limits.allowance - limits.scale * lowest[limits.high] + highest[limits.low]
    return least, most


def _by_name(attribute: Attribute, sizes: Floats) -> dict[str | None, float]:
    """With None for the people who are of unknown group or gave no answer."""
    is_group = np.append(answered(attribute.groups), False)
    names = np.array([*attribute.groups.names, None], dtype=object)
    return dict(zip(names[is_group], sizes[is_group], strict=True)) | {None: sizes[~is_group].sum()}
