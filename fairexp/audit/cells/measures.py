"""What is compared between groups. Each measure is a mean over some of the cells."""

from dataclasses import dataclass, replace

import narwhals as nw

from fairexp.audit.cells.rows import LABEL, OUTCOME, DecisionRows
from fairexp.metrics.ratios import FOUR_FIFTHS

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

    `label` is the one true label that the measure looks at, if there is one. Only the measures that are
    `is_held_to_the_mark` have a status. The mark is four-fifths for a rate, and equality for a mean amount.
    """

    name: str
    title: str
    part: nw.Expr | None
    among: nw.Expr
    label: int | None = None
    is_rate: bool = True
    needs_outcomes: bool = False
    is_held_to_the_mark: bool = False
    is_better_low: bool = False

    @property
    def mark(self) -> float:
        return FOUR_FIFTHS if self.is_rate else 1.0


def share_name(outcome: int) -> str:
    """The name of the share in one tier. Tiers are numbered from 1, the least favourable."""
    return f"share_in_tier_{outcome + 1}"


def boundary_name(rows: DecisionRows, boundary: int) -> str:
    """The name of the share in this tier or a more favourable one."""
    return SELECTION_RATE if boundary == rows.boundary else f"tier_{boundary + 1}_or_better"


def tier_words(tiers: tuple[str, ...], boundary: int, onwards: str = "better") -> str:
    """A tier and all that follow it."""
    return f"“{tiers[boundary]} or {onwards}”" if boundary < len(tiers) - 1 else f"“{tiers[boundary]}”"


def error_rate_name(label: int, good_label: int) -> str:
    """The name of the selection rate among people with this true label."""
    return _ERROR_RATES[label, good_label][0]


def predictive_value_name(label: int) -> str:
    """The name of the share of right decisions, among those that stand for this label."""
    return _PREDICTIVE_VALUES[label][0]


def measures_of(rows: DecisionRows, has_scores: bool, has_labels: bool) -> dict[str, Measure]:
    """To be selected is to have an OUTCOME of `rows.boundary` or above."""
    is_decided = nw.col(OUTCOME) >= 0
    is_selected = nw.col(OUTCOME) >= rows.boundary
    measures = [
        Measure(
            SELECTION_RATE,
            "selection rate",
            is_selected,
            is_decided,
            is_held_to_the_mark=not rows.is_of_amounts,
        ),
        Measure(REFUSAL_RATE, "refusal rate", ~is_selected, is_decided),
        Measure(UNSCORED_RATE, "share with no score", ~is_decided, nw.col(OUTCOME) >= -1),
    ]
    for outcome, tier in enumerate(rows.tiers):
        measures.append(
            Measure(share_name(outcome), f"share in “{tier}”", nw.col(OUTCOME) == outcome, is_decided)
        )
        if outcome not in (0, rows.boundary) and not rows.is_of_amounts:
            name, title = boundary_name(rows, outcome), f"share in {tier_words(rows.tiers, outcome)}"
            measures.append(
                Measure(name, title, nw.col(OUTCOME) >= outcome, is_decided, is_held_to_the_mark=True)
            )
    if rows.is_of_amounts:
        mean = Measure(MEAN, "mean", None, is_decided, is_rate=False, is_held_to_the_mark=True)
        measures.append(replace(mean, is_better_low=rows.is_better_low))
    elif has_scores:
        measures.append(Measure(SCORING_RATE, "scoring rate", nw.col(ABOVE_MEDIAN) == 1, is_decided))
        measures.append(Measure(MEAN, "mean", None, is_decided, is_rate=False))
    if has_labels:
        by_outcome = _by_true_outcome(rows.good_label, is_selected, is_decided)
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
