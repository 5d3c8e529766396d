"""Whether a model can be trusted, from what it does on the training rows."""

from fairexp.metrics.counts import GroupCounts

OK = "ok"
DEGENERATE = "degenerate"
CONSTANT = "constant"
NOT_CONVERGED = "not_converged"

MAX_NLL = 1.0
MIN_SHARE_OF_DECISIONS = 0.1


def status_of(
    nll: float, counts: GroupCounts | None, unconstrained: GroupCounts, converged: bool, cause: str = ""
) -> tuple[str, str]:
    """The status and, if it is not `ok`, what was seen. A known `cause` of failure is added to that."""
    because = f"; {cause}" if cause else ""
    if counts is None:
        return DEGENERATE, f"training diverged, and the scores are not finite{because}"
    if not nll <= MAX_NLL:
        return DEGENERATE, f"the training NLL is {nll:.3g}, where a coin scores 0.69{because}"
    for kind, made, usual in zip(
        ("negative", "positive"), counts.decisions, unconstrained.decisions, strict=True
    ):
        if made == 0 or made < MIN_SHARE_OF_DECISIONS * usual:
            return (
                CONSTANT,
                f"it makes {made:,} {kind} decisions, and the unconstrained model {usual:,}{because}",
            )
    if not converged:
        return NOT_CONVERGED, "the solver ran out of steps before its stopping rule was met"
    return OK, ""
