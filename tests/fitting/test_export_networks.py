import json

import numpy as np
import onnxruntime
import pytest
import torch
from scipy.special import expit
from tokenizers import Tokenizer

from fairexp.data.texts.tokens import TextEncoder, pad
from fairexp.fitting.decider import Decider
from fairexp.fitting.export import export
from fairexp.learners.network.backbones.base import BackboneContext
from fairexp.learners.network.backbones.tabular import MLP
from fairexp.learners.network.backbones.text import TransformerBackbone
from fairexp.learners.network.backbones.vision import TorchvisionBackbone
from fairexp.learners.network.model import NetworkModel
from fairexp.learners.network.module import FairModule
from tests.populations import loans
from tests.samples import people, review, write_bert
from tests.tables.cases import encoder_of


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def model_of(backbone):
    weights = FairModule(backbone).weights()
    return NetworkModel(backbone, lambda: weights)


def assert_scores(path, feeds, logits):
    (score,) = onnxruntime.InferenceSession(path).run(["score"], feeds)
    assert np.ptp(score) > 1e-3
    np.testing.assert_allclose(score, expit(logits), atol=1e-5)


def test_a_network_on_a_table_with_a_last_layer_in_float64(tmp_path):
    table = loans(300)[["income", "region", "years"]]
    encoder = encoder_of(table)
    backbone = MLP(BackboneContext("table", len(encoder.feature_names)), [8])
    backbone.head.double()
    export(decider := Decider(model_of(backbone), encoder), tmp_path / "model.onnx")
    feeds = {name: table[[name]].to_numpy() for name in table}
    assert_scores(tmp_path / "model.onnx", feeds, decider.logits(table))


def test_pictures_go_in_as_pixels(tmp_path):
    (tmp_path / "pictures.json").write_text(json.dumps({"framing": {"size": 32, "crop": 1}}))
    model = model_of(TorchvisionBackbone(BackboneContext("image", 32), "squeezenet1_1"))
    export(Decider(model, None, kind="image", inputs=tmp_path), tmp_path / "model.onnx")
    pixels = (torch.rand(5, 3, 32, 32) * torch.linspace(30, 255, 5)[:, None, None, None]).byte()
    assert_scores(tmp_path / "model.onnx", {"pixels": pixels.numpy()}, model.logits([pixels]))
    assert b"backbones/vision.py" not in (tmp_path / "model.onnx").read_bytes()


def test_text_goes_in_as_the_tokens_of_the_tokenizer_beside_it(tmp_path):
    write_bert(tmp_path / "bert")
    encoder = TextEncoder.of_model(str(tmp_path / "bert"), 12)
    encoder.save(tmp_path / "tokenizer")
    (tmp_path / "texts.json").write_text(json.dumps({"max_length": 12}))
    model = model_of(TransformerBackbone(BackboneContext("text"), str(tmp_path / "bert")))
    export(Decider(model, None, kind="text", inputs=tmp_path), tmp_path / "model.onnx")
    texts = ["", *(review(person) * times for times, person in enumerate(people(4).itertuples(), 1))]
    tokens = Tokenizer.from_file(str(tmp_path / "model-tokenizer/tokenizer.json")).encode_batch(texts)
    feeds = {
        "input_ids": np.array([each.ids for each in tokens]),
        "attention_mask": np.array([each.attention_mask for each in tokens]),
    }
    assert feeds["input_ids"].shape == (5, 12) and not feeds["attention_mask"].all()
    assert_scores(tmp_path / "model.onnx", feeds, model.logits([pad(encoder.encode(texts), encoder.pad_id)]))
