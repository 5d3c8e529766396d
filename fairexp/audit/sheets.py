"""The audit's numbers as CSV files. docs/audit.md describes their columns."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairexp.audit.leniency import FPR_LEVELS
from fairexp.audit.outcomes import Estimate, Outcome
from fairexp.audit.study import AttributeStudy, Audit
from fairexp.storage import write_csv

_GROUPS_FIRST = ["group", "n", "selection_rate", "tpr", "fpr", "ppv"]
_PROXIES_FIRST = ["attribute", "column", "mi", "nmi", "g", "dof", "p"]

Setting = tuple[dict[str, Any], Outcome, dict[str, Any]]


def write_sheets(audit: Audit, folder: Path) -> None:
    by_attribute: dict[str, Callable[[Audit, AttributeStudy], pd.DataFrame]] = {
        "groups": _groups,
        "remedies": _remedies,
        "remedies_by_group": _remedies_by_group,
        "roc": _roc,
        "missing": lambda _, study: study.missing,
    }
    for name, make in by_attribute.items():
        parts = [make(audit, study).assign(attribute=study.attribute.name) for study in audit.studies]
        write_csv(folder / f"{name}.csv", _led_by(pd.concat(parts), ["attribute"]))
    write_csv(folder / "proxies.csv", _led_by(audit.proxies, _PROXIES_FIRST))
    write_csv(folder / "pairs.csv", audit.pairs)


def _led_by(table: pd.DataFrame, first: list[str]) -> pd.DataFrame:
    return table[first + [name for name in table if name not in first]].reset_index(drop=True)


def _settings(audit: Audit, study: AttributeStudy) -> Iterator[Setting]:
    """Every set of decisions that was tried: what names it, its outcome, and what else is known of it."""
    yield {"remedy": "none", "setting": ""}, study.audited, {}
    for step in study.repair.levels if study.repair else []:
        extra = _columns("ber", step.ber) | {"ber_group": step.exposed}
        yield {"remedy": "repair", "setting": step.level}, step.outcome, extra
    for remedy, outcomes in (
        ("thresholds", study.leniency.outcomes),
        ("one_threshold", study.leniency.pooled),
    ):
        for rate, outcome in zip(FPR_LEVELS, outcomes, strict=True):
            yield {"remedy": remedy, "setting": rate}, outcome, {}
    for result in study.parity:
        yield {"remedy": "parity", "setting": result.parity}, result.outcome, {"by_chance": result.by_chance}
    for model, outcome in zip(audit.subject.curve, study.training, strict=True):
        yield (
            {"remedy": "training", "setting": model.lam},
            outcome,
            {"status": model.status_given(outcome.status)},
        )


def _columns(name: str, estimate: Any) -> dict[str, float]:
    return {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}


def _groups(audit: Audit, study: AttributeStudy) -> pd.DataFrame:
    table = study.audited.counts.by_group().astype({"n": int})
    sizes, curves = study.yardstick.sizes, study.leniency.curves
    known = {
        "prevalence": sizes[:, 1] / np.where(sizes.any(axis=1), sizes.sum(axis=1), np.nan),
        "auc": [curves[code].auc if code in curves else np.nan for code in range(len(sizes))],
        "judged": study.yardstick.judged,
    }
    return _led_by(table.join(pd.DataFrame(known)), _GROUPS_FIRST)


def _remedies(audit: Audit, study: AttributeStudy) -> pd.DataFrame:
    rows = []
    for name, outcome, extra in _settings(audit, study):
        row = name | {"status": outcome.status, "cost": outcome.cost(audit.costs)}
        row |= {"gain": outcome.gains.sum(), "lose": outcome.losses.sum()}
        row |= _columns("ratio", outcome.ratio) | _columns("accuracy", outcome.accuracy)
        for rate, gap in outcome.gaps.items():
            row |= _columns(f"{rate}_gap", gap)
        rows.append(row | {"amplification": outcome.amplification} | _columns("ber", Estimate()) | extra)
    return pd.DataFrame(rows)


def _remedies_by_group(audit: Audit, study: AttributeStudy) -> pd.DataFrame:
    rows = []
    for name, outcome, _ in _settings(audit, study):
        columns = outcome.counts.columns_by_group() | {"gain": outcome.gains, "lose": outcome.losses}
        for place, size in enumerate(columns["n"]):
            values = {key: columns[key][place] for key in [*_GROUPS_FIRST, "accuracy", "gain", "lose"]}
            rows.append(name | values | {"n": round(size)})
    return pd.DataFrame(rows)


def _roc(audit: Audit, study: AttributeStudy) -> pd.DataFrame:
    names, curves = study.attribute.groups.names, study.leniency.curves
    points = [
        (names[code], *point)
        for code, curve in curves.items()
        for point in zip(curve.fpr, curve.tpr, strict=True)
    ]
    return pd.DataFrame(points, columns=["group", "fpr", "tpr"])
