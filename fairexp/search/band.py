"""One step of dual ascent: the multipliers that push each group's rate into a band that the constraint allows."""

import numpy as np

from fairexp.arrays import Floats
from fairexp.metrics.constraint import Band


def pushes(before: Floats, rates: Floats, gains: Floats, bands: list[Band]) -> Floats:
    """By condition and group, on rates of the wanted decision; a NaN rate takes no part.

    Each push moves by its gain times how far its rate lies above or below the band, and stops at 0. The band
    may lie anywhere, and settles where the pushes down and up balance, or at a bound.
    """
    after = np.zeros(rates.shape)
    for own, pushed, gain, band in zip(after, rates + before / gains, gains, bands, strict=True):
        judged = ~np.isnan(pushed)
        least, most = (np.broadcast_to(bound, judged.shape)[judged] for bound in (band.least, band.most))
        own[judged] = _into(band.rules, least, most, pushed[judged], gain[judged])
    return after


def _into(
    rules: tuple[tuple[float, float], ...], least: Floats, most: Floats, pushed: Floats, gains: Floats
) -> Floats:
    if not rules:
        return gains * (pushed - pushed.clip(least, most))
    scales, allowances = np.array(rules).T[..., None]

    def at(bottoms: Floats, least: Floats | float = -np.inf, most: Floats | float = np.inf) -> Floats:
        tops = np.maximum(((bottoms + allowances) / scales).min(axis=0), bottoms)
        above, below = pushed - np.minimum(tops[:, None], most), pushed - np.maximum(bottoms[:, None], least)
        return gains * (np.maximum(above, 0) + np.minimum(below, 0))

    # The balance falls as the band rises, in straight pieces that meet where a rate enters or leaves it.
    bottoms = np.unique(np.append(pushed, scales * pushed - allowances))
    options = at(bottoms)
    scale = scales[(allowances + (1 - scales) * pushed.max()).argmin(), 0]
    balance = np.maximum(options, 0).sum(axis=1) / scale + np.minimum(options, 0).sum(axis=1)
    is_pushed = options.any(axis=1)
    bottom = np.interp([0.0], -balance, bottoms) if is_pushed.all() else bottoms[[is_pushed.argmin()]]
    highest_bottom = (scales * most.max() - allowances).max()
    return at(np.maximum(np.minimum(bottom, highest_bottom), least.min()), least, most)[0]
