"""Where the YAML files lie: beside the package in a checkout, and inside it in a wheel."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent
CONF = _ROOT / "conf"
EXPERIMENTS = _ROOT / "experiments"


def options_in(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.yaml"))
