"""Surrogates, backbones, learners and data sets are named in YAML by the import path of their definition."""

from collections.abc import Callable, Mapping
from inspect import signature
from pkgutil import resolve_name
from typing import Any, TypeVar, get_type_hints

from pydantic import TypeAdapter, ValidationError

from fairexp.errors import FairexpError, unknown_choice

Part = TypeVar("Part")


def imported(section: str, target: str) -> Any:
    try:
        return resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise FairexpError(f"{section}._target_ cannot be imported: {error}.") from error


def target_of(base: type[Part], section: str, options: Mapping[str, Any]) -> type[Part]:
    target = imported(section, options["_target_"])
    if not (isinstance(target, type) and issubclass(target, base)):
        raise FairexpError(f"{section}._target_ must name a subclass of {base.__name__}.")
    return target


def build(base: type[Part], section: str, options: Mapping[str, Any], *arguments: Any) -> Part:
    """Make the subclass of `base` that `options['_target_']` names, from `arguments` and the other options."""
    target = target_of(base, section, options)
    keywords = {key: value for key, value in options.items() if key not in ("_target_", "name")}
    return target(*arguments, **checked_keywords(target.__init__, 1 + len(arguments), section, keywords))


def checked_keywords(
    function: Callable[..., Any], positional: int, section: str, keywords: Mapping[str, Any]
) -> dict[str, Any]:
    """Validate a section's keys against the annotated parameters of `function` after the first `positional` ones."""
    accepted = dict(list(signature(function).parameters.items())[positional:])
    types = get_type_hints(function)
    checked = {}
    for key, value in keywords.items():
        if key not in accepted:
            raise unknown_choice("key", f"{section}.{key}", (f"{section}.{name}" for name in accepted))
        try:
            checked[key] = TypeAdapter(types.get(key, Any)).validate_python(value)
        except ValidationError as error:
            raise FairexpError(f"{section}.{key} cannot be {value!r}. {error.errors()[0]['msg']}.") from None
    for key, parameter in accepted.items():
        if (
            key not in checked
            and parameter.default is parameter.empty
            and parameter.kind < parameter.VAR_POSITIONAL
        ):
            raise FairexpError(f"{section}.{key} is needed, and the YAML file does not give it.")
    return checked
