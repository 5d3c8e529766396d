"""Decisions softened to sigmoid((logit - cutoff) / T), so that rates have a gradient.

Shrinking every logit would close a soft gap and leave the true one as it was. So T follows the logits, to keep
the same share of rows in doubt. With a share to select, the cutoff follows them too.
"""

import numpy as np

from fairexp.arrays import Floats
from fairexp.metrics.decisions import DecisionRule
from fairexp.metrics.sample import Sample

MAX_NEWTON_STEPS = 8
CLOSE_ENOUGH = 1e-4


class SoftDecisions:
    """`chances` are those of the wanted decision, at the logits that were last followed."""

    def __init__(
        self, sample: Sample, rule: DecisionRule, logits: Floats, cutoff: float, temperature: float
    ) -> None:
        self.sample, self.sign, self.held = sample, 2 * rule.wanted - 1, 1 + (rule.select is not None)
        self.cutoff, self.temperature = cutoff, temperature
        self.aims = self._soften(logits)

    def follow(self, logits: Floats, cutoff: float | None = None) -> None:
        self.cutoff = self.cutoff if cutoff is None else cutoff
        for step in range(MAX_NEWTON_STEPS + 1):
            miss = self._soften(logits) - self.aims
            move = np.linalg.lstsq(self._jacobian, miss)[0].clip(-1, 1)
            if step == MAX_NEWTON_STEPS or np.abs(move).max() < CLOSE_ENOUGH:
                return
            self.cutoff += self.temperature * move[1:].sum()
            self.temperature *= np.exp(move[0])

    def gradient(self, c: Floats) -> Floats:
        """Of mean(weight * c * chances) by the logits, as T and the cutoff follow them: implicit differentiation."""
        own = self.sample.weighted(c) * self._chance_slopes
        taken_back = np.linalg.lstsq(self._jacobian.T, [own @ each for each in self._moves])[0]
        for share, slopes in zip(taken_back, self._held_slopes, strict=True):
            own -= share * slopes
        return own / (len(c) * self.temperature)

    def _soften(self, logits: Floats) -> Floats:
        """Returns what is held fixed: the doubt and, with a share to select, the mean chance."""
        margins = (logits - self.cutoff) / self.temperature
        centred = np.tanh(margins / 2)
        doubt = 1 - centred * centred
        self.chances, self._chance_slopes = 0.5 + self.sign / 2 * centred, self.sign / 4 * doubt
        # The Jacobian of what is held by log T and the cutoff, by the chain rule through the margins.
        self._moves = [margins, np.ones(len(margins))][: self.held]
        slopes = [-doubt * centred, self._chance_slopes][: self.held]
        self._held_slopes = [self.sample.weighted(each) / len(each) for each in slopes]
        self._jacobian = np.array([[each @ move for move in self._moves] for each in self._held_slopes])
        return np.array([self.sample.mean(each) for each in (doubt, self.chances)[: self.held]])
