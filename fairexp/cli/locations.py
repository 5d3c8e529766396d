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
    folders = [
        argument
        for argument in arguments
        if Path(argument).is_dir() or not ("=" in argument or argument.startswith("-"))
    ]
    overrides = [argument for argument in arguments if argument not in folders]
    return [Path(folder).expanduser() for folder in folders], overrides
