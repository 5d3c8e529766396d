"""The `surrogate` section of a config: which keys each choice reads, and the settings that they become."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveFloat, PositiveInt

from fairexp.cli.config import validated
from fairexp.configuration.sections import Section
from fairexp.errors import FairexpError
from fairexp.fairness.names import BUILT_IN, PREDICTIONS, REDUCTIONS, taken
from fairexp.storage import file_digest

# Every other key is a hyperparameter.
RESERVED = ("name", "_target_", "stop", "range")


class Reductions(Section):
    eps: PositiveFloat
    max_iter: PositiveInt


class Predictions(Section):
    path: str | None
    method: Annotated[str, Field(min_length=1, max_length=60)]
    needs_group: bool


class Adversary(Section):
    lr: PositiveFloat | None


class Kernel(Section):
    bandwidth: PositiveFloat


class GroupDRO(Section):
    step: PositiveFloat


SECTIONS: dict[str, type[Section]] = {
    REDUCTIONS: Reductions,
    PREDICTIONS: Predictions,
    "adversary": Adversary,
    "mmd": Kernel,
    "hsic": Kernel,
    "group_dro": GroupDRO,
}


def surrogate_settings(section: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of a method from outside are checked by its job, against its signature."""
    name = str(section["name"])
    target = section.get("_target_")
    options = {key: value for key, value in section.items() if key not in RESERVED}
    if target and name in BUILT_IN:
        raise taken(name)
    section_type = SECTIONS.get(name)
    if section_type:
        checked = validated(section_type, options, {key: f"surrogate.{key}" for key in options})
        options = checked.model_dump(exclude_none=True)  # a key that is unset does not name a run
    elif options and name in BUILT_IN:
        raise FairexpError(f"Nothing reads surrogate.{next(iter(options))}: {name} has no hyperparameters.")
    if name == PREDICTIONS:
        file = Path(options.get("path", "")).expanduser().absolute()
        if not file.is_file():
            raise FairexpError(
                f"surrogate.path must name a CSV file of predictions, and is {options.get('path')}."
            )
        options |= {"path": str(file), "content": file_digest(file)}
    return {"surrogate": name, "surrogate_target": target, "surrogate_options": options}
