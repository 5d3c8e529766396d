"""Any `transformers` encoder. Features are the mean of the last hidden states or a picture's pooled output."""

from collections.abc import Iterator
from contextlib import contextmanager
from inspect import signature
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import MODEL_MAPPING, AutoConfig, AutoModel, PreTrainedConfig
from transformers.utils import logging

from fairexp.data.images.preprocessing import Preprocessing, preprocessing_of
from fairexp.errors import FairexpError, listing, warn
from fairexp.learners.network.backbones.base import BackboneContext
from fairexp.learners.network.backbones.freezable import FreezableBackbone
from fairexp.storage import hub_source
from fairexp.terminal import error_console

STRUCTURE_FOLDER = "encoder"
PROBE_TOKENS = 8
LENGTH_BUCKET = 32
FLIPS_CHANNELS = "fairexp_flips_channels"  # a key of the stored config, for an encoder that reads BGR
MASKED_AUTOENCODER = "vit_mae"
_ONLY_FOR_PRETRAINING = ("mask_token", "mask_emb", "r_s_bias", "seg_embed")  # DINOv2's and XLNet's
# These accept a finished attention mask. Given a plain one, transformers asks the device whether any token
# is padding, which makes the host wait in every step.
_TAKE_FINISHED_MASK = ("bert", "distilbert", "electra", "roberta", "xlm-roberta")


class TransformerBackbone(FreezableBackbone):
    """`encoder` is a name on the Hugging Face Hub or a folder."""

    reads = ("text", "image")
    scale: Tensor
    shift: Tensor

    def __init__(
        self,
        context: BackboneContext,
        encoder: str = "google-bert/bert-base-cased",
        pretrained: bool = True,
        frozen: str = "none",
    ) -> None:
        super().__init__(frozen)
        if not isinstance(pretrained, bool):
            raise FairexpError("backbone.pretrained is true or false. Name the model as backbone.encoder.")
        source = hub_source(context.saved / STRUCTURE_FOLDER if context.saved else encoder)
        try:
            model = _build(source, pretrained and context.saved is None)
        except (OSError, ValueError, SafetensorError) as error:
            raise FairexpError(
                f"backbone.encoder={encoder} cannot be loaded: {error}\n"
                "Give a model's name on the Hugging Face Hub, or a folder that save_pretrained wrote."
            ) from error
        self.config = model.config
        self.side = context.width if context.kind == "image" else None
        self.network = model.get_encoder() if self.config.is_encoder_decoder else model
        if self.side:
            self.network = getattr(model, "vision_model", self.network)  # of CLIP and its like
            self._keep_normalisation(None if context.saved else preprocessing_of(encoder))
        if self.network.main_input_name != ("pixel_values" if self.side else "input_ids"):
            what = "pictures. Name a vision encoder" if self.side else "text. Name a text encoder"
            raise FairexpError(f"backbone.encoder={encoder} does not read {what}.")
        for name, weight in self.network.named_parameters():
            if (name.startswith("pooler.") and not self.side) or name.endswith(_ONLY_FOR_PRETRAINING):
                weight.requires_grad_(False)  # it would get no gradient, which stops distributed training
        try:
            self.head = nn.Linear(self._width(), 1)
        except (TypeError, ValueError, RuntimeError) as error:
            raise FairexpError(
                f"backbone.encoder={encoder} is not supported, as it fails on a plain {context.kind}: {error}"
            ) from error
        self.freeze()

    def features(self, inputs: Any) -> Tensor:
        if self.side:
            return self._of_pictures(inputs)
        if inputs["input_ids"].device.type != "cpu":
            inputs = self.padded_to_bucket(inputs)
        mask = attention = inputs["attention_mask"]
        if self.config.model_type in _TAKE_FINISHED_MASK:
            attention = mask.bool()[:, None, None, :]
        states = self.network(input_ids=inputs["input_ids"], attention_mask=attention, return_dict=True)
        weights = mask / mask.sum(dim=1, keepdim=True).clamp(min=1)
        return (states.last_hidden_state * weights.unsqueeze(-1)).sum(dim=1)

    def padded_to_bucket(self, tokens: dict[str, Tensor]) -> dict[str, Tensor]:
        """With more padding, up to a multiple of LENGTH_BUCKET: cuDNN plans attention anew for every length."""
        length = tokens["input_ids"].shape[1]
        extra = -length % LENGTH_BUCKET
        positions = getattr(self.config, "max_position_embeddings", None) or -1
        if 0 < positions < length + extra:
            return tokens
        fills = {"input_ids": getattr(self.config, "pad_token_id", None) or 0, "attention_mask": 0}
        return {name: nn.functional.pad(tokens[name], (0, extra), value=fill) for name, fill in fills.items()}

    def _of_pictures(self, pixels: Tensor) -> Tensor:
        if getattr(self.config, FLIPS_CHANNELS, False):
            pixels = pixels.flip(1)
        inputs = {"pixel_values": pixels.to(self.scale.dtype) * self.scale + self.shift}
        if (
            self.config.model_type == MASKED_AUTOENCODER
        ):  # it sorts the patches by noise, which is random unless given
            places = torch.arange((pixels.shape[2] // self.config.patch_size) ** 2, device=pixels.device)
            inputs["noise"] = places.to(self.scale.dtype).expand(pixels.shape[0], -1)
        states = self.network(**inputs, return_dict=True)
        pooled = states.get("pooler_output")
        if pooled is not None:
            return pooled.flatten(1)
        hidden = states.last_hidden_state
        return hidden.mean(dim=1) if hidden.ndim == 3 else hidden.flatten(2).mean(dim=2)

    def _keep_normalisation(self, preprocessing: Preprocessing | None) -> None:
        """Among the weights and in the config, so that a stored model needs no processor."""
        scale, shift = (preprocessing.scale, preprocessing.shift) if preprocessing else ([1.0] * 3, [0.0] * 3)
        self.register_buffer("scale", torch.tensor(scale).reshape(3, 1, 1))
        self.register_buffer("shift", torch.tensor(shift).reshape(3, 1, 1))
        if preprocessing and preprocessing.flips_channels:
            setattr(self.config, FLIPS_CHANNELS, True)

    def _width(self) -> int:
        """Measured, as it is not always the config's hidden_size: OPT projects its states down."""
        tokens = torch.ones(1, PROBE_TOKENS, dtype=torch.int64)
        probe = (
            torch.zeros(1, 3, self.side, self.side)
            if self.side
            else {"input_ids": tokens, "attention_mask": tokens}
        )
        # Some models draw a number for layer drop even as they evaluate, which would shift the head's seed.
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            return self.eval().features(probe).shape[1]

    def early_layers(self) -> list[nn.Module]:
        """The embeddings and the first layer."""
        network: Any = self.network
        layers = next(module for module in network.modules() if isinstance(module, nn.ModuleList))
        return [
            getattr(network, "embeddings", None)
            or getattr(network, "embedder", None)
            or network.get_input_embeddings(),
            layers[0],
        ]

    def save_structure(self, folder: Path) -> None:
        self.config.save_pretrained(folder / STRUCTURE_FOLDER)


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


def _build(source: str, pretrained: bool) -> Any:
    config = _load_config(source)
    options: dict[str, Any] = {"dtype": torch.float32, "trust_remote_code": False}
    model_class = MODEL_MAPPING.get(type(config), None)
    if isinstance(model_class, type) and "add_pooling_layer" in signature(model_class).parameters:
        options["add_pooling_layer"] = False
    if config.model_type in _TAKE_FINISHED_MASK:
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
