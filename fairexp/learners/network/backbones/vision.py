"""Any torchvision classifier, with its last layer replaced by one logit."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torchvision import models

from fairexp.errors import FairexpError, listing, unknown_choice
from fairexp.learners.network.backbones.base import BackboneContext
from fairexp.learners.network.backbones.freezable import FreezableBackbone

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
# The stem and the first stage of each family. The first entry whose layers all exist is the network's.
_EARLY_LAYERS = (
    ("conv1", "bn1", "layer1"),
    ("conv1", "stage2"),
    ("conv1", "conv2", "conv3"),
    ("stem", "trunk_output.block1"),
    ("stem", "blocks.0"),
    ("conv_proj", "encoder.layers.encoder_layer_0"),
    ("Conv2d_1a_3x3", "Conv2d_2a_3x3", "Conv2d_2b_3x3", "Conv2d_3b_1x1", "Conv2d_4a_3x3"),
    ("features.conv0", "features.norm0", "features.denseblock1"),
    tuple(f"layers.{position}" for position in range(9)),
    ("features.0", "features.1"),
)


class TorchvisionBackbone(FreezableBackbone):
    """Takes uint8 pictures. `pretrained` is false, true for torchvision's weights, a Hub name or a file."""

    reads = ("image",)
    scale: Tensor
    shift: Tensor

    def __init__(
        self,
        context: BackboneContext,
        architecture: str = "wide_resnet50_2",
        pretrained: bool | str = False,
        frozen: str = "none",
    ) -> None:
        super().__init__(frozen)
        if architecture not in models.list_models(models):
            raise unknown_choice("backbone.architecture", architecture, models.list_models(models))
        size = context.width or 224
        self.network = _build(architecture, size, pretrained is True)
        width = _remove_classifier(self.network)
        if pretrained and context.saved is None:
            _load_weights(self.network, architecture, pretrained)
        mean, std = (torch.tensor(values).repeat(size) for values in (IMAGENET_MEAN, IMAGENET_STD))
        self.register_buffer("scale", 1 / (255 * std), persistent=False)
        self.register_buffer("shift", -mean / std, persistent=False)
        self.head = nn.Linear(width, 1)
        for layer in self.network.modules():
            if isinstance(layer, nn.Conv2d):
                layer.to(memory_format=torch.channels_last)
        self.register_state_dict_post_hook(_make_contiguous)
        self._check_size(architecture, size)
        self.freeze()

    def features(self, inputs: Tensor) -> Tensor:
        return self.network(self.normalise(inputs))

    def normalise(self, inputs: Tensor) -> Tensor:
        """Normalise with ImageNet's mean and standard deviation. The result is in channels-last memory format."""
        # With a line of pixels as the last axis the arithmetic vectorises. Three channels are too few.
        lines = inputs.permute(0, 2, 3, 1).flatten(2).to(self.scale.dtype, copy=True)
        return lines.mul_(self.scale).add_(self.shift).unflatten(2, (-1, 3)).permute(0, 3, 1, 2)

    def early_layers(self) -> list[nn.Module]:
        layers = dict(self.network.named_modules())
        names = next(names for names in _EARLY_LAYERS if all(name in layers for name in names))
        return [layers[name] for name in names]

    def _check_size(self, architecture: str, size: int) -> None:
        try:
            with torch.no_grad():
                self.eval().features(torch.zeros(1, 3, size, size, dtype=torch.uint8))
        except (RuntimeError, AssertionError) as error:
            raise FairexpError(
                f"{architecture} cannot take pictures of {size} by {size} pixels. Try data.image_size=224."
            ) from error


def _make_contiguous(module: nn.Module, state: dict[str, Tensor], prefix: str, metadata: Any) -> None:
    """Make the state dict contiguous, because safetensors cannot save channels-last weights."""
    state.update({name: value.contiguous() for name, value in state.items() if name.startswith(prefix)})


def _build(architecture: str, size: int, torchvision_weights: bool) -> nn.Module:
    options: dict[str, Any] = {}
    if architecture in ("googlenet", "inception_v3"):
        # An auxiliary classifier would get no gradient, which stops distributed training.
        # torchvision's own weights for these two expect their input rescaled once more.
        options = {"aux_logits": False, "init_weights": True, "transform_input": torchvision_weights}
    elif architecture.startswith("vit_") and size % int(architecture.rpartition("_")[2]) == 0:
        options = {"image_size": size}
    return models.get_model(architecture, **options)


def _remove_classifier(network: nn.Module) -> int:
    """Take out the layer that scores ImageNet's classes, and return how many features it read."""
    weighted_layers = [
        (name, layer) for name, layer in network.named_modules() if isinstance(layer, nn.Linear | nn.Conv2d)
    ]
    name, layer = weighted_layers[-1]
    network.set_submodule(name, nn.Identity())
    return int(layer.get_parameter("weight").shape[1])


def _load_weights(network: nn.Module, architecture: str, pretrained: bool | str) -> None:
    try:
        if pretrained is True:
            # torchvision's builders translate the legacy names in some of its files. The seed is left alone.
            with torch.random.fork_rng(devices=[]):
                weights = models.get_model(architecture, weights="DEFAULT").state_dict()
        else:
            weights = load_file(_weights_file(str(pretrained)))
    except (OSError, ValueError, SafetensorError) as error:
        raise FairexpError(
            f"The weights of backbone.pretrained={pretrained} for {architecture} cannot be had: {error}\n"
            "Give a .safetensors file, a Hub repository such as timm/resnet18.a1_in1k, or false."
        ) from error
    state = network.state_dict()
    required = [name for name in state if not name.endswith("num_batches_tracked")]
    mismatched = [
        name for name in required if name not in weights or weights[name].shape != state[name].shape
    ]
    # A deeper network of the same family has every layer of this one, and more inside the same stages.
    stages = {name.partition(".")[0] for name in state} - {"classifier", "head", "heads"}
    mismatched += [name for name in weights if name not in state and name.partition(".")[0] in stages]
    if mismatched:
        raise FairexpError(
            f"backbone.pretrained={pretrained} does not fit {architecture}, in {listing(mismatched, 3)}. "
            "Name the backbone.architecture, and the data.image_size, that the weights were made for."
        )
    state.update({name: weights[name] for name in required})  # in place, which keeps each layer's version
    network.load_state_dict(state)


def _weights_file(source: str) -> str | Path:
    if source.endswith(".safetensors"):
        return Path(source).expanduser()
    from huggingface_hub import hf_hub_download

    return hf_hub_download(source, "model.safetensors")
