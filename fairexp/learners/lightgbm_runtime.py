"""Import LightGBM safely on macOS, where its wheel has no OpenMP and torch bundles a separate copy."""

import sys
from typing import Any

from fairexp.errors import FairexpError

try:
    import lightgbm
except OSError as error:
    remedy = "Run `brew install libomp`" if sys.platform == "darwin" else "Install it, as libgomp1 on Debian"
    raise FairexpError(f"LightGBM cannot be loaded, and it needs OpenMP. {remedy}. ({error})") from error

__all__ = ["lightgbm", "thread_limit"]


def thread_limit() -> dict[str, Any]:
    """Limit LightGBM to one thread if the process has two copies of libomp, where more threads can crash."""
    return {"num_threads": 1} if sys.platform == "darwin" and "torch" in sys.modules else {}
