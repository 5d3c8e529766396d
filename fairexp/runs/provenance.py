"""The versions that a run was made with."""

import platform
from functools import cache
from importlib.metadata import version

_PACKAGES = [
    "fairexp", "torch", "torchvision", "pytorch-lightning", "transformers", "datasets", "hydra-core",
    "numpy", "scipy", "pandas",
]  # fmt: skip


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {package: version(package) for package in _PACKAGES}
