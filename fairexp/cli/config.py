"""Compose a config with Hydra, and say briefly what is wrong with one."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, ValidationError
from yaml import YAMLError

from fairexp.cli.arguments import key_of, parse, split_arguments
from fairexp.cli.locations import CONF, EXPERIMENTS, options_in
from fairexp.cli.outside_configs import choices, outside_configs, package_of
from fairexp.errors import FairexpError, unknown_choice

Model = TypeVar("Model", bound=BaseModel)


def register_experiments() -> None:
    """Hydra would look for a folder named `experiment`, and silently run the defaults on not finding it.

    Other packages' files go the same way, which also takes them along to SLURM's nodes.
    """
    for name in options_in(EXPERIMENTS):
        _register(EXPERIMENTS / f"{name}.yaml", "experiment", "_global_")
    for (group, _), file in outside_configs().items():
        _register(file, group, package_of(file), file.stat().st_mtime_ns)


@cache
def _register(file: Path, group: str, package: str | None, _edited: int = 0) -> None:
    try:
        ConfigStore.instance().store(file.stem, OmegaConf.load(file), group=group, package=package)
    except YAMLError as error:
        raise FairexpError(f"{file} is not valid YAML: {error}") from error


def compose_config(name: str, overrides: list[str]) -> dict[str, Any]:
    """conf/<name>.yaml under the user's overrides, as plain values."""
    overrides, flags = split_arguments(overrides)
    if flags:
        raise FairexpError(f"This command takes KEY=VALUE, not {flags[0]}. Try --help.")
    return resolved(checked_composition(name, overrides))


def checked_composition(name: str, overrides: list[str]) -> DictConfig:
    register_experiments()
    for override in parse(overrides):
        if override.is_sweep_override():
            raise FairexpError(f"{override.input_line} gives several values. To train with each, add -m.")
    check_choices(overrides)
    with initialize_config_dir(str(CONF), version_base="1.3"):
        try:
            return compose(name, overrides)
        except (HydraException, OmegaConfBaseException) as error:
            failed = re.search(r"Could not override '([^']+)'", str(error))
            if not failed or failed[1] not in map(key_of, overrides):
                raise FairexpError(str(error).strip().splitlines()[0]) from error
            groups = [
                argument
                for argument in overrides
                if key_of(argument) != failed[1] and _options_of(key_of(argument))
            ]
            raise _unknown_key(failed[1], compose(name, groups)) from error


def check_choices(overrides: list[str]) -> None:
    for override in parse(overrides):
        group = override.key_or_group
        options = _options_of(group)
        if options and not override.is_delete():
            for value in (
                override.sweep_string_iterator() if override.is_sweep_override() else [override.value()]
            ):
                if value not in options:
                    raise unknown_choice(group, value, options)


def resolved(config: DictConfig) -> dict[str, Any]:
    try:
        without_hydra = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        content: Any = OmegaConf.to_container(without_hydra, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise FairexpError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
    return content


def validated(model: type[Model], values: Mapping[str, Any], names: Mapping[str, str] | None = None) -> Model:
    """The values as a `model`, or a short error. `names` gives the config's key for a field with another name."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        cause = fault.get("ctx", {}).get("error")
        if isinstance(cause, FairexpError):
            raise cause from None
        key = ".".join(part for part in fault["loc"] if isinstance(part, str))
        if fault["type"] == "extra_forbidden":
            raise unknown_choice("key", key, (known for known in _keys(values) if known != key)) from None
        rule = fault["msg"].removeprefix("Input ").removeprefix("String ")
        raise FairexpError(f"{(names or {}).get(key, key)} {rule}, but it is {fault['input']!r}.") from None


def _options_of(group: str) -> list[str]:
    return choices(group) if group.isidentifier() else []


def _unknown_key(key: str, config: DictConfig) -> FairexpError:
    content: Any = OmegaConf.to_container(config)
    section = key.rpartition(".")[0]
    siblings = [known for known in _keys(content) if known.rpartition(".")[0] == section]
    return unknown_choice("key", key, siblings or list(content))


def _keys(config: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in config.items():
        if key not in ("_target_", "stage"):
            yield f"{prefix}{key}"
        if isinstance(value, Mapping):
            yield from _keys(value, f"{prefix}{key}.")
