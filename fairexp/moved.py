"""Import paths that a release made public keep working after their modules move."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# A released module or package, and its home today. Modules inside a package move with it.
MOVED = {
    "fairexp.data.framing": "fairexp.data.images.framing",
    "fairexp.data.gender": "fairexp.data.texts.gender",
    "fairexp.data.image_base": "fairexp.data.images.base",
    "fairexp.data.json_lines": "fairexp.data.texts.json_lines",
    "fairexp.data.pictures": "fairexp.data.images.sources",
    "fairexp.data.text_base": "fairexp.data.texts.base",
    "fairexp.data.tokens": "fairexp.data.texts.tokens",
    "fairexp.models": "fairexp.learners.network",
    "fairexp.models.classifier": "fairexp.learners.network.module",
    "fairexp.solvers": "fairexp.learners.linear",
    "fairexp.solvers.path": "fairexp.library.path",
    "fairexp.estimator": "fairexp.library.logistic",
    "fairexp.metrics.target": "fairexp.metrics.constraint",
}
RENAMED = {
    "fairexp.metrics.target": {"Target": "Constraint"},
    "fairexp.models.classifier": {"FairClassifier": "FairModule"},
}


def current_path(path: str) -> str:
    """Where a dotted path leads today."""
    homes = [old for old in MOVED if f"{path}.".startswith(f"{old}.")]
    return MOVED[old := max(homes, key=len)] + path.removeprefix(old) if homes else path


class _Forwarder(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        return None if current_path(name) == name else ModuleSpec(name, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        home, renamed = import_module(current_path(module.__name__)), RENAMED.get(module.__name__, {})
        vars(module)["__getattr__"] = lambda name: getattr(home, renamed.get(name) or name)


def keep_old_paths() -> None:
    sys.meta_path.append(_Forwarder())
