"""One step of dual ascent: the multipliers that push the groups' rates to where the inequalities hold."""

import numpy as np

from fairexp.arrays import Floats
from fairexp.metrics.inequalities import Inequalities

# All the rows may give way together, at this price. So there is an answer even if they contradict each other.
PRICE_OF_GIVING_WAY = 1e9
CLOSE_ENOUGH = 1e-6


def pushes(before: Floats, rates: Floats, gains: Floats, aim: Inequalities) -> Floats:
    """By condition and group, on rates of the wanted decision; a NaN rate takes no part.

    The rates, with the earlier pushes added, are projected onto the inequalities in the metric of the gains.
    Each push is its gain times how far that moves its rate.
    """
    judged = aim.comparison.judged
    roots, slack = np.sqrt(gains[judged]), aim.slack(aim.cells(rates + before / np.where(judged, gains, 1)))
    moves, is_held, left = np.zeros(len(roots)), np.zeros(len(aim), dtype=bool), slack
    # Of the many pairs of groups, only a few end at their limit. So the rows join as they are found to be broken.
    while len(broken := np.flatnonzero((left < -CLOSE_ENOUGH) & ~is_held)):
        is_held[broken[np.argsort(left[broken])[: 4 * len(roots)]]] = True
        moves = _shortest(aim.only(is_held).matrix() / roots, slack[is_held]) / roots
        left = slack + aim.slack(np.append(moves, [0.0, 0.0])) - aim.allowance
    after = np.zeros(rates.shape)
    after[judged] = -gains[judged] * moves
    return after


def _shortest(matrix: Floats, limits: Floats) -> Floats:
    """The shortest x with matrix @ x <= limits, by Lawson and Hanson's least-distance programming."""
    from scipy.optimize import nnls  # a tenth of a second, which most jobs can spare

    size, width = np.abs(matrix).max(), np.abs(limits).max()
    giving_way = np.full(len(limits), PRICE_OF_GIVING_WAY**-0.5)
    system = np.vstack([-matrix.T / size, giving_way, -limits / width])
    aim = np.append(np.zeros(len(system) - 1), 1.0)
    residual = system @ nnls(system, aim, maxiter=30 * len(limits))[0] - aim
    return -residual[:-2] / residual[-1] * width / size
