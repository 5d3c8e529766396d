"""transformers' vision encoders, frozen backbones and augmentation."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from PIL import Image
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from fairexp.cli.forecast import in_words
from fairexp.data.images.base import as_batch
from fairexp.data.images.preprocessing import preprocessing_of
from fairexp.errors import FairexpError
from fairexp.learners.network.augmentation import augmented
from fairexp.learners.network.backbones.base import BackboneContext
from fairexp.learners.network.backbones.text import TransformerBackbone
from tests import samples
from tests.outputs import runs

SMALL = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 32,
    "patch_size": 8,
}


def write_encoder(folder, family="Dinov2"):
    torch.manual_seed(0)
    if family == "Dinov2":
        config = transformers.Dinov2Config(**SMALL)
        processor = transformers.BitImageProcessor(
            size={"shortest_edge": 40}, crop_size={"height": 32, "width": 32}
        )
    elif family == "ViT":
        config = transformers.ViTConfig(**SMALL, intermediate_size=16)
        processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    else:
        config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
        processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32})
    (model := transformers.AutoModel.from_config(config).eval()).save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor


@pytest.mark.parametrize("family", ["Dinov2", "ViT", "ResNet"])
def test_features_are_those_of_the_encoders_own_processor(tmp_path, family):
    model, processor = write_encoder(tmp_path, family)
    smooth = Image.fromarray(np.random.default_rng(0).integers(256, size=(5, 4, 3), dtype=np.uint8)).resize(
        (80, 120)
    )
    pixels = preprocessing_of(str(tmp_path)).framing.pixels("picture", samples.encoded(smooth, "PNG"))
    backbone = TransformerBackbone(BackboneContext("image", 32), str(tmp_path)).eval()
    states = model(**processor(smooth, return_tensors="pt"))
    expected = states.last_hidden_state.mean(dim=1) if family == "ViT" else states.pooler_output.flatten(1)
    torch.testing.assert_close(
        backbone.features(as_batch(pixels[None].copy())), expected, atol=0.02, rtol=0.02
    )


SQUARE = {"height": 64, "width": 64}
PROCESSORS = {
    "MobileViT": {"size": {"shortest_edge": 72}, "crop_size": SQUARE},
    "EfficientNet": {"size": SQUARE, "rescale_offset": True, "image_std": [0.47, 0.48, 0.49]},
    "DeiT": {"size": {"height": 80, "width": 80}, "crop_size": SQUARE},
    "Levit": {"size": {"shortest_edge": 64}, "crop_size": {"height": 64, "width": 64}},
    "PoolFormer": {"size": {"shortest_edge": 64}, "crop_size": SQUARE, "crop_pct": 0.8},
    "CLIP": {"size": {"shortest_edge": 64}, "crop_size": SQUARE},
}


@pytest.mark.parametrize("family", PROCESSORS)
def test_the_encoder_is_given_the_pixels_of_its_processor_also_once_it_is_stored(tmp_path, family):
    transformers.ViTModel(transformers.ViTConfig(**SMALL | {"image_size": 64})).save_pretrained(tmp_path)
    processor = getattr(transformers, f"{family}ImageProcessor")(**PROCESSORS[family])
    processor.save_pretrained(tmp_path)
    blotches = np.random.default_rng(1).integers(256, size=(4, 6, 3), dtype=np.uint8)
    picture = Image.fromarray(blotches).resize((300, 200))
    pixels = preprocessing_of(str(tmp_path)).framing.pixels("picture", samples.encoded(picture, "PNG"))
    trained = TransformerBackbone(BackboneContext("image", 64), str(tmp_path))
    trained.save_structure(tmp_path / "run")
    stored = TransformerBackbone(BackboneContext("image", 64, saved=tmp_path / "run"), "moved")
    stored.load_state_dict(trained.state_dict())
    given = []
    stored.network.register_forward_pre_hook(lambda _, __, inputs: given.append(inputs), with_kwargs=True)
    stored.features(as_batch(pixels[None].copy()))
    expected = processor(picture, return_tensors="pt")["pixel_values"]
    assert (given[0]["pixel_values"] - expected).abs().mean() < 0.012 * (expected.max() - expected.min())


@pytest.mark.parametrize(
    ("family", "options"),
    [("Siglip2", {}), ("MobileViT", {"size": {"shortest_edge": 48}, "crop_size": SQUARE})],
)
def test_an_encoder_whose_processor_cannot_be_matched_is_refused(tmp_path, family, options):
    getattr(transformers, f"{family}ImageProcessor")(**options).save_pretrained(tmp_path)
    with pytest.raises(FairexpError, match=r"backbone\.encoder=.* is not supported"):
        preprocessing_of(str(tmp_path))


def test_a_masked_autoencoder_sees_the_whole_picture_and_always_gives_the_same_features(tmp_path):
    model = transformers.ViTMAEModel(transformers.ViTMAEConfig(**SMALL, intermediate_size=16)).eval()
    model.save_pretrained(tmp_path)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(tmp_path)
    backbone = TransformerBackbone(BackboneContext("image", 32), str(tmp_path), frozen="all")
    pictures = torch.randint(256, (2, 3, 32, 32), dtype=torch.uint8)
    model.config.mask_ratio = 0.0
    states = model(pictures / 127.5 - 1).last_hidden_state
    assert states.shape[1] == 1 + 16
    torch.testing.assert_close(backbone.features(pictures), states.mean(dim=1))
    assert torch.equal(backbone.features(pictures), backbone.features(pictures))


def finish_times():
    return {run.path: (run.path / "results.csv").stat().st_mtime_ns for run in runs()}


@pytest.mark.parametrize("frozen", ["all", "none"])
def test_replaced_weights_give_a_new_run_and_not_the_old_result(fairexp, frozen):
    table = samples.write_text_table(Path("mine"), rows=80)
    job = ["data=texts", f"data.path={table}", "data.column=comment", "data.target=outcome"]
    job += ["data.positive=grant", "data.sensitive=gender", "backbone.encoder=bert", "logger=disabled"]
    job += [f"backbone.frozen={frozen}", "lam=0", "train.max_steps=2", "min_group_rows=1", "scale=laptop"]
    for seed, is_new in ((0, True), (0, False), (1, True)):
        before = finish_times()
        samples.write_bert(Path("bert"), seed=seed)
        fairexp(*job)
        assert (finish_times() != before) == is_new
    first, second = (run.held_out()["test"].logits for run in runs())
    assert not np.allclose(first, second, atol=1e-3)


def test_a_frozen_encoder_sees_each_picture_once_and_its_curve_is_exact(fairexp, monkeypatch):
    table, seen, features = (
        samples.write_picture_table(Path("mine"), rows=200),
        [],
        TransformerBackbone.features,
    )
    write_encoder("dino")
    monkeypatch.setattr(
        TransformerBackbone, "features", lambda *given: seen.append(len(given[1])) or features(*given)
    )
    job = [
        "data=images",
        f"data.path={table}",
        "data.column=photo",
        "data.target=outcome",
        "data.positive=grant",
    ]
    job += ["data.sensitive=gender", "backbone=transformer", "backbone.encoder=dino", "backbone.frozen=all"]
    fairexp(*job, "-m", "surrogate=logsig_diff,logsig_sum", "seed=0,1", "logger=disabled")
    assert sum(seen) == 200 + 4  # and one blank picture for each job, to measure the features' width
    run, (cached,) = runs()[0], Path("outputs/cache/features").rglob("features.npy")
    X, held = np.column_stack([np.load(cached), np.ones(200)]), run.held_out()
    train = np.setdiff1d(np.arange(200), np.concatenate([each.rows for each in held.values()]))
    y = pd.read_csv(table)["outcome"] == "grant"
    exact = LogisticRegression(C=1e3 / len(train), fit_intercept=False, tol=1e-10, max_iter=9999).fit(
        X[train], y[train]
    )
    np.testing.assert_allclose(
        held["test"].logits[0], exact.decision_function(X[held["test"].rows]), atol=1e-3
    )
    fairexp("predict", f"run={run.path}", "lam=0", f"input={table}", "output=scored.csv")
    np.testing.assert_allclose(
        pd.read_csv("scored.csv")["score"][held["test"].rows], expit(held["test"].logits[0]), atol=1e-4
    )


def test_flips_and_crops_move_whole_pictures_and_depend_on_the_seed_alone():
    pictures = torch.randint(
        256, (40, 3, 16, 16), dtype=torch.uint8, generator=torch.Generator().manual_seed(0)
    )
    torch.manual_seed(1)
    flipped, both = augmented(pictures, ["flip"]), augmented(pictures, ["flip", "crop"])
    same, mirrored = ((flipped == each).flatten(1).all(dim=1) for each in (pictures, pictures.flip(3)))
    assert (same ^ mirrored).all() and 10 < same.sum() < 30
    for old, new in zip(pictures, augmented(pictures, ["crop"]), strict=True):
        assert any(
            torch.equal(new[:, 2:14, 2:14], old[:, y : y + 12, x : x + 12])
            for y in range(5)
            for x in range(5)
        )
    torch.manual_seed(1)
    augmented(pictures, ["flip"])
    assert torch.equal(both, augmented(pictures, ["flip", "crop"]))


def test_a_sweep_says_how_long_it_will_take(fairexp, monkeypatch):
    monkeypatch.setattr("fairexp.cli.forecast.WORTH_SAYING", 0)
    said = fairexp(
        "+experiment=toy", "solver=sgd", "train.epochs=150", "-m", "lam=0,0.1", "logger=disabled"
    ).output
    assert said.count("this sweep will take about") == 1
    assert [in_words(each) for each in (90, 780, 9e5)] == ["90 seconds", "13 minutes", "10 days"]
