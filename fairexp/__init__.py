"""Train classifiers under fairness constraints, trace the trade-off, and explain it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairexp.fairness.loss import FairLoss
    from fairexp.fitting.predictor import Predictor
    from fairexp.library.audit_report import AuditReport
    from fairexp.library.by_group import group_metrics
    from fairexp.library.classifier import FairClassifier
    from fairexp.library.logistic import FairLogisticRegression
    from fairexp.library.path import fair_path
    from fairexp.library.scoring import fair_accuracy


__all__ = [
    "AuditReport",
    "FairClassifier",
    "FairLogisticRegression",
    "FairLoss",
    "Predictor",
    "fair_accuracy",
    "fair_path",
    "group_metrics",
]

# Loaded on first use: torch takes seconds to import, and `--help`, `figures` and `audit` do without it.
_HOMES = {
    "AuditReport": "fairexp.library.audit_report",
    "FairLogisticRegression": "fairexp.library.logistic",
    "FairClassifier": "fairexp.library.classifier",
    "group_metrics": "fairexp.library.by_group",
    "FairLoss": "fairexp.fairness.loss",
    "Predictor": "fairexp.fitting.predictor",
    "fair_accuracy": "fairexp.library.scoring",
    "fair_path": "fairexp.library.path",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fairexp' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
