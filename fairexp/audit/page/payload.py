"""The numbers that the page's scripts read. All are counts or summaries by group; none is a person's own."""

from base64 import b64encode
from dataclasses import asdict
from typing import Any

import numpy as np

from fairexp.audit.leniency import FPR_LEVELS
from fairexp.audit.outcomes import Estimate, Outcome
from fairexp.audit.page.commands import Commands
from fairexp.audit.page.wording import LabelWords
from fairexp.audit.picture import Picture
from fairexp.audit.proxies import SIGNIFICANCE
from fairexp.audit.study import AttributeStudy, Audit
from fairexp.metrics.counts import UNKNOWN_NAME
from fairexp.metrics.gaps import Gap

MAX_MAP_COLUMNS = 30


def payload_of(audit: Audit, commands: Commands) -> dict[str, Any]:
    return {
        "costs": audit.costs.tolist(),
        "wanted": audit.wanted,
        "words": asdict(LabelWords.of(audit)),
        "rate": audit.subject.rate,
        "standIn": audit.subject.origin.kind != "reference",
        "attributes": [_attribute(audit, study, commands) for study in audit.studies],
        "map": _map(audit) if audit.subject.has_features else None,
        "repeat": commands.repeat,
    }


def _attribute(audit: Audit, study: AttributeStudy, commands: Commands) -> dict[str, Any]:
    curves, drawn = study.leniency.curves, study.drawn
    return {
        "name": study.attribute.name,
        "groups": [*study.attribute.groups.names, UNKNOWN_NAME],
        "drawn": drawn,
        "audited": _setting(study.audited),
        "remedies": _remedies(audit, study, commands),
        "parity": [_setting(result.outcome) for result in study.parity],
        "roc": [
            {"group": code, "fpr": _plain(curves[code].fpr, 4), "tpr": _plain(curves[code].tpr, 4)}
            for code in drawn
            if code in curves
        ],
        "picture": _picture(study.repair.picture) if study.repair else None,
    }


def _remedies(audit: Audit, study: AttributeStudy, commands: Commands) -> dict[str, dict[str, Any]]:
    """Each slider's settings. It starts at the one that changes nothing, so that none is preselected."""
    name, subject, leniency, remedies = study.attribute.name, audit.subject, study.leniency, {}
    if study.repair:
        settings = [
            _setting(step.outcome, step.level, commands.repair(name, step.level))
            | {"ber": _estimate(step.ber), "exposed": step.exposed}
            for step in study.repair.levels
        ]
        remedies["repair"] = {"start": 0, "settings": settings}
    settings = [
        _setting(outcome, rate, commands.thresholds(name, rate))
        | {"pooled": {"changes": [pooled.changes.sum(axis=0).astype(int).tolist()]}}
        for rate, outcome, pooled in zip(FPR_LEVELS, leniency.outcomes, leniency.pooled, strict=True)
    ]
    remedies["thresholds"] = {"start": 0, "settings": [_setting(study.audited), *settings]}
    if len(subject.curve) > 1:
        settings = [
            _setting(outcome, model.lam, commands.training(model))
            | {"status": model.status_given(outcome.status)}
            for model, outcome in zip(subject.curve, study.training, strict=True)
        ]
        start = [model is subject.origin.model for model in subject.curve].index(True)
        remedies["training"] = {"start": start, "settings": settings}
    return remedies


def _setting(outcome: Outcome, value: float | None = None, command: str | None = None) -> dict[str, Any]:
    whole = np.array_equal(outcome.changes, outcome.changes.round())
    return {
        "value": value,
        "command": command,
        "status": outcome.status,
        "changes": outcome.changes.astype(int).tolist() if whole else outcome.changes.round(6).tolist(),
        "ratio": _estimate(outcome.ratio),
        "accuracy": _estimate(outcome.accuracy),
        "amplification": _plain(outcome.amplification),
        "gaps": {rate: _estimate(gap) for rate, gap in outcome.gaps.items()},
    }


def _estimate(estimate: Estimate | Gap) -> list[float | None]:
    return _plain([estimate.value, estimate.low, estimate.high])


def _plain(values: Any, decimals: int = 9) -> Any:
    """Rounded, as lists, and with null for NaN, which JSON cannot hold."""
    array = np.asarray(values, dtype=float).round(decimals)
    return np.where(np.isnan(array), np.array(None), array).tolist()


def _picture(picture: Picture) -> dict[str, Any]:
    packed = [
        [b64encode(grid.astype(np.uint8).tobytes()).decode() for grid in level] for level in picture.enclosed
    ]
    return {"x": _plain(picture.x), "y": _plain(picture.y), "groups": picture.groups, "enclosed": packed}


def _map(audit: Audit) -> dict[str, Any]:
    """A wide table's map keeps the columns that are closest to a sensitive one. pairs.csv has them all."""
    subject = audit.subject
    sensitive = [attribute.name for attribute in subject.attributes]
    closest = audit.proxies.sort_values("nmi", ascending=False, kind="stable")["column"].unique()
    columns = [
        *sensitive,
        *[name for name in closest if name not in sensitive][:MAX_MAP_COLUMNS],
        subject.target,
    ]
    place = {name: position for position, name in enumerate(columns)}
    pairs = audit.pairs[audit.pairs["first"].isin(place) & audit.pairs["second"].isin(place)]
    cells = []
    for pair in pairs.to_dict("records"):
        test = "sparse" if pair["sparse"] else "linked" if pair["p_adjusted"] < SIGNIFICANCE else "unclear"
        x, y = sorted([place[pair["first"]], place[pair["second"]]])
        cells.append(
            {"x": x, "y": y, "test": test, "nmi": _plain(pair["nmi"], 4), "p": _plain(pair["p_adjusted"], 4)}
        )
    return {"columns": columns, "cells": cells}
