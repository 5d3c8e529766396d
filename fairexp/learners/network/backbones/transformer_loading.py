"""Load any `transformers` model, without running or downloading code that its config names."""

from collections.abc import Iterator
from contextlib import contextmanager
from inspect import signature
from typing import Any

import torch
from transformers import MODEL_MAPPING, AutoConfig, AutoModel, PreTrainedConfig
from transformers.utils import logging

from fairexp.errors import listing, warn
from fairexp.terminal import error_console

MASKED_AUTOENCODER = "vit_mae"
# These accept a ready-made 4D attention mask. Given a 2D one, transformers asks the device whether any token
# is padding, which makes the host wait in every step.
TAKE_4D_MASK = ("bert", "distilbert", "electra", "roberta", "xlm-roberta")


def _refuse_hub_kernels(entries: dict[str, Any]) -> None:
    """transformers takes an implementation such as "someone/kernel" for code on the Hub, and would fetch it.

    Its quantisers fetch such kernels too.
    """
    for key, value in entries.items():
        if ("implementation" in key and "/" in str(value)) or (key == "quantization_config" and value):
            raise ValueError(f"Its config names code to download, as {key}.")
        if isinstance(value, dict):
            _refuse_hub_kernels(value)


def _load_config(source: str) -> Any:
    # This follows `configuration_files` to the file that transformers will really use.
    _refuse_hub_kernels(PreTrainedConfig.get_config_dict(source)[0])
    config = AutoConfig.from_pretrained(source, trust_remote_code=False)
    # Even flash_attention_2 is fetched from the Hub where it is not installed, so no config chooses.
    config._attn_implementation = None
    config._experts_implementation = None
    if config.model_type == MASKED_AUTOENCODER:
        config.mask_ratio = 0.0  # for pretraining, it hides three quarters of every picture at random
    return config


def load_transformer(source: str, pretrained: bool) -> Any:
    """Build the base model of a Hub name or folder, with random weights unless `pretrained`."""
    config = _load_config(source)
    options: dict[str, Any] = {"dtype": torch.float32, "trust_remote_code": False}
    model_class = MODEL_MAPPING.get(type(config), None)
    if isinstance(model_class, type) and "add_pooling_layer" in signature(model_class).parameters:
        options["add_pooling_layer"] = False
    if config.model_type in TAKE_4D_MASK:
        options["attn_implementation"] = "sdpa"  # The kind of attention that reads a boolean mask.
    if not pretrained:
        return AutoModel.from_config(config, **options)
    with _quiet():
        model, report = AutoModel.from_pretrained(
            source, config=config, use_kernels=False, output_loading_info=True, **options
        )
    absent = sorted(name for name in report["missing_keys"] if not name.startswith("pooler."))
    if absent:
        warn(f"{source} has no weights for {listing(absent, 3)}, so those start at random.")
    return model


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the table of the pretraining heads that are left out, which looks like a fault and is not."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    if not error_console.is_terminal:
        logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
