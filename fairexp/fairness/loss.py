"""The fair loss of a batch, for fairexp's LightningModule and for a training loop of your own."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fairexp.errors import FairexpError, listing
from fairexp.fairness.multipliers import Penalty, checked_lam, direction_from, reweighing_table
from fairexp.fairness.names import REWEIGH
from fairexp.fairness.registry import SurrogateChoice, surrogate_of
from fairexp.fairness.surrogates import RowTerms, nll
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.groups import MIN_GROUP_ROWS, check_rows_are_paired, encode_groups
from fairexp.metrics.sample import Sample


def batch_loss(
    logits: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    c: Tensor | None = None,
    penalty: Penalty | None = None,
    by_label: bool = False,
) -> Tensor:
    """mean(weight * NLL + R). Each row's weight and c come from the whole training set, so any batch is unbiased."""
    # Half precision cannot hold a small difference between two large sums.
    logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
    flip = 1 - 2 * labels.to(logits.dtype)
    losses = nll(logits, flip)
    if weights is not None:
        losses = losses * weights.to(logits)
    if c is not None and penalty is not None and penalty.surrogate is not None:
        losses = losses + penalty.surrogate.penalty(
            logits - penalty.centre, RowTerms(c.to(logits), flip, by_label)
        )
    return losses.mean()


class FairLoss(nn.Module):
    """Binary cross-entropy plus lam times a fairness surrogate, for any batch size.

    Args:
        y: The labels of the whole training set, as 0 and 1.
        sensitive_features: The groups of the same rows. None, NaN and blank text are unknown.
        criterion: `dp`, `eo_fpr`, `eo_tpr` or `equalized_odds`.
        surrogate: A surrogate's name, a function of your own, or `reweigh`.
        lam: The weight of the penalty. Only `reweigh` does without.
        baseline_logits: An unconstrained model's logits on the same rows. They show which group it favours.
        favoured: That group's name, in place of `baseline_logits`, for two groups and one rate.
        min_group_rows: Among more than two groups, smaller ones are left out of the penalty.
    """

    def __init__(
        self,
        y: Any,
        sensitive_features: Any,
        *,
        criterion: str = "dp",
        surrogate: SurrogateChoice = "logsig_diff",
        lam: float | None = None,
        baseline_logits: Any = None,
        favoured: object = None,
        min_group_rows: int = MIN_GROUP_ROWS,
    ) -> None:
        super().__init__()
        check_rows_are_paired(y=y, sensitive_features=sensitive_features)
        if baseline_logits is not None and favoured is not None:
            raise FairexpError("Give baseline_logits or favoured, not both.")
        lam = 0.0 if surrogate == REWEIGH else checked_lam(lam)
        labels = _zeros_and_ones(y).numpy()
        groups = encode_groups(_on_host(sensitive_features))
        sample = Sample(labels, groups)
        comparison = Comparison.of(criterion, sample, min_group_rows)
        direction = np.zeros(comparison.judged.shape)
        if baseline_logits is not None:
            check_rows_are_paired(y=y, baseline_logits=baseline_logits)
            direction = direction_from(comparison, np.ravel(_on_host(baseline_logits)), sample)
        elif favoured is not None and direction.shape == (1, 2):
            direction = np.where(np.arange(2) == groups.code_of(favoured), 1.0, -1.0)[None]
        elif lam > 0:
            raise FairexpError(
                "The penalty must know which way to push. Pass an unconstrained model's baseline_logits or, "
                f"for two groups and one rate, the favoured group. The groups are: {listing(groups.names)}."
            )
        self.group_names = groups.names
        self._by_label = comparison.by_label
        self._penalty = Penalty(lam * direction, None if surrogate == REWEIGH else surrogate_of(surrogate))
        # By group and label. They stay on the host, where a batch's groups are looked up.
        self._weights = (
            reweighing_table(sample.sizes) if surrogate == REWEIGH else np.ones(sample.sizes.shape)
        )
        self._c = sample.cell_multipliers(lam * direction, comparison.conditions)

    def forward(self, logits: Tensor, y: Any, sensitive_features: Any) -> Tensor:
        """The batch's loss. Its groups are given as they were for the whole set; keep them on the CPU."""
        logits = logits.squeeze(-1) if logits.ndim == 2 else logits
        if logits.ndim != 1:
            raise FairexpError(
                f"FairLoss takes one logit per row, not logits of shape {tuple(logits.shape)}."
            )
        labels = _zeros_and_ones(y)
        check_rows_are_paired(logits=logits, y=labels, sensitive_features=sensitive_features)
        group_codes = encode_groups(_on_host(sensitive_features), self.group_names).codes
        cells = (group_codes, labels.numpy())
        weights, c = (torch.from_numpy(table[cells]) for table in (self._weights, self._c))
        return batch_loss(logits, labels.to(logits.device), weights, c, self._penalty, self._by_label)


def _zeros_and_ones(y: Any) -> Tensor:
    values = np.ravel(_on_host(y))
    if not np.isin(values, (0, 1)).all():
        raise FairexpError(f"The labels must be 0 and 1, not {listing(dict.fromkeys(values), 12)}.")
    return torch.from_numpy(values.astype(np.int64))


def _on_host(values: Any) -> Any:
    if not isinstance(values, Tensor):
        return values
    return (values.double() if values.is_floating_point() else values).detach().cpu().numpy()
