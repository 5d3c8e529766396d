"""The built-in values of `surrogate=`, which a user's surrogate may not take as its name."""

from fairexp.configuration.targets import imported
from fairexp.errors import FairexpError

PAPER_SURROGATES = ("linear", "relu_diff", "logsig_diff", "logsig_sum", "hinge_sum", "sigmoid")
AUTO = "auto"
REWEIGH = "reweigh"
# Other people's methods. On the command line they take a surrogate's place.
REDUCTIONS = "fairlearn_reductions"
THRESHOLDS = "fairlearn_thresholds"
PREDICTIONS = "predictions"
BATCH_METHODS = {
    "adversary": "Adversary", "squared_gap": "SquaredGap", "mmd": "MMD", "hsic": "HSIC", "group_dro": "GroupDRO",
}  # fmt: skip
BATCH = "batch_method"  # a Spec's word for any of them, or for one from outside
BASELINES = (REDUCTIONS, THRESHOLDS, PREDICTIONS, BATCH)
BUILT_IN = (*PAPER_SURROGATES, AUTO, REWEIGH, *BASELINES, *BATCH_METHODS)


def batch_target(name: str, target: str | None) -> str | None:
    """Return the import path of a batch method's class, or None for a per-row surrogate, which is a function."""
    if name in BATCH_METHODS:
        return f"fairexp.fairness.batch_baselines.{BATCH_METHODS[name]}"
    return target if target and isinstance(imported("surrogate", target), type) else None


def taken(name: str, owner: str = "fairexp") -> FairexpError:
    return FairexpError(f"The surrogate name {name} is taken by {owner}. Choose another.")
