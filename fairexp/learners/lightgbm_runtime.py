"""LightGBM, imported with care for macOS, where its wheel brings no OpenMP and torch's brings another."""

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
    """LightGBM's parameter for one thread, where more could crash: in a process with two copies of libomp."""
    return {"num_threads": 1} if sys.platform == "darwin" and "torch" in sys.modules else {}
