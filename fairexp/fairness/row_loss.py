"""The fair loss of some rows as a function of their logits, in NumPy: for Newton's method and for boosting."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from scipy.special import expit

from fairexp.arrays import Floats
from fairexp.fairness.closed_forms import ScoredRows
from fairexp.fairness.multipliers import Penalty
from fairexp.fairness.registry import Surrogate
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.sample import Sample


@dataclass(frozen=True)
class LossAt:
    """The loss at some logits. `value`, `nll` and `penalty` are means; the derivatives have shape (rows,)."""

    value: float
    nll: float
    penalty: float
    slopes: Floats
    nll_curvatures: Callable[[], Floats]
    penalty_curvatures: Callable[[], Floats | float]


@dataclass(frozen=True)
class RowLoss:
    """mean(weight * NLL + R), with lam and the weights folded into c.

    With offsets, the old model's score stands in for the label (Tifrea et al. 2024), so only R moves a correction.
    """

    sample: Sample
    weights: Floats | None
    c: Floats
    surrogate: Surrogate | None
    by_label: bool
    centre: float
    smoothing: float = 0.0

    @classmethod
    def of(cls, penalty: Penalty, sample: Sample, comparison: Comparison) -> "RowLoss":
        return cls(
            sample,
            penalty.row_weights(sample),
            penalty.row_multipliers(sample, comparison),
            penalty.surrogate if penalty.multipliers.any() else None,
            comparison.by_label,
            penalty.centre,
        )

    def at(self, logits: Floats) -> LossAt:
        rows = ScoredRows(logits, self.c, self.sample.flip, self.by_label, self.smoothing)
        losses, error_probabilities, unweighted_curvatures = rows.nll
        weights = self.weights
        slopes = error_probabilities * rows.flip
        nll = self.sample.mean(losses)
        value = nll
        if weights is not None:
            value = float(weights @ losses) / len(losses)
            slopes = slopes * weights
        offsets = self.sample.offsets
        if offsets is not None:
            to_soft_label = self.sample.weighted(self.sample.labels - expit(offsets))
            value = value + float(to_soft_label @ logits) / len(logits)
            slopes = slopes + to_soft_label
        curvatures = unweighted_curvatures if weights is None else lambda: weights * unweighted_curvatures()
        if self.surrogate is None:
            return LossAt(value, nll, 0.0, slopes, curvatures, float)
        centred = replace(rows, f=logits - self.centre) if self.centre else rows
        penalties, penalty_slopes, penalty_curvatures = self.surrogate.derivatives(centred)
        slopes += penalty_slopes
        penalty = float(penalties.mean())
        return LossAt(value + penalty, nll, penalty, slopes, curvatures, penalty_curvatures)
