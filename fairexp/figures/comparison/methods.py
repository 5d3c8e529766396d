"""Sort runs into panels, which pose the same problem, and into methods, which share their settings."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from fairexp.configuration.outside_code import is_installed
from fairexp.errors import FairexpError, unknown_choice
from fairexp.fairness.names import PREDICTIONS
from fairexp.figures.comparison.labels import FOLLOWERS, Keys, differing, method_keys, method_name, spelt
from fairexp.figures.style import title
from fairexp.runs.inventory import StoredRun
from fairexp.runs.record import RunInfo, RunRecord
from fairexp.storage import file_digest

Item = TypeVar("Item")


@dataclass(frozen=True)
class Method:
    """Runs that differ only in seed, in lam, tolerance or ratio, and in the keys that are tuned.

    `trials` holds them by their values of those keys. `description` is what it is called without a display name.
    """

    label: str
    description: str
    keys: Keys
    trials: dict[str, list[StoredRun]]

    @property
    def runs(self) -> list[StoredRun]:
        return [run for runs in self.trials.values() for run in runs]

    @property
    def info(self) -> RunInfo:
        return self.runs[0].record.info

    @property
    def surrogate(self) -> str:
        return method_name(self.info)


@dataclass(frozen=True)
class Panel:
    """Methods on the same rows, label, groups and criterion."""

    title: str
    methods: list[Method]


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> dict[Any, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def seed_of(run: StoredRun) -> int:
    return run.record.info.config["seed"]


def panels_of(runs: Sequence[StoredRun], tune: Sequence[str] = ()) -> list[Panel]:
    present = {key for run in runs for key in method_keys(run.record.info, with_code=False)} - {"by"}
    for key in tune:
        if not any(_is_tuned(setting, [key]) for setting in present):
            raise unknown_choice("key of these runs named", key, sorted(present - {"surrogate"}))
    by_problem = list(grouped(runs, lambda run: json.dumps(_problem(run.record.info))).values())
    titles = _titles([runs[0].record.info for runs in by_problem])
    panels = [
        Panel(name, _methods(problem_runs, tune))
        for name, problem_runs in zip(titles, by_problem, strict=True)
    ]
    return sorted(panels, key=lambda panel: panel.title)


def _titles(infos: Sequence[RunInfo]) -> list[str]:
    """Return a title for each panel, with just enough settings to tell equal titles apart."""
    titles = [title(info.config) for info in infos]
    problems = list(map(_problem, infos))
    for key in problems[0]:
        for places in grouped(range(len(infos)), titles.__getitem__).values():
            if len({problems[place][key] for place in places}) > 1:
                for place in places:
                    titles[place] += f" {key}={problems[place][key]}"
    return titles


def _is_tuned(key: str, tune: Sequence[str]) -> bool:
    """Whether `key` is tuned. A section's name covers all its keys, and the surrogate's name is never tuned."""
    return key != "surrogate" and any(
        key in (tuned, FOLLOWERS.get(tuned)) or key.startswith(f"{tuned}.") for tuned in tune
    )


def _methods(runs: Sequence[StoredRun], tune: Sequence[str]) -> list[Method]:
    def identity(run: StoredRun) -> tuple[str | None, tuple[tuple[str, str], ...]]:
        keys = method_keys(run.record.info).items()
        return run.record.info.config.get("label"), tuple(
            pair for pair in keys if not _is_tuned(pair[0], tune)
        )

    by_method = grouped(runs, identity)
    methods = []
    all_keys = [dict(pairs) for _, pairs in by_method]
    for ((name, _), method_runs), keys in zip(by_method.items(), all_keys, strict=True):
        description = f"{keys['surrogate']} {spelt(differing(keys, all_keys))}".strip()
        namesakes = [dict(pairs) for other, pairs in by_method if other == name]
        surrogates = {namesake["surrogate"] for namesake in namesakes}
        apart = {"surrogate": keys["surrogate"]} if len(surrogates) > 1 else {}
        label = f"{name} {spelt(apart | differing(keys, namesakes))}".strip() if name else description
        methods.append(Method(label, description, keys, _trials(method_runs)))
    duplicates = [
        label for label, count in Counter(labelled.label for labelled in methods).items() if count > 1
    ]
    if duplicates:
        raise FairexpError(
            f"Two methods would both be called {duplicates[0]!r}. Give one of them another label=."
        )
    return sorted(methods, key=lambda method: _natural(method.label))


def _trials(runs: Sequence[StoredRun]) -> dict[str, list[StoredRun]]:
    by_keys = grouped(runs, lambda run: tuple(method_keys(run.record.info).items()))
    all_keys = list(map(dict, by_keys))
    named = {spelt(differing(dict(keys), all_keys)): trial_runs for keys, trial_runs in by_keys.items()}
    return dict(sorted(named.items(), key=lambda pair: _natural(pair[0])))


def outdated(records: Sequence[RunRecord]) -> set[str]:
    """Return the ids of runs that were superseded after their user code or predictions file was edited.

    The current version is the installed one or, failing that, the last one in `records`.
    """
    ids = set()
    for infos in grouped((record.info for record in reversed(records)), _method_apart_from_code).values():
        codes = [info.config.get("code") or {} for info in infos]
        current = next((code for code in codes if code and is_installed(code)), codes[0])
        ids |= {info.id for info, code in zip(infos, codes, strict=True) if code != current}
        scored = [info for info in infos if info.config["surrogate"] == PREDICTIONS and info.id not in ids]
        for versions in grouped(scored, lambda info: info.config["seed"]).values():
            latest = next(filter(_file_is_unchanged, versions), versions[0])
            ids |= {info.id for info in versions if info.id != latest.id}
    return ids


def _file_is_unchanged(info: RunInfo) -> bool:
    options = info.config["surrogate_options"]
    file = Path(options["path"])
    return file.is_file() and file_digest(file) == options["content"]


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
        "constrain": info.config.get("constrain") or "joint",
        "within": str(info.config.get("data", {}).get("within") or "null"),
        "content": data.fingerprint,
    }


def _natural(label: str) -> list[Any]:
    """A natural sort key, so that temperature=5 comes before temperature=10."""
    return [float(part) if odd % 2 else part for odd, part in enumerate(re.split(r"(\d+\.?\d*)", label))]
