"""Where the YAML files lie: beside the package in a checkout, and inside it in a wheel."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent
CONF = _ROOT / "conf"
EXPERIMENTS = _ROOT / "experiments"


def options_in(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.yaml"))


def folders_and_overrides(arguments: list[str]) -> tuple[list[Path], list[str]]:
    """Folders are named bare, so that the shell can complete them and expand a pattern."""
    folders = [each for each in arguments if Path(each).is_dir() or not ("=" in each or each.startswith("-"))]
    return [Path(each).expanduser() for each in folders], [each for each in arguments if each not in folders]
