"""Infer the preprocessing that a `transformers` vision encoder expects, by probing its image processor.

The same processor setting means different things in different model families, so the settings are not read.
Instead the processor is run on a few synthetic pictures. An encoder is refused if fairexp's resizing,
cropping and normalisation cannot reproduce the output.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fairexp.data.images.framing import Framing
from fairexp.errors import FairexpError
from fairexp.storage import hub_source

SMALLEST_CROP = 0.7  # the share of a side that a processor keeps
PROBE_SIDE = 256
ROUNDING = 1.5  # in levels of 0 to 255, by which two libraries' resampling may differ

Pixels = NDArray[np.floating[Any]]  # of shape (size, size, 3)


@dataclass(frozen=True)
class Preprocessing:
    """The encoder's input is `pixels * scale + shift` by channel, after RGB becomes BGR if it `flips_channels`."""

    framing: Framing
    scale: list[float]
    shift: list[float]
    flips_channels: bool


def preprocessing_of(encoder: str) -> Preprocessing:
    processor = _load_processor(encoder)

    def processed(picture: Image.Image) -> Pixels:
        values = np.asarray(processor(picture, return_tensors="pt")["pixel_values"][0], dtype=np.float64)
        if values.ndim != 3 or values.shape[0] != 3 or values.shape[1] != values.shape[2]:
            raise _unsupported(encoder, "does not make every picture a square of one size")
        return values.transpose(1, 2, 0)

    black, white, red = (
        processed(Image.new("RGB", (PROBE_SIDE, PROBE_SIDE), colour)).mean(axis=(0, 1))
        for colour in ("black", "white", "red")
    )
    scale = (white - black) / 255
    flips_channels = bool(np.argmax((red - black) / scale) == 2)

    def as_rgb(picture: Image.Image) -> Pixels:
        levels = (processed(picture) - black) / scale
        return levels[..., ::-1] if flips_channels else levels

    resample = int(getattr(processor, "resample", None) or Image.Resampling.NEAREST)
    framing = _matching_framing(as_rgb, resample)
    if framing is None:
        raise _unsupported(encoder, "does more than resize, crop and normalise a picture")
    return Preprocessing(framing, scale.tolist(), black.tolist(), flips_channels)


def _load_processor(encoder: str) -> Any:
    from transformers import AutoImageProcessor  # seconds, which a torchvision backbone can spare

    try:
        return AutoImageProcessor.from_pretrained(hub_source(encoder), trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise FairexpError(
            f"backbone.encoder={encoder} has no image processor that can be loaded: {error}\n"
            "For pictures, name a vision encoder, such as facebook/dinov2-small."
        ) from error


def _matching_framing(as_rgb: Callable[[Image.Image], Pixels], resample: int) -> Framing | None:
    """Find the framing closest to the processor's on a portrait picture. Return None unless it also fits landscape."""
    blotches = np.random.default_rng(0).integers(256, size=(10, 5, 3), dtype=np.uint8)
    upright = Image.fromarray(blotches).resize((PROBE_SIDE, 2 * PROBE_SIDE), Image.Resampling.BICUBIC)
    expected = as_rgb(upright)
    size = len(expected)
    candidates = [Framing(size, None, resample)]
    for resized in range(size, round(size / SMALLEST_CROP) + 1):
        candidates.append(Framing(size, size / resized, resample))
        if resized > size:
            candidates.append(Framing(size, size / resized, resample, stretches=True))
    nearest = min(candidates, key=lambda framing: np.abs(framing.square(upright) - expected).mean())
    for picture in (upright, upright.transpose(Image.Transpose.ROTATE_90)):
        expected = as_rgb(picture)
        # Libraries round the corner of a central crop differently, which moves it by up to a pixel.
        one_pixel_off = np.abs(expected[1:, 1:] - expected[:-1, :-1]).mean()
        if (
            len(expected) != size
            or np.abs(nearest.square(picture) - expected).mean() > ROUNDING + one_pixel_off
        ):
            return None
    return nearest


def _unsupported(encoder: str, reason: str) -> FairexpError:
    return FairexpError(
        f"backbone.encoder={encoder} is not supported: its image processor {reason}. "
        "Name another vision encoder, such as facebook/dinov2-small."
    )
