"""A job's surrogate and data set, built from its settings."""

from dataclasses import replace
from functools import partial
from inspect import isfunction
from typing import Any

from fairexp.configuration.targets import build, checked_keywords, imported
from fairexp.errors import FairexpError
from fairexp.fairness.names import BUILT_IN
from fairexp.fairness.registry import SurrogateChoice, surrogate_named, surrogate_of
from fairexp.metrics.sample import Sample
from fairexp.search.held_out import share_held_out, share_to_certify
from fairexp.tables.prepared import BENEATH, PreparedTable
from fairexp.tables.rows import DataContext
from fairexp.training.settings import Settings


def build_surrogate(settings: Settings) -> SurrogateChoice:
    """One of ours stays a name. Any other gets its hyperparameters, and is held to the contract."""
    name, target = settings.surrogate, settings.surrogate_target
    if name in BUILT_IN:
        return name
    function = imported("surrogate", target) if target else surrogate_named(name).in_torch
    if not isfunction(function):
        raise FairexpError("surrogate._target_ must name a function of the logits and the rows' terms.")
    options = checked_keywords(function, 2, "surrogate", settings.surrogate_options)
    return replace(surrogate_of(partial(function, **options)), name=name)


def build_data(settings: Settings) -> Any:
    """The DataModule or, for a table of ours and no network, the PreparedTable beneath it."""
    chooses_share = settings.confidence or (settings.needs_validation and settings.solver.name == "native")
    context = DataContext(
        settings.data_dir,
        settings.data_cache_dir,
        settings.seed,
        settings.backbone.get("encoder"),
        settings.needs_validation,
        settings.max_rows,
        partial(_validation_share, settings) if chooses_share else None,
    )
    if not settings.needs_torch and (beneath := BENEATH.get(settings.data["_target_"])):
        options = settings.data | {"_target_": f"{beneath.__module__}.{beneath.__name__}"}
        return build(PreparedTable, "data", options, context)  # type: ignore[type-abstract]
    from fairexp.data.base import FairDataModule

    data = build(FairDataModule, "data", settings.data, context)  # type: ignore[type-abstract]
    if not settings.needs_torch and not isinstance(data, PreparedTable):
        raise FairexpError(
            f"backbone={settings.backbone['name']} reads table data, but this is {data.kind} data."
        )
    return data


def _validation_share(settings: Settings, pilot: Sample, rows: int) -> float:
    to_certify = 0.0
    if settings.confidence and (constraint := settings.constraint):
        to_certify = share_to_certify(
            pilot, rows, settings.criterion, constraint, settings.rule, settings.min_group_rows
        )
    return share_held_out(to_certify, settings.selects_apart)
