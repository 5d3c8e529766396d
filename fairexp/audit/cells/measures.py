"""What is compared between groups. Each measure is a mean over some of the cells."""

from dataclasses import dataclass, replace

import narwhals as nw

from fairexp.audit.cells.rows import LABEL, OUTCOME

ABOVE_MEDIAN = "above_median"  # a further key of the cells, where there are scores

SELECTION_RATE = "selection_rate"
REFUSAL_RATE = "refusal_rate"
SCORING_RATE = "scoring_rate"
UNSCORED_RATE = "unscored_rate"
BASE_RATE = "base_rate"
LABELLED_RATE = "selection_rate_with_outcome"
ACCURACY = "accuracy"
AMPLIFICATION = "amplification"
MEAN = "mean"

# By the true label, then the label that the decision stands for.
_ERROR_RATES = {
    (1, 1): ("tpr", "true-positive rate"),
    (0, 1): ("fpr", "false-positive rate"),
    (0, 0): ("tnr", "true-negative rate"),
    (1, 0): ("fnr", "false-negative rate"),
}
_PREDICTIVE_VALUES = {1: ("ppv", "positive predictive value"), 0: ("npv", "negative predictive value")}


@dataclass(frozen=True, eq=False)
class Measure:
    """The weighted mean of `part` over the cells in `among`. With no `part`, it is the mean of the rows' values.

    `label` is the one true label that the measure looks at, if there is one. The four-fifths mark speaks only of
    the measures that are `is_held_to_the_mark`.
    """

    name: str
    title: str
    part: nw.Expr | None
    among: nw.Expr
    label: int | None = None
    is_rate: bool = True
    needs_outcomes: bool = False
    is_held_to_the_mark: bool = False


def error_rate_name(label: int, good_label: int) -> str:
    """The name of the selection rate among people with this true label."""
    return _ERROR_RATES[label, good_label][0]


def predictive_value_name(label: int) -> str:
    """The name of the share of right decisions, among those that stand for this label."""
    return _PREDICTIVE_VALUES[label][0]


def measures_of(good_label: int, boundary: int, has_scores: bool, has_labels: bool) -> dict[str, Measure]:
    """To be selected is to have an OUTCOME of `boundary` or above."""
    is_decided = nw.col(OUTCOME) >= 0
    is_selected = nw.col(OUTCOME) >= boundary
    measures = [
        Measure(SELECTION_RATE, "selection rate", is_selected, is_decided, is_held_to_the_mark=True),
        Measure(REFUSAL_RATE, "refusal rate", ~is_selected, is_decided),
        Measure(UNSCORED_RATE, "share with no score", ~is_decided, nw.col(OUTCOME) >= -1),
    ]
    if has_scores:
        measures.append(Measure(SCORING_RATE, "scoring rate", nw.col(ABOVE_MEDIAN) == 1, is_decided))
        measures.append(Measure(MEAN, "mean", None, is_decided, is_rate=False))
    if has_labels:
        by_outcome = _by_true_outcome(good_label, is_selected, is_decided)
        measures += [replace(each, needs_outcomes=True) for each in by_outcome]
    return {measure.name: measure for measure in measures}


def _by_true_outcome(good_label: int, is_selected: nw.Expr, is_decided: nw.Expr) -> list[Measure]:
    is_labelled = is_decided & (nw.col(LABEL) >= 0)
    is_good = nw.col(LABEL) == good_label
    excess = is_selected.cast(nw.Int32) - is_good.cast(nw.Int32)
    error_rates = [
        Measure(*_ERROR_RATES[label, good_label], is_selected, is_decided & (nw.col(LABEL) == label), label)
        for label in (0, 1)
    ]
    return [
        *error_rates,
        Measure(*_PREDICTIVE_VALUES[good_label], is_good, is_labelled & is_selected),
        Measure(*_PREDICTIVE_VALUES[1 - good_label], ~is_good, is_labelled & ~is_selected),
        Measure(BASE_RATE, "base rate", is_good, is_labelled),
        Measure(LABELLED_RATE, "selection rate among people with a true outcome", is_selected, is_labelled),
        Measure(ACCURACY, "accuracy", is_selected == is_good, is_labelled),
        Measure(AMPLIFICATION, "selection rate less base rate", excess, is_labelled, is_rate=False),
    ]
