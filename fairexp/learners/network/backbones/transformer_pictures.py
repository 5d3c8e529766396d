"""Prepare pictures for a `transformers` vision encoder, and pool its output into features."""

from typing import Any

import torch
from torch import Tensor, nn

from fairexp.data.images.preprocessing import Preprocessing
from fairexp.learners.network.backbones.transformer_loading import MASKED_AUTOENCODER

FLIPS_CHANNELS = "fairexp_flips_channels"  # a key of the stored config, for an encoder that reads BGR


def register_normalisation(backbone: nn.Module, config: Any, preprocessing: Preprocessing | None) -> None:
    """Keep the normalisation in the backbone's buffers and config, so that a stored model needs no processor."""
    scale = preprocessing.scale if preprocessing else [1.0] * 3
    shift = preprocessing.shift if preprocessing else [0.0] * 3
    backbone.register_buffer("scale", torch.tensor(scale).reshape(3, 1, 1))
    backbone.register_buffer("shift", torch.tensor(shift).reshape(3, 1, 1))
    if preprocessing and preprocessing.flips_channels:
        setattr(config, FLIPS_CHANNELS, True)


def picture_features(encoder: nn.Module, config: Any, pixels: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Encode RGB pixels of shape (rows, 3, side, side) as features of shape (rows, width)."""
    if getattr(config, FLIPS_CHANNELS, False):
        pixels = pixels.flip(1)
    inputs = {"pixel_values": pixels.to(scale.dtype) * scale + shift}
    if config.model_type == MASKED_AUTOENCODER:
        # This model sorts the patches by noise, which is random unless it is given.
        patch_order = torch.arange((pixels.shape[2] // config.patch_size) ** 2, device=pixels.device)
        inputs["noise"] = patch_order.to(scale.dtype).expand(pixels.shape[0], -1)
    states = encoder(**inputs, return_dict=True)
    pooled = states.get("pooler_output")
    if pooled is not None:
        return pooled.flatten(1)
    hidden = states.last_hidden_state
    return hidden.mean(dim=1) if hidden.ndim == 3 else hidden.flatten(2).mean(dim=2)
