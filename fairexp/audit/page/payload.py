"""The numbers that the page's scripts read. All are counts or summaries by group; none is a person's own."""

from dataclasses import asdict
from typing import Any

import numpy as np

from fairexp.audit.findings.effects import Effect, Estimate
from fairexp.audit.options import MAX_COST
from fairexp.audit.page.changes import loser_sentence, title_of
from fairexp.audit.page.commands import Commands
from fairexp.audit.page.wording import LabelWords
from fairexp.audit.remedies.alternatives import Alternatives
from fairexp.audit.remedies.leniency import FPR_LEVELS
from fairexp.audit.remedies.picture import Outline
from fairexp.audit.study import AttributeStudy, Audit
from fairexp.metrics.counts import UNKNOWN_NAME
from fairexp.metrics.gaps import Gap


def payload_of(audit: Audit, commands: Commands | None) -> dict[str, Any]:
    has_labels = audit.audited.has_labels
    return {
        "costs": audit.costs.tolist(),
        "maxCost": MAX_COST,
        "wanted": audit.audited.wanted,
        "words": asdict(LabelWords.of(audit)),
        "rate": audit.audited.rate,
        "standIn": audit.audited.origin.kind != "reference",
        "needsGroup": bool(audit.audited.origin.model and audit.audited.origin.model.needs_group),
        "audited": _totals(audit.studies[0].rows.unchanged) if has_labels else None,
        "attributes": [_attribute(audit, study, commands) for study in audit.studies],
        "alternatives": _alternatives(audit.alternatives, commands) if audit.alternatives else [],
        "repeat": commands and commands.repeat,
        "repeatWithoutCosts": commands and commands.repeat_without_costs,
    }


def _alternatives(found: Alternatives, commands: Commands | None) -> list[dict[str, Any]]:
    return [
        _setting(each.effect)
        | {"title": title_of(each), "pair": _estimate(each.ratio), "scale": found.scale}
        | {"needsGroup": each.recipe is None}
        | {"command": commands and each.config and commands.alternative(each.config, found.share)}
        for each in found.candidates + found.repairs
    ]


def _attribute(audit: Audit, study: AttributeStudy, commands: Commands | None) -> dict[str, Any]:
    pictures = study.repair.pictures if study.repair else []
    return {
        "name": study.rows.name,
        "groups": [*study.rows.names, UNKNOWN_NAME],
        "others": [[other.name, [*other.names, UNKNOWN_NAME]] for other in study.rows.others],
        "audited": _setting(study.rows.unchanged),
        "remedies": _remedies(audit, study, commands),
        "parity": [_totals(result.effect) for result in study.parity],
        "pictures": [
            {side: [list(map(_path, level)) for level in getattr(each, side)] for side in ("own", "rest")}
            for each in pictures
        ],
    }


def _remedies(audit: Audit, study: AttributeStudy, commands: Commands | None) -> dict[str, dict[str, Any]]:
    """Each slider's settings. It starts at the one that changes nothing, so that none is preselected."""
    name, audited, remedies = study.rows.name, audit.audited, {}
    if study.repair:
        settings = [
            _setting(step.effect, step.level, commands and commands.repair(name, step.level))
            | {"ber": _estimate(step.ber)}
            for step in study.repair.levels
        ]
        remedies["repair"] = {"start": 0, "settings": settings}
        if audited.origin.kind != "reference":  # at rest it shows the audited model, and not its stand-in
            remedies["repair"]["unrepaired"] = settings[0]
            settings[0] = _setting(study.rows.unchanged, 0.0, settings[0]["command"]) | {
                "ber": settings[0]["ber"]
            }
    if study.leniency:
        settings = [
            _setting(effect, rate, commands and commands.thresholds(name, rate))
            | {"pooled": {"changes": [_plain(pooled.changes.sum(axis=0), 4)]}}
            for rate, effect, pooled in zip(
                FPR_LEVELS, study.leniency.effects, study.leniency.pooled, strict=True
            )
        ]
        remedies["thresholds"] = {"start": 0, "settings": [_setting(study.rows.unchanged), *settings]}
    if len(study.training) > 1:
        settings = [
            _setting(effect, model.lam, commands and commands.training(model))
            | {"status": model.status_given(effect.status)}
            for model, effect in zip(audited.curve, study.training, strict=True)
        ]
        start = [model is audited.origin.model for model in audited.curve].index(True)
        remedies["training"] = {"start": start, "settings": settings}
    return remedies


def _totals(effect: Effect) -> dict[str, Any]:
    """What a cost follows from. For independent rows of equal weight, the counts give the covariance too."""
    sample = effect.rows.sample
    is_plain = sample.weights is None and sample.people is None
    return {
        "changes": _plain(effect.changes, 4),
        "covariance": None if is_plain else _plain(effect.covariance, 3),
    }


def _setting(effect: Effect, value: float | None = None, command: object = None) -> dict[str, Any]:
    return _totals(effect) | {
        "value": value,
        "command": command,
        "status": effect.status,
        "selected": _plain(effect.selected),
        "rates": _plain([effect.wanted_rates, effect.rates["fpr"], effect.rates["tpr"]], 6),
        "ratio": _estimate(effect.ratio),
        "accuracy": _estimate(effect.accuracy),
        "loser": loser_sentence(effect),
        "gaps": {rate: _estimate(gap) for rate, gap in effect.gaps.items()},
        "others": [_plain(side.rates, 5) for side in effect.side_effects],
    }


def _estimate(estimate: Estimate | Gap) -> list[float | None]:
    return _plain([estimate.value, estimate.low, estimate.high])


def _plain(values: Any, decimals: int = 9) -> Any:
    """Rounded, as lists, and with null for what JSON cannot hold."""
    array = np.asarray(values, dtype=float).round(decimals)
    if np.isfinite(array).all() and not (array % 1).any():
        return array.astype(int).tolist()
    return np.where(np.isfinite(array), array, np.array(None)).tolist()


def svg_points(x: Any, y: Any) -> str:
    """Shares from 0 to 1 as points in a square of 100, whose y runs down."""
    return " ".join(f"{100 * across:.1f},{100 - 100 * up:.1f}" for across, up in zip(x, y, strict=True))


def _path(outline: Outline) -> str:
    return "".join(f"M{svg_points(*ring.T)}Z" for ring in outline)
