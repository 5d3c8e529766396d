import torch
from torch import Tensor

from fairexp.fairness.surrogates import RowTerms


def tempered(f: Tensor, row: RowTerms, temperature: float = 1.0) -> Tensor:
    return row.c * torch.sigmoid(f / temperature)
