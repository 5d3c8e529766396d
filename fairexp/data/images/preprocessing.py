"""How a `transformers` vision encoder wants its pictures, from its own image processor."""

from functools import cache
from typing import Any

from fairexp.data.images.framing import Framing
from fairexp.errors import FairexpError
from fairexp.storage import hub_source

SIZE_PAST_CROPPING = 384  # ConvNeXt and ResNet stretch pictures from this size up


@cache
def processor_of(encoder: str) -> Any:
    from transformers import AutoImageProcessor  # seconds, which a torchvision backbone can spare

    try:
        return AutoImageProcessor.from_pretrained(hub_source(encoder), trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise FairexpError(
            f"backbone.encoder={encoder} has no image processor that can be loaded: {error}\n"
            "For pictures, name a vision encoder, such as facebook/dinov2-small."
        ) from error


def framing_for(encoder: str) -> Framing:
    processor = processor_of(encoder)
    size, resample = dict(processor.size), int(processor.resample)
    if (shorter := size.get("shortest_edge") or size.get("height")) is None:
        raise FairexpError(
            f"backbone.encoder={encoder} takes pictures of no fixed size, which is not supported."
        )
    if getattr(processor, "do_center_crop", False):
        kept = dict(processor.crop_size)["height"]
        if size.get("shortest_edge") or kept != shorter:
            return Framing(kept, min(kept / shorter, 1.0), resample)
    if share := getattr(processor, "crop_pct", None):
        return Framing(shorter, share if shorter < SIZE_PAST_CROPPING else None, resample)
    return Framing(shorter, 1.0 if size.get("shortest_edge") else None, resample)
