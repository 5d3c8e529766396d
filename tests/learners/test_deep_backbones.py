import json
import re
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load, save, save_file
from torchvision import models
from torchvision.transforms.functional import normalize

from fairexp.errors import FairexpError
from fairexp.learners.network.backbones.base import BackboneContext
from fairexp.learners.network.backbones.text import TransformerBackbone
from fairexp.learners.network.backbones.vision import TorchvisionBackbone
from tests import samples

IMAGE, TEXT = BackboneContext("image", 32), BackboneContext("text")
TOKENS = {
    "input_ids": torch.tensor([[2, 7, 8, 9, 3], [2, 11, 3, 0, 0]]),
    "attention_mask": torch.tensor([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]]),
}


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return samples.write_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    network, file = models.resnet18().eval(), tmp_path_factory.mktemp("resnet") / "weights.safetensors"
    save_file(network.state_dict(), file)
    return network, str(file)


def pictures(size=32):
    return torch.randint(
        256, (4, 3, size, size), dtype=torch.uint8, generator=torch.Generator().manual_seed(0)
    )


def changed_by_a_step(backbone, inputs):
    """The names of the weights and running statistics that one step moves."""
    before = {name: value.clone() for name, value in backbone.state_dict().items()}
    backbone.train()(inputs).square().sum().backward()
    assert [
        name for name, each in backbone.named_parameters() if each.requires_grad and each.grad is None
    ] == []
    torch.optim.SGD(backbone.parameters(), lr=0.1).step()
    return {name for name, value in backbone.state_dict().items() if not torch.equal(value, before[name])}


def test_features_are_those_of_torchvision_on_normalised_pictures(resnet):
    network, file = resnet
    backbone = TorchvisionBackbone(IMAGE, "resnet18", pretrained=file).eval()
    expected = network(normalize(pictures() / 255, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    torch.testing.assert_close(network.fc(backbone.features(pictures())), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("frozen", "moving"),
    [("none", "conv1 bn1 layer1 layer2 layer3 layer4"), ("early", "layer2 layer3 layer4"), ("all", "")],
)
def test_frozen_layers_keep_their_weights_and_statistics(frozen, moving):
    changed = changed_by_a_step(TorchvisionBackbone(IMAGE, "resnet18", frozen=frozen), pictures())
    assert {name.split(".")[1] for name in changed if name.startswith("network")} == set(moving.split())
    assert "head.weight" in changed


@pytest.mark.parametrize(
    "architecture", ["squeezenet1_1", "mobilenet_v3_small", "googlenet", "regnet_x_400mf"]
)
def test_other_families_train_every_weight_that_is_not_frozen(architecture):
    backbone = TorchvisionBackbone(IMAGE, architecture, frozen="early")
    changed = changed_by_a_step(backbone, pictures())
    assert next(iter(dict(backbone.named_parameters()))) not in changed
    assert backbone(pictures()).shape == (4,)


def test_a_vision_transformer_is_built_for_the_size_of_the_pictures():
    with torch.device("meta"):
        backbone = TorchvisionBackbone(BackboneContext("image", 64), "vit_b_32", frozen="early")
        assert backbone.features(torch.zeros(2, 3, 64, 64, dtype=torch.uint8)).shape == (2, 768)
    layers = backbone.network.encoder.layers
    assert [layer.ln_1.weight.requires_grad for layer in layers[:2]] == [False, True]


def test_a_saved_image_model_is_rebuilt_without_its_source(tmp_path):
    trained = TorchvisionBackbone(IMAGE, "resnet18").eval()
    rebuilt = TorchvisionBackbone(
        BackboneContext("image", 32, tmp_path), "resnet18", "gone.safetensors"
    ).eval()
    rebuilt.load_state_dict(load(save(trained.state_dict())))
    assert torch.equal(rebuilt(pictures()), trained(pictures()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"architecture": "resnet-18"}, "Did you mean 'resnet18'"),
        ({"architecture": "resnet18", "frozen": "erly"}, "Did you mean 'early'"),
        (
            {"architecture": "resnet18", "pretrained": "gone.safetensors"},
            r"backbone\.pretrained=gone\.safetensors",
        ),
        ({"architecture": "alexnet"}, r"alexnet .*32 .*data\.image_size"),
    ],
)
def test_a_bad_image_option_is_explained(options, message):
    with pytest.raises(FairexpError, match=message):
        TorchvisionBackbone(IMAGE, **options)


def test_weights_of_another_depth_are_refused(tmp_path, resnet):
    save_file(models.resnet34().state_dict(), tmp_path / "deeper.safetensors")
    for architecture, file in (("resnet34", resnet[1]), ("resnet18", str(tmp_path / "deeper.safetensors"))):
        with pytest.raises(
            FairexpError, match=rf"backbone\.pretrained=.* {architecture}\b.*backbone\.architecture"
        ):
            TorchvisionBackbone(IMAGE, architecture, file)


@pytest.mark.parametrize("architecture", ["densenet121", "mnasnet0_5"])
def test_torchvisions_own_files_load_and_so_do_the_stored_weights(tmp_path, monkeypatch, architecture):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    published = models.get_model(architecture).state_dict()
    expected = {name: value for name, value in published.items() if not name.startswith("classifier")}
    if architecture == "densenet121":  # its file has the names of an older torchvision
        published = {
            re.sub(r"(denselayer\d+\.(norm|conv))(\d)", r"\1.\3", name): value
            for name, value in published.items()
            if not name.endswith("num_batches_tracked")
        }
    file = (
        tmp_path / "hub/checkpoints" / models.get_model_weights(architecture).DEFAULT.url.rpartition("/")[2]
    )
    file.parent.mkdir(parents=True)
    torch.save(published, file)

    backbone = TorchvisionBackbone(IMAGE, architecture, pretrained=True)
    backbone.load_state_dict(load(save(backbone.state_dict())))
    loaded = backbone.network.state_dict()
    assert loaded.keys() == expected.keys() and all(
        torch.equal(loaded[name], expected[name]) for name in loaded
    )


SMALL = {"vocab_size": 30, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}


SHAPES = {
    "opt": {"word_embed_proj_dim": 8, "ffn_dim": 16},
    "xlnet": {"d_model": 16, "n_head": 2, "d_head": 8},
}


@pytest.mark.parametrize(
    "family", ["bert", "distilbert", "electra", "roberta", "xlm-roberta", "mpnet", "t5", *SHAPES]
)
def test_a_padded_row_has_the_features_of_the_row_alone(tmp_path, family):
    config = transformers.AutoConfig.for_model(family, **SMALL, **SHAPES.get(family, {}))
    model = transformers.AutoModel.from_config(config).eval()
    model.save_pretrained(tmp_path)
    encoder = model.encoder if family == "t5" else model
    alone = encoder(input_ids=TOKENS["input_ids"][1:, :3]).last_hidden_state.mean(dim=1)
    backbone = TransformerBackbone(TEXT, str(tmp_path), frozen="early").eval()
    torch.testing.assert_close(backbone.features(TOKENS)[1:], alone)
    bucketed = backbone.padded_to_bucket(TOKENS)
    assert bucketed["input_ids"].shape == (2, 32)
    torch.testing.assert_close(backbone.features(bucketed), backbone.features(TOKENS))
    assert backbone(TOKENS).shape == (2,) and "head.weight" in changed_by_a_step(backbone, TOKENS)


@pytest.mark.parametrize(
    ("frozen", "moving"),
    [("none", ["embeddings", "layer.0", "layer.1"]), ("early", ["layer.1"]), ("all", [])],
)
def test_frozen_parts_of_an_encoder_stay(bert, frozen, moving):
    changed = " ".join(changed_by_a_step(TransformerBackbone(TEXT, str(bert), frozen=frozen), TOKENS))
    assert [part for part in ("embeddings", "layer.0", "layer.1") if part in changed] == moving


def test_a_config_cannot_choose_an_attention_that_would_be_downloaded(tmp_path, bert):
    config = json.loads((bert / "config.json").read_text()) | {"model_type": "mpnet"}
    (tmp_path / "config.json").write_text(json.dumps(config | {"attn_implementation": "flash_attention_2"}))
    assert TransformerBackbone(TEXT, str(tmp_path), pretrained=False).config._attn_implementation in (
        "sdpa",
        "eager",
    )


def test_an_encoder_starts_in_training_mode_and_at_random_if_asked(bert):
    loaded, fresh = (TransformerBackbone(TEXT, str(bert), pretrained) for pretrained in (True, False))
    assert all(module.training for module in loaded.modules())
    assert not torch.allclose(loaded.eval().features(TOKENS), fresh.eval().features(TOKENS))


def test_a_saved_text_model_is_rebuilt_without_its_source(tmp_path, bert):
    source = str(shutil.copytree(bert, tmp_path / "source"))
    trained = TransformerBackbone(TEXT, source).eval()
    trained.save_structure(tmp_path / "reader")
    shutil.rmtree(source)
    rebuilt = TransformerBackbone(BackboneContext("text", saved=tmp_path / "reader"), source).eval()
    rebuilt.load_state_dict(load(save(trained.state_dict())))
    assert torch.equal(rebuilt(TOKENS), trained(TOKENS))
    with pytest.raises(FairexpError, match=r"backbone\.encoder=\S*source\b"):
        TransformerBackbone(TEXT, source)


def test_a_step_never_reads_a_value_back_from_the_device(bert):
    tokens = {name: value.to("meta") for name, value in TOKENS.items()}
    text, image = TransformerBackbone(TEXT, str(bert)), TorchvisionBackbone(IMAGE, "squeezenet1_1")
    # A tensor on the meta device has no values, so reading one raises.
    for backbone, inputs in ((text, tokens), (image, pictures().to("meta"))):
        backbone.to("meta").features(inputs).sum().backward()
        assert next(backbone.parameters()).grad.is_meta
