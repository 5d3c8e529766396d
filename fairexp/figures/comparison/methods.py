"""Sort runs into panels, which pose the same problem, and into methods, which share their settings."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from fairexp.configuration.outside_code import is_installed
from fairexp.fairness.names import PREDICTIONS
from fairexp.figures.style import title
from fairexp.runs.inventory import StoredRun
from fairexp.runs.record import RunInfo, RunRecord
from fairexp.storage import file_digest

Item = TypeVar("Item")
Keys = dict[str, str]

# These change where a run lies, or which point of a method's curve it is.
_NO_PART_OF_A_METHOD = re.compile(
    r"(name|seed|lams|grid_points|tolerance|ratio|compute|logger|output_dir|data_dir|force|code)(\..*)?"
    r"|(data|backbone)\._target_|data\.(.+_)?path|surrogate_target|surrogate_options\.(path|content|method)"
)
_FOR_NETWORKS = re.compile(r"train\..*|scale|init")
_TELLING_FIRST = ("backbone.name", "solver.name")


@dataclass(frozen=True)
class Method:
    """Runs that differ only in seed and in lam, tolerance or ratio."""

    label: str
    runs: list[StoredRun]

    @property
    def surrogate(self) -> str:
        return method_name(self.runs[0].record.info)

    @property
    def needs_group(self) -> bool:
        return self.runs[0].record.info.needs_group

    def by_seed(self) -> dict[int, list[StoredRun]]:
        return dict(sorted(grouped(self.runs, lambda run: run.record.info.config["seed"]).items()))


@dataclass(frozen=True)
class Panel:
    """Methods on the same rows, label, groups and criterion. `usual` holds the settings that labels leave out."""

    title: str
    methods: list[Method]
    usual: Keys


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> dict[Any, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def panels_of(runs: Iterable[StoredRun]) -> list[Panel]:
    by_problem = list(grouped(runs, lambda run: json.dumps(_problem(run.record.info))).values())
    infos = [runs[0].record.info for runs in by_problem]
    titles, _ = _labels([title(info.config) for info in infos], list(map(_problem, infos)), across=False)
    panels = []
    for heading, members in zip(titles, by_problem, strict=True):
        by_method = list(grouped(members, lambda run: json.dumps(method_keys(run.record.info))).values())
        firsts = [runs[0].record.info for runs in by_method]
        labels, usual = _labels(list(map(method_name, firsts)), list(map(method_keys, firsts)))
        methods = [Method(*pair) for pair in zip(labels, by_method, strict=True)]
        panels.append(Panel(heading, sorted(methods, key=lambda method: _natural(method.label)), usual))
    return sorted(panels, key=lambda panel: panel.title)


def outdated(records: Sequence[RunRecord]) -> set[str]:
    """The ids of runs whose outside code, or file of predictions, has since been edited, and which have a successor.

    The version that stands is the installed one or, failing that, the last in `records`.
    """
    ids = set()
    for infos in grouped((record.info for record in reversed(records)), _method_apart_from_code).values():
        codes = [info.config.get("code") or {} for info in infos]
        current = next((code for code in codes if code and is_installed(code)), codes[0])
        ids |= {info.id for info, code in zip(infos, codes, strict=True) if code != current}
        scored = [info for info in infos if info.config["surrogate"] == PREDICTIONS and info.id not in ids]
        for versions in grouped(scored, lambda info: info.config["seed"]).values():
            ids |= {info.id for info in versions} - {
                next(filter(_file_is_unchanged, versions), versions[0]).id
            }
    return ids


def _file_is_unchanged(info: RunInfo) -> bool:
    options = info.config["surrogate_options"]
    return (file := Path(options["path"])).is_file() and file_digest(file) == options["content"]


def _method_apart_from_code(info: RunInfo) -> str:
    return json.dumps([_problem(info), method_keys(info, with_code=False)])


def _problem(info: RunInfo) -> Keys:
    data = info.data
    return {
        "criterion": info.config["criterion"],
        "sensitive": ",".join(data.sensitive),
        "target": data.target,
        "positive": data.positive,
        "groups": ",".join(data.groups),
        "content": data.fingerprint,
    }


def method_name(info: RunInfo) -> str:
    name = info.config["surrogate"]
    return info.config["surrogate_options"]["method"] if name == PREDICTIONS else name


def method_keys(info: RunInfo, with_code: bool = True) -> Keys:
    """The settings that decide a method's results. A key that is unset counts as absent, as in older runs."""
    config = info.config
    is_network = config["solver"]["name"] in ("sgd", "head")
    keys = {
        key.replace("surrogate_options.", "surrogate."): _text(value)
        for key, value in _flat(config)
        if not (value is None or value is False or value == [])
        and not _NO_PART_OF_A_METHOD.fullmatch(key)
        and (is_network or not _FOR_NETWORKS.fullmatch(key))
    }
    keys["surrogate"] = method_name(info)
    dials = [name for name in ("tolerance", "ratio") if config[name] is not None]
    keys["by"] = "+".join(dials) or "lam"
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


def _labels(names: Sequence[str], keys: Sequence[Keys], across: bool = True) -> tuple[list[str], Keys]:
    """Each name, with the fewest keys that tell it from its namesakes.

    `across` also adds the keys in which it departs from most of the others, whose values are returned too.
    """
    labels, usual = list(names), {}
    told: list[tuple[Any, ...]] = [()] * len(names)
    for key in sorted({key for own in keys for key in own}, key=lambda key: _rank(key, keys)):
        values = [own.get(key) for own in keys]
        common = Counter(values).most_common(1)[0][0]
        namesakes = grouped(range(len(names)), labels.__getitem__)
        tells_apart = [len({values[other] for other in namesakes[label]}) > 1 for label in labels]
        # A key that follows from those before it, as solver=sgd does from backbone=mlp, is not spelt out.
        is_news = len(set(zip(told, values, strict=True))) > len(set(told))
        departs = across and is_news and not key.startswith(("surrogate", "code"))
        for place, value in enumerate(values):
            if tells_apart[place] or (departs and value != common):
                labels[place] += f" {key.removesuffix('.name')}={value or 'null'}"
        if departs:
            told = [(*before, value) for before, value in zip(told, values, strict=True)]
            usual[key.removesuffix(".name")] = common or "null"
    return labels, usual


def _rank(key: str, keys: Sequence[Keys]) -> tuple[int, int]:
    """The choice of a config group comes before the keys that it brings, and the rest keep their order."""
    first = _TELLING_FIRST.index(key) if key in _TELLING_FIRST else len(_TELLING_FIRST) + (key == "code")
    return first, list(dict.fromkeys(name for own in keys for name in own)).index(key)


def _natural(label: str) -> list[Any]:
    """So that temperature=5 comes before temperature=10."""
    return [float(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+\.?\d*)", label))]
