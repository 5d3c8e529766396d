"""A fair training step beside a plain one: `python -m benchmarks.fair_step`. The two take turns."""

from collections.abc import Iterator
from statistics import median

import numpy as np
import torch

from benchmarks.harness import print_markdown, timed
from fairexp.data.base import Batch
from fairexp.fairness.multipliers import Penalty
from fairexp.fairness.registry import surrogate_named
from fairexp.learners.network.backbones.base import BackboneContext
from fairexp.learners.network.backbones.vision import TorchvisionBackbone
from fairexp.learners.network.loss import LossByRow
from fairexp.learners.network.module import FairModule
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.groups import encode_groups
from fairexp.tables.labels import Labels
from fairexp.tables.rows import Rows

ROWS, SIDE, TURNS = 64, 64, 30


def measure() -> Iterator[list[str]]:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    module = FairModule(TorchvisionBackbone(BackboneContext("image", SIDE), "resnet18")).to(device)
    optimizer = module.configure_optimizers()["optimizer"]
    pictures = torch.randint(256, (ROWS, 3, SIDE, SIDE), dtype=torch.uint8, device=device)
    labels, codes = np.random.default_rng(0).integers(2, size=(2, ROWS))
    batch = Batch(pictures, *torch.tensor(np.array([labels, codes, np.arange(ROWS)]), device=device))
    rows = Rows("y", Labels("0", "1", labels), ["s"], encode_groups(codes), {"train": np.arange(ROWS)})

    def step(loss: LossByRow) -> float:
        module.loss = loss
        optimizer.zero_grad()
        (value := module.training_step(batch)).backward()
        optimizer.step()
        return value.item()  # waits for a GPU

    losses = {"plain": LossByRow()}
    for name in ("logsig_diff", "logsig_sum"):
        losses[name] = LossByRow(rows, Comparison.of("dp", rows.sample, 1)).to(device)
        losses[name].penalise(Penalty(np.array([[0.1, -0.1]]), surrogate_named(name)))
    turns = [
        {name: timed(lambda loss=loss: step(loss))[0] for name, loss in losses.items()} for _ in range(TURNS)
    ]
    for name in losses:
        ratio = median(turn[name] / turn["plain"] for turn in turns)
        yield [name, f"{1000 * median(turn[name] for turn in turns):.0f}", f"{ratio:.3f}"]


if __name__ == "__main__":
    print_markdown(
        [f"ResNet-18, {ROWS} pictures of {SIDE} px", "Milliseconds a step", "Times a plain step"], measure()
    )
