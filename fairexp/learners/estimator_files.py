"""A scikit-learn classifier from a config, and to and from a skops file, which runs no code as it loads."""

import os
import sys
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from zipfile import ZIP_DEFLATED

from fairexp.errors import FairexpError, listing
from fairexp.storage import atomic

TRUST_VARIABLE = "FAIREXP_TRUST"
_NEEDS_TORCH = "sklearn.externals.array_api_compat.torch"
_TRUSTED = ("sklearn", "_loss", "numpy.dtype", "numpy.dtypes", "numpy.random", "scipy.sparse")


def estimator_from(options: Any) -> Any:
    """Each mapping with a `_target_` becomes that class, so that one estimator may hold others."""
    if isinstance(options, list):
        return [estimator_from(each) for each in options]
    if not isinstance(options, Mapping):
        return options
    arguments = {key: estimator_from(value) for key, value in options.items() if key != "_target_"}
    if "_target_" not in options:
        return arguments
    try:
        kind = resolve_name(str(options["_target_"]))
        if not (isinstance(kind, type) and hasattr(kind, "get_params")):
            raise TypeError("it is no scikit-learn estimator")
        return kind(**arguments)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise FairexpError(f"backbone.estimator {options['_target_']} cannot be built: {error}.") from error


def save_estimator(estimator: Any, path: Path) -> None:
    with atomic(path) as scratch:
        _skops().dump(estimator, scratch, compression=ZIP_DEFLATED, compresslevel=1)


def load_estimator(path: Path) -> Any:
    """Classes from elsewhere than scikit-learn are built only on the word of whoever loads the file."""
    trusted = (*_TRUSTED, *filter(None, os.environ.get(TRUST_VARIABLE, "").split(",")))
    types = _skops().get_untrusted_types(file=path)
    if foreign := [name for name in types if not any(f"{name}.".startswith(f"{home}.") for home in trusted)]:
        raise FairexpError(
            f"{path} holds types from outside scikit-learn: {listing(foreign)}. If you trust the file, "
            f"set {TRUST_VARIABLE}={','.join(foreign)}"
        )
    return _skops().load(path, trusted=types)


def _skops() -> Any:
    """skops imports every part of scikit-learn that it can, and one of those would spend seconds importing torch."""
    sys.modules.setdefault(_NEEDS_TORCH, None)  # type: ignore[arg-type]
    try:
        return import_module("skops.io")
    finally:
        if sys.modules[_NEEDS_TORCH] is None:
            del sys.modules[_NEEDS_TORCH]
