"""One step of dual ascent: the multipliers that push each group's rate into a band that the constraint allows."""

import numpy as np

from fairexp.arrays import Floats
from fairexp.metrics.constraint import Constraint


def pushes(before: Floats, rates: Floats, gains: Floats, constraint: Constraint) -> Floats:
    """By condition and group, on rates of the wanted decision; a NaN rate takes no part.

    Each push moves by its gain times how far its rate lies above or below the band, and stops at 0. The band
    may lie anywhere, and settles where the pushes down and up balance.
    """
    after = np.zeros(rates.shape)
    for own, pushed, gain in zip(after, rates + before / gains, gains, strict=True):
        judged = ~np.isnan(pushed)
        own[judged] = _balanced(pushed[judged], gain[judged], constraint)
    return after


def _balanced(pushed: Floats, gains: Floats, constraint: Constraint) -> Floats:
    scales, allowances = np.array(constraint.rules).T[..., None]

    def at(floors: Floats) -> Floats:
        ceilings = np.maximum(((floors + allowances) / scales).min(axis=0), floors)
        return gains * (np.maximum(pushed - ceilings[:, None], 0) + np.minimum(pushed - floors[:, None], 0))

    # The balance falls as the floor rises, in straight pieces that meet where a rate enters or leaves the band.
    floors = np.unique(np.append(pushed, scales * pushed - allowances))
    options = at(floors)
    scale = scales[(allowances + (1 - scales) * pushed.max()).argmin(), 0]
    balance = np.maximum(options, 0).sum(axis=1) / scale + np.minimum(options, 0).sum(axis=1)
    if not (is_pushed := options.any(axis=1)).all():
        return options[is_pushed.argmin()]
    return at(np.interp([0.0], -balance, floors))[0]
