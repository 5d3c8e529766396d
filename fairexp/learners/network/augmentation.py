"""Random flips and crops. They draw on torch's generator, which each step seeds, so a resumed job draws the same."""

from collections.abc import Collection

import torch
from torch import Tensor

MOST_SHIFT = 0.125  # of a side


def augmented(pictures: Tensor, ways: Collection[str]) -> Tensor:
    """A crop moves each picture a little, and repeats its edge where that leaves room. Both are one gather."""
    rows, _, side, _ = pictures.shape
    down = across = torch.arange(side, device=pictures.device).expand(rows, side)
    if "flip" in ways:
        across = torch.where(torch.rand(rows, 1, device=pictures.device) < 0.5, across.flip(1), across)
    if "crop" in ways:
        reach = round(MOST_SHIFT * side)
        shifts = torch.randint(-reach, reach + 1, (2, rows, 1), device=pictures.device)
        down = (down + shifts[0]).clamp(0, side - 1)
        across = (across + shifts[1]).clamp(0, side - 1)
    each = torch.arange(rows, device=pictures.device)[:, None, None]
    return pictures.permute(0, 2, 3, 1)[each, down[:, :, None], across[:, None, :]].permute(0, 3, 1, 2)
