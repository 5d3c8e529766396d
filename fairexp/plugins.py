"""Backbones and data sets are named in YAML by the import path of their class."""

from collections.abc import Mapping
from inspect import signature
from pkgutil import resolve_name
from typing import Any, TypeVar, get_type_hints

from pydantic import TypeAdapter, ValidationError

from fairexp.errors import FairexpError, unknown_choice

Part = TypeVar("Part")


def target_of(base: type[Part], section: str, options: Mapping[str, Any]) -> type[Part]:
    try:
        target = resolve_name(options["_target_"])
    except (ImportError, AttributeError, ValueError) as error:
        raise FairexpError(f"{section}._target_ cannot be imported: {error}.") from error
    if not (isinstance(target, type) and issubclass(target, base)):
        raise FairexpError(f"{section}._target_ must name a subclass of {base.__name__}.")
    return target


def build(base: type[Part], section: str, options: Mapping[str, Any], *arguments: Any) -> Part:
    """Make the subclass of `base` that `options['_target_']` names, from `arguments` and the other options."""
    target = target_of(base, section, options)
    keywords = {key: value for key, value in options.items() if key not in ("_target_", "name")}
    accepted = list(signature(target).parameters)[len(arguments) :]
    types = get_type_hints(target.__init__)
    for key, value in keywords.items():
        if key not in accepted:
            raise unknown_choice("key", f"{section}.{key}", (f"{section}.{name}" for name in accepted))
        try:
            keywords[key] = TypeAdapter(types.get(key, Any)).validate_python(value)
        except ValidationError as error:
            raise FairexpError(f"{section}.{key} cannot be {value!r}. {error.errors()[0]['msg']}.") from None
    return target(*arguments, **keywords)
