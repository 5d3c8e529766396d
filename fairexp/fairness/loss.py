"""The fair loss of a batch, for fairexp's LightningModule and for a training loop of your own."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fairexp.errors import FairexpError, listing
from fairexp.fairness.multipliers import checked_lam, direction_from, penalty_table, reweighing_table
from fairexp.fairness.surrogates import REWEIGH, RowTerms, nll, surrogate_named
from fairexp.groups import MIN_GROUP_ROWS, check_rows_are_paired, encode_groups
from fairexp.metrics.counts import cell_sizes
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.sample import Sample


class CellLoss(nn.Module):
    """mean(weight * NLL + R), with each row's weight and lam * c looked up by its group code and label.

    The tables come from the whole training set, so the losses of any batches, weighted by their sizes,
    average to the whole set's. With no tables it is the plain NLL.
    """

    penalties: Tensor | None
    weights: Tensor | None

    def __init__(
        self,
        surrogate: str | None = None,
        penalties: NDArray[np.float64] | None = None,
        by_label: bool = False,
        weights: NDArray[np.float64] | None = None,
    ) -> None:
        super().__init__()
        self.surrogate = None if surrogate is None else surrogate_named(surrogate).name
        self.by_label = by_label
        for name, table in (("penalties", penalties), ("weights", weights)):
            self.register_buffer(name, None if table is None else torch.tensor(table), persistent=False)

    @classmethod
    def of(
        cls,
        surrogate: str,
        multipliers: NDArray[np.float64],
        comparison: Comparison,
        sizes: NDArray[np.int64],
    ) -> "CellLoss":
        if surrogate == REWEIGH:
            return cls(weights=reweighing_table(sizes))
        return cls(surrogate, penalty_table(multipliers, comparison, sizes), comparison.by_label)

    def forward(self, logits: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        # Half precision cannot hold a small difference between two large sums.
        logits = logits.to(torch.promote_types(logits.dtype, torch.float32))
        flip = 1 - 2 * labels.to(logits.dtype)
        losses = nll(logits, flip)
        if self.weights is not None:
            losses = losses * self.weights.to(logits)[groups, labels]
        if self.penalties is not None and self.surrogate is not None:
            terms = RowTerms(self.penalties.to(logits)[groups, labels], flip, self.by_label)
            losses = losses + surrogate_named(self.surrogate).penalty(logits, terms)
        return losses.mean()


class FairLoss(nn.Module):
    """Binary cross-entropy plus lam times a fairness surrogate, for any batch size.

    Args:
        y: The labels of the whole training set, as 0 and 1.
        sensitive_features: The groups of the same rows. None, NaN and blank text are unknown.
        criterion: `dp`, `eo_fpr`, `eo_tpr` or `equalized_odds`.
        surrogate: A surrogate's name, or `reweigh`.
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
        surrogate: str = "logsig_diff",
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
        labels, groups = _zeros_and_ones(y).numpy(), encode_groups(_on_host(sensitive_features))
        comparison = Comparison.of(criterion, Sample(labels, groups), min_group_rows)
        direction = np.zeros(comparison.judged.shape)
        if baseline_logits is not None:
            check_rows_are_paired(y=y, baseline_logits=baseline_logits)
            direction = direction_from(comparison, np.ravel(_on_host(baseline_logits)), labels, groups)
        elif favoured is not None and direction.shape == (1, 2):
            direction = np.where(np.arange(2) == groups.code_of(favoured), 1.0, -1.0)[None]
        elif lam > 0:
            raise FairexpError(
                "The penalty must know which way to push. Pass an unconstrained model's baseline_logits or, "
                f"for two groups and one rate, the favoured group. The groups are: {listing(groups.names)}."
            )
        self.group_names = groups.names
        self.cells = CellLoss.of(surrogate, lam * direction, comparison, cell_sizes(labels, groups))

    def forward(self, logits: Tensor, y: Any, sensitive_features: Any) -> Tensor:
        """The batch's loss. Its groups are given as they were for the whole set; keep them on the CPU."""
        logits = logits.squeeze(-1) if logits.ndim == 2 else logits
        if logits.ndim != 1:
            raise FairexpError(
                f"FairLoss takes one logit per row, not logits of shape {tuple(logits.shape)}."
            )
        labels = _zeros_and_ones(y)
        check_rows_are_paired(logits=logits, y=labels, sensitive_features=sensitive_features)
        groups = torch.from_numpy(encode_groups(_on_host(sensitive_features), self.group_names).codes)
        return self.cells(logits, labels.to(logits.device), groups.to(logits.device))


def _zeros_and_ones(y: Any) -> Tensor:
    values = np.ravel(_on_host(y))
    if not np.isin(values, (0, 1)).all():
        raise FairexpError(f"The labels must be 0 and 1, not {listing(dict.fromkeys(values), 12)}.")
    return torch.from_numpy(values.astype(np.int64))


def _on_host(values: Any) -> Any:
    if not isinstance(values, Tensor):
        return values
    return (values.double() if values.is_floating_point() else values).detach().cpu().numpy()
