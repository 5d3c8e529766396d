"""Which columns to do without: those that widen the gap most for the accuracy that they add."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairexp.audit.remedies.paired import PairRatio
from fairexp.audit.remedies.refits import LinearRefits
from fairexp.learners.linear.model import LinearModel
from fairexp.metrics.decisions import DecisionRule, decide
from fairexp.metrics.sample import Sample
from fairexp.tables.encoding import Matrix

MOST_DROPPED = 3
MOST_REFITTED = 5
SMALLEST_GAIN = 0.02
# A change in accuracy under this is noise, and must not make a tiny gain look like a bargain.
SMALLEST_LOSS = 0.005

COLUMNS = ["step", "column", "ratio", "accuracy", "dropped"]


@dataclass(frozen=True)
class Trial:
    ratio: float
    accuracy: float

    def gain_over(self, before: "Trial") -> float:
        """How much nearer to 1 the ratio has come, from either side."""
        old, new = (
            np.nan_to_num(min(each, 1 / each) if each else 0.0) for each in (before.ratio, self.ratio)
        )
        return float(new - old)

    def worth(self, before: "Trial") -> float:
        return self.gain_over(before) / (max(before.accuracy - self.accuracy, 0) + SMALLEST_LOSS)


@dataclass(frozen=True, eq=False)
class ChoosingRows:
    """Rows that no model trains on, encoded. Every model is tried on them at the rule's share selected."""

    matrix: Matrix
    sample: Sample
    pair: PairRatio
    rule: DecisionRule

    def trial(self, logits: NDArray[np.float64]) -> Trial:
        sample = self.sample
        decisions = decide(logits, self.rule.cutoff(logits, sample.weights))
        return Trial(self.pair.value(decisions == self.rule.wanted), sample.mean(decisions == sample.labels))


def columns_to_drop(
    refits: LinearRefits, training: Matrix, choosing: ChoosingRows, sources: list[str], full: LinearModel
) -> pd.DataFrame:
    """Backward elimination, with a row for each model that was trained. `sources` names each input's column.

    Another column may take over what one carried, so the most promising are trained again before one is picked.
    """
    names, kept, theta = np.array(sources), np.ones(len(sources), dtype=bool), full.theta
    current, tried = choosing.trial(full.logits(choosing.matrix)), []

    def refitted(name: str) -> NDArray[np.float64]:
        inputs = np.flatnonzero(kept & (names != name))
        places, fitted = np.append(inputs, -1), np.zeros_like(theta)
        fitted[places] = refits.fit(training[:, inputs], theta[places]).theta
        return fitted

    def trial_of(weights: NDArray[np.float64]) -> Trial:
        return choosing.trial(LinearModel(weights).logits(choosing.matrix))

    for step in range(1, min(MOST_DROPPED + 1, len(set(sources)))):
        silenced = {
            name: trial_of(theta * np.append(names != name, 1))
            for name in dict.fromkeys(names[kept].tolist())
        }
        promising = sorted(silenced, key=lambda name: -silenced[name].worth(current))[:MOST_REFITTED]
        thetas = {name: refitted(name) for name in promising}
        trials = {name: trial_of(own) for name, own in thetas.items()}
        ranked = sorted(trials, key=lambda name: -trials[name].worth(current))
        best = next((name for name in ranked if trials[name].gain_over(current) >= SMALLEST_GAIN), None)
        tried += [(step, name, trials[name].ratio, trials[name].accuracy, name == best) for name in ranked]
        if best is None:
            break
        kept, theta, current = kept & (names != best), thetas[best], trials[best]
    return pd.DataFrame(tried, columns=COLUMNS)
