"""The names that `surrogate=` takes in fairexp itself, which no surrogate from outside may have."""

from fairexp.errors import FairexpError

PAPER_SURROGATES = ("linear", "relu_diff", "logsig_diff", "logsig_sum", "hinge_sum", "sigmoid")
AUTO, REWEIGH = "auto", "reweigh"
# Other people's methods. On the command line they take a surrogate's place.
REDUCTIONS, THRESHOLDS, PREDICTIONS = "fairlearn_reductions", "fairlearn_thresholds", "predictions"
BATCH_PENALTIES = ADVERSARY, SQUARED_GAP = "adversary", "squared_gap"
BASELINES = (REDUCTIONS, THRESHOLDS, PREDICTIONS, *BATCH_PENALTIES)
BUILT_IN = (*PAPER_SURROGATES, AUTO, REWEIGH, *BASELINES)


def taken(name: str, owner: str = "fairexp") -> FairexpError:
    return FairexpError(f"The surrogate name {name} is taken by {owner}. Choose another.")
