"""A job's data set and backbone, built from its settings."""

import torch

from fairexp.data.base import DataContext, FairDataModule
from fairexp.learners.network.backbones.base import Backbone, BackboneContext
from fairexp.learners.network.module import build_backbone
from fairexp.plugins import build
from fairexp.training.settings import Settings


def build_data(settings: Settings) -> FairDataModule:
    context = DataContext(
        settings.data_dir,
        settings.cache_dir,
        settings.seed,
        settings.backbone.get("encoder"),
        settings.needs_validation,
        settings.max_rows,
    )
    return build(FairDataModule, "data", settings.data, context)  # type: ignore[type-abstract]


def fresh_backbone(settings: Settings, data: FairDataModule) -> Backbone:
    """The same start for every lam of a seed."""
    data.setup()
    torch.default_generator.manual_seed(settings.seed)
    return build_backbone(settings.backbone, BackboneContext(data.kind, data.width))
