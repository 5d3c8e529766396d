"""A method's settings as flat keys, and a label that shows those in which it differs from the others."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from fairexp.configuration.outside_code import outside_targets
from fairexp.fairness.names import PREDICTIONS
from fairexp.runs.record import RunInfo

Keys = dict[str, str]

# These change where a run lies, what it is called, or which point of a method's curve it is.
_NO_PART_OF_A_METHOD = re.compile(
    r"(name|label|seed|lams|grid_points|tolerance|ratio|compute|logger|output_dir|data_dir|force|code)(\..*)?"
    r"|data\._target_|data\.(.+_)?path|surrogate_target|surrogate_options\.(path|content|method)"
    r"|constrain|data\.within"  # these make another problem
)
# What a run's solver never reads.
_UNREAD = {
    "sgd": "",
    "head": r"init|train\.finetune_.*",
    "native": r"init|scale|train\..*|l2",
}
_UNREAD_OTHERWISE = r"init|scale|train\..*"
_CHOICES = ("surrogate", "backbone", "solver")
# By default the second key takes the first's value, and so varies with it.
FOLLOWERS = {
    "train.lr": "train.finetune_lr",
    "train.epochs": "train.finetune_epochs",
    "train.adversarial": "attack",
}


def method_name(info: RunInfo) -> str:
    name = info.config["surrogate"]
    return info.config["surrogate_options"]["method"] if name == PREDICTIONS else name


def method_keys(info: RunInfo, with_code: bool = True) -> Keys:
    """The settings that decide a method's results. A key that is unset counts as absent, as in older runs."""
    config = info.config
    dials = [name for name in ("tolerance", "ratio") if config[name] is not None]
    is_outside = outside_targets({"_target_": config["backbone"].get("_target_")})
    unread = "|".join(
        [
            _UNREAD.get(config["solver"]["name"], _UNREAD_OTHERWISE),
            *([] if dials or config.get("floor") else ["margin"]),
            *([] if dials or config.get("init") == "baseline" else [r"train\.finetune_.*"]),
            *([] if is_outside else [r"backbone\._target_"]),
        ]
    )
    keys = {
        re.sub(r"^(backbone|solver)\.name$", r"\1", key).replace("surrogate_options.", "surrogate."): _text(
            value
        )
        for key, value in _flat(config)
        if not (value is None or value is False or value == [])
        and not _NO_PART_OF_A_METHOD.fullmatch(key)
        and not re.fullmatch(unread, key)
    }
    keys |= {"surrogate": method_name(info), "by": "+".join(dials) or "lam"}
    if with_code and config.get("code"):
        keys["code"] = "+".join(each[:6] for each in config["code"].values())
    return dict(sorted(keys.items()))


def _flat(config: dict[str, Any], prefix: str = "") -> Iterable[tuple[str, Any]]:
    for key, value in config.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(f"{prefix}{key}", value)]


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_text, value))}]"
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "true" if value is True else str(value)


def spelt(keys: Keys) -> str:
    return " ".join(f"{key}={value}" for key, value in keys.items())


def differing(own: Keys, everyone: Sequence[Keys]) -> Keys:
    """Each of its keys for which another method that could have it has another value.

    A key that is unset is left to the methods that set it, unless they share this one's surrogate.
    """
    shown = {}
    for key in sorted({key for keys in everyone for key in keys}, key=lambda key: (key not in _CHOICES, key)):
        rivals = [
            keys for keys in everyone if _could_differ(key, own, keys) and keys.get(key) != own.get(key)
        ]
        if key not in own or (key, own[key]) == ("by", "lam"):
            rivals = [keys for keys in rivals if keys.get("surrogate") == own.get("surrogate")]
        if rivals and key != "surrogate" and not (key == "solver" and _has_usual_solver(own)):
            shown[key] = own.get(key, "null")
    repeated = {second for first, second in FOLLOWERS.items() if shown.get(first) == shown.get(second)}
    return {key: value for key, value in shown.items() if key not in repeated}


def _could_differ(key: str, own: Keys, other: Keys) -> bool:
    """A choice's own keys, such as backbone.hidden, mean nothing to a method that made another choice."""
    section, is_inner, _ = key.partition(".")
    if key == "code":
        return all(own.get(choice) == other.get(choice) for choice in _CHOICES)
    if is_inner and section in _CHOICES:
        return own.get(section) == other.get(section)
    unread = [_UNREAD.get(keys.get("solver", ""), _UNREAD_OTHERWISE) for keys in (own, other)]
    is_optional = key.startswith("train.finetune_") and not (key in own and key in other)
    return not is_optional and not any(re.fullmatch(pattern, key) for pattern in unread)


def _has_usual_solver(keys: Keys) -> bool:
    """The one that comes with its backbone, which a label need not repeat."""
    return keys["solver"] in (("newton",) if keys.get("backbone") == "linear" else ("sgd", "native"))
