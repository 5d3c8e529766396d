"""What a release made public keeps working. The values here came from that release: never remake them."""

from pkgutil import resolve_name

import pytest

from fairexp.cli.config import compose_config
from fairexp.cli.job_settings import job_settings

OWN = "data.path=a.csv data.target=y data.sensitive=s"


@pytest.mark.parametrize(
    ("overrides", "run", "baseline"),
    [
        ("+experiment=adult_dp", "06dd42866440", None),
        ("data=compas tolerance=0.02 margin=0", "9110182d0714", None),
        ("data=adult tolerance=0.05 confidence=0.95", "ca10aecc75df", None),
        (f"data=table {OWN} data.cut=40 ratio=0.8 margin=0", "97118ba688f8", None),
        (
            "data=adult backbone=trees backbone.rounds=100 backbone.leaves=31 ratio=0.8 select=0.2 margin=0",
            "1db49478e96e",
            None,
        ),
        ("data=compas backbone=mlp lam=0.2", "5b4ab3f868d6", "3f942d2fa81c"),
        ("data=compas backbone=mlp lam=0.2 label=Ours", "5b4ab3f868d6", "3f942d2fa81c"),
        ("data=compas surrogate=adversary", "e3ac3de4bf57", None),
        ("data=compas surrogate=squared_gap", "330334d6990e", None),
        ("+experiment=celeba_dp scale=laptop lam=0.1", "c304670529e3", "cb424681d7d8"),
        ("+experiment=yelp_dp solver=head", "b4f3bcd0a401", "56d4cc9b29bd"),
        (f"data=images {OWN} data.column=c lam=0", "33a30ba1ab4f", "ef1dc2f852e8"),
    ],
)
def test_runs_and_cached_networks_keep_their_names(overrides, run, baseline):
    settings = job_settings(compose_config("config", overrides.split()))
    assert settings.run_id("content") == run
    assert baseline in (None, settings.baseline_path("content").name)


@pytest.mark.parametrize(
    "path",
    [
        "audit.repair.FeldmanRepair", "data.celeba.CelebA", "data.fotw.FacesOfTheWorld", "data.yelp.Yelp",
        "data.images.Images", "data.texts.Texts", "data.base.FairDataModule", "data.tabular.TabularData",
        "data.tabular.Adult", "data.tabular.Compas", "data.tabular.German", "data.tabular.Table", "data.tabular.Toy",
        "learners.network.backbones.base.Backbone",
        "learners.network.backbones.tabular.Linear", "learners.network.backbones.tabular.MLP",
        "learners.network.backbones.text.TransformerBackbone",
        "learners.network.backbones.vision.TorchvisionBackbone",
        "fairness.loss.FairLoss",
        "fairness.surrogates.surrogate", "fairness.surrogates.RowTerms", "runs.remote.read_project",
        "storage.digest", "tables.german.read_german", "tables.labelled.assign_roles",
    ],
)  # fmt: skip
def test_import_paths_still_lead_to_their_definitions(path):
    assert resolve_name(f"fairexp.{path}").__name__ == path.rpartition(".")[2]
