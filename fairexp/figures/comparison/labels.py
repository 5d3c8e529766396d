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
    targets = [name for name in ("tolerance", "ratio") if config[name] is not None]
    is_outside = outside_targets({"_target_": config["backbone"].get("_target_")})
    unread = "|".join(
        [
            _UNREAD.get(config["solver"]["name"], _UNREAD_OTHERWISE),
            *([] if targets or config.get("floor") else ["margin"]),
            *([] if targets or config.get("init") == "baseline" else [r"train\.finetune_.*"]),
            *([] if is_outside else [r"backbone\._target_"]),
        ]
    )
    keys = {}
    for key, value in _flat(config):
        is_unset = value is None or value is False or value == []
        if is_unset or _NO_PART_OF_A_METHOD.fullmatch(key) or re.fullmatch(unread, key):
            continue
        short_key = re.sub(r"^(backbone|solver)\.name$", r"\1", key).replace(
            "surrogate_options.", "surrogate."
        )
        keys[short_key] = _text(value)
    keys |= {"surrogate": method_name(info), "by": "+".join(targets) or "lam"}
    if with_code and config.get("code"):
        keys["code"] = "+".join(code_digest[:6] for code_digest in config["code"].values())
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


def differing(method: Keys, all_methods: Sequence[Keys]) -> Keys:
    """Return the settings of `method` that differ in another method to which they also apply.

    A setting that `method` leaves unset is shown only if a method with the same surrogate sets it.
    """
    shown = {}
    for key in sorted(
        {key for keys in all_methods for key in keys}, key=lambda key: (key not in _CHOICES, key)
    ):
        rivals = [
            keys
            for keys in all_methods
            if _could_differ(key, method, keys) and keys.get(key) != method.get(key)
        ]
        if key not in method or (key, method[key]) == ("by", "lam"):
            rivals = [keys for keys in rivals if keys.get("surrogate") == method.get("surrogate")]
        if rivals and key != "surrogate" and not (key == "solver" and _has_usual_solver(method)):
            shown[key] = method.get(key, "null")
    repeated = {second for first, second in FOLLOWERS.items() if shown.get(first) == shown.get(second)}
    return {key: value for key, value in shown.items() if key not in repeated}


def _could_differ(key: str, method: Keys, other: Keys) -> bool:
    """Whether `key` applies to both methods. For example, backbone.hidden does not apply to another backbone."""
    section, is_inner, _ = key.partition(".")
    if key == "code":
        return all(method.get(choice) == other.get(choice) for choice in _CHOICES)
    if is_inner and section in _CHOICES:
        return method.get(section) == other.get(section)
    unread = [_UNREAD.get(keys.get("solver", ""), _UNREAD_OTHERWISE) for keys in (method, other)]
    is_optional = key.startswith("train.finetune_") and not (key in method and key in other)
    return not is_optional and not any(re.fullmatch(pattern, key) for pattern in unread)


def _has_usual_solver(keys: Keys) -> bool:
    """Whether the method uses its backbone's default solver, which a label need not show."""
    return keys["solver"] in (("newton",) if keys.get("backbone") == "linear" else ("sgd", "native"))
