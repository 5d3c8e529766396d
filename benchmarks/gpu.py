"""Rows a second through a whole job, beside a plain float32 loop with the authors' recipe: `make bench-gpu`.

The pictures and texts are made up, at the real size, and the weights are random: neither changes the speed.
`python -m benchmarks.gpu tiny` checks this script itself, on any machine.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import pandas as pd
import torch
import transformers
from torch.nn.functional import binary_cross_entropy_with_logits
from torchvision import models

from benchmarks.harness import print_markdown, timed_command
from tests import samples

IS_TINY = sys.argv[1:] == ["tiny"]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ROWS, STEPS = (120, 4) if IS_TINY else (20_000, 200)


def plain_loop(network: Any, logits: Callable[[], Any], batch: int, lr: float) -> float:
    """Its batch is on the host already, so it pays for no loading, check, checkpoint or scoring."""
    optimizer, labels = (
        torch.optim.Adam(network.to(DEVICE).parameters(), lr),
        torch.ones(batch, device=DEVICE),
    )
    for step in range(STEPS):
        if step <= STEPS // 4:  # the steps before this one warm up
            start = perf_counter()
        optimizer.zero_grad()
        (loss := binary_cross_entropy_with_logits(logits().squeeze(1), labels)).backward()
        optimizer.step()
        loss.item()
    return batch * (STEPS - STEPS // 4) / (perf_counter() - start)


def whole_job(folder: Path, *overrides: str) -> float:
    """Training rows a second over the recipe's three epochs, once the data's caches are filled."""
    job = [*overrides, "lam=0", "logger=disabled", "train.epochs=3", f"output_dir={folder / 'outputs'}"]
    timed_command(*job, "train.max_steps=1", "name=warm")
    return 3 * 0.6 * ROWS / timed_command(*job)[0]


def pictures(folder: Path) -> list[float]:
    architecture, side = ("resnet18", 32) if IS_TINY else ("wide_resnet50_2", 224)
    network, batch = models.get_model(architecture, num_classes=1), torch.rand(32, 3, side, side)
    samples.write_celeba(folder / "celeba", ROWS, size=(178, 218))
    job = [
        "+experiment=celeba_dp",
        f"data_dir={folder}",
        f"backbone.architecture={architecture}",
        f"data.image_size={side}",
    ]
    return [plain_loop(network, lambda: network(batch.to(DEVICE)), 32, 0.01), whole_job(folder, *job)]


def texts(folder: Path) -> list[float]:
    """Every text fills the length, so padding by batch gains nothing here."""
    length, encoder = 16 if IS_TINY else 512, samples.write_bert(folder / "bert")
    config = (
        transformers.AutoConfig.from_pretrained(encoder)
        if IS_TINY
        else transformers.BertConfig(vocab_size=28_996)
    )
    config.num_labels = 1
    config.save_pretrained(encoder)
    network, tokens = (
        transformers.BertForSequenceClassification(config),
        torch.ones(8, length, dtype=torch.int64),
    )
    table = pd.read_csv(path := samples.write_text_table(folder / "texts", ROWS))
    table.assign(comment=(table["comment"] + " ") * length).to_csv(path, index=False)
    job = [
        "data=texts",
        f"data.path={path}",
        "data.column=comment",
        "data.target=outcome",
        "data.positive=grant",
    ]
    job += ["data.sensitive=gender", "data.person=none", f"data.max_length={length}", "train.batch_size=8"]
    job += [f"backbone.encoder={encoder}", "backbone.pretrained=false"]
    return [plain_loop(network, lambda: network(tokens.to(DEVICE)).logits, 8, 2e-5), whole_job(folder, *job)]


if __name__ == "__main__":
    if DEVICE == "cpu" and not IS_TINY:
        sys.exit("torch finds no CUDA GPU.")
    with TemporaryDirectory() as name:
        speeds = {"WRN-50-2, batch 32": pictures(Path(name)), "BERT-base, batch 8": texts(Path(name))}
    card = torch.cuda.get_device_name() if DEVICE == "cuda" else "CPU"
    print_markdown(
        ["Tiny stand-ins" if IS_TINY else card, "Plain loop, rows a second", "fairexp", "Ratio"],
        (
            [name, f"{plain:,.1f}", f"{ours:,.1f}", f"{ours / plain:.2f}"]
            for name, (plain, ours) in speeds.items()
        ),
    )
