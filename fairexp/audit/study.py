"""Carry out every part of an audit that its subject allows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from fairexp.audit.context import context_of
from fairexp.audit.impact import REPAIR_LEVELS, RepairStudy, study_repair
from fairexp.audit.leniency import LeniencyStudy, study_leniency
from fairexp.audit.missing import missing_by_group
from fairexp.audit.options import AuditOptions
from fairexp.audit.outcomes import Outcome, Yardstick
from fairexp.audit.parity import ParityResult, study_parity
from fairexp.audit.picture import MAX_GROUPS_DRAWN
from fairexp.audit.proxies import pairs_of, ranked_proxies
from fairexp.audit.subject import Attribute, Subject, recorded_warnings
from fairexp.errors import listing
from fairexp.groups import SELECTION, conditions_of
from fairexp.metrics.status import MIN_SHARE_OF_DECISIONS
from fairexp.terminal import progress

LARGE_TIE = 0.1


@dataclass(frozen=True)
class AttributeStudy:
    """`training` follows the subject's curve."""

    attribute: Attribute
    yardstick: Yardstick
    audited: Outcome
    missing: pd.DataFrame
    repair: RepairStudy | None
    leniency: LeniencyStudy
    parity: list[ParityResult]
    training: list[Outcome]

    @property
    def drawn(self) -> list[int]:
        """The groups that have a colour: those whose gap is the headline, and the largest."""
        ends = self.audited.ends(self.audited.counts.rates(SELECTION))
        many = self.yardstick.judged.sum() > MAX_GROUPS_DRAWN + 2
        return sorted({*ends, *self.yardstick.largest(MAX_GROUPS_DRAWN + 2 * (not many))})


@dataclass(frozen=True)
class Audit:
    """`costs` is by label and decision. `pairs` and `proxies` are over all rows, scored or not."""

    subject: Subject
    wanted: int
    label_names: tuple[str | None, str | None]
    costs: NDArray[np.float64]
    pairs: pd.DataFrame
    proxies: pd.DataFrame
    studies: list[AttributeStudy]
    cautions: list[str]


def carry_out(subject: Subject, options: AuditOptions) -> Audit:
    context = context_of(subject.data)
    favourable = options.favourable or context.favourable
    wanted = int(favourable != "negative")
    steps = len(subject.attributes) * len(subject.model_folds) * len(REPAIR_LEVELS)
    studies = []
    with recorded_warnings() as warned, progress("Repairing and training again", steps) as advance:
        for attribute in subject.attributes:
            groups = attribute.groups.take(subject.scored)
            yardstick = Yardstick(
                subject.labels.codes[subject.scored], groups, wanted, options.min_group_rows
            )
            can_repair = subject.has_features
            studies.append(
                AttributeStudy(
                    attribute,
                    yardstick,
                    audited=yardstick.outcome(subject.decisions, subject.decisions),
                    missing=missing_by_group(subject, attribute),
                    repair=study_repair(subject, attribute, yardstick, options.seed, advance)
                    if can_repair
                    else None,
                    leniency=study_leniency(subject, attribute, yardstick),
                    parity=study_parity(subject, attribute, yardstick),
                    training=[
                        yardstick.outcome(subject.decisions, model.decisions) for model in subject.curve
                    ],
                )
            )
    cautions = [*context.caveats, *subject.cautions, *_cautions_about_scores(subject)]
    cautions += [caution for study in studies for caution in _cautions_about_groups(study)]
    if favourable is None:
        cautions.append(
            f"The audit assumes that people want the decision {subject.labels.positive!r}. If it is a harm, "
            "the ratio, the gains and the losses are the wrong way round. Say which with "
            "favourable=positive or favourable=negative."
        )
    pairs = pairs_of(subject)
    costs = options.costs.matrix(context.false_positive_cost)
    names = options.negative_name or context.label_names[0], options.positive_name or context.label_names[1]
    proxies = ranked_proxies(pairs, subject)
    return Audit(subject, wanted, names, costs, pairs, proxies, studies, cautions + warned)


def _cautions_about_scores(subject: Subject) -> list[str]:
    scores, labels = subject.scores[subject.scored], subject.labels.codes[subject.scored]
    cautions = []
    if subject.table is not None and subject.table.unlabelled_rows:
        cautions.append(f"{subject.table.unlabelled_rows:,} rows have no known outcome, and are left out.")
    made, true = np.bincount(subject.decisions, minlength=2), np.bincount(labels, minlength=2)
    if not made.all() or (made < MIN_SHARE_OF_DECISIONS * true).any():
        cautions.append(
            f"The decisions are as good as constant: {made.max():,} of {made.sum():,} people get the same "
            "one. A small gap then says nothing. Check the threshold."
        )
    if true.all() and (area := roc_auc_score(labels, scores)) < 0.5:
        cautions.append(
            f"Higher scores go with {subject.labels.negative!r}, not with {subject.labels.positive!r} (the "
            f"area under the ROC curve is {area:.2f}). If the scores point the other way, every rate here is "
            "upside down: name the other label as data.positive."
        )
    values, ties = np.unique(scores, return_counts=True)
    if ties.max() > LARGE_TIE * len(scores):
        cautions.append(
            f"Many people share a score: there are {len(values):,} different ones. People with the same "
            "score get the same decision, so thresholds can equalise a rate only roughly."
        )
    return cautions


def _cautions_about_groups(study: AttributeStudy) -> list[str]:
    yardstick, names, cautions = study.yardstick, np.array(study.attribute.groups.names), []
    for rate, comparison in yardstick.comparisons.items():
        condition, judged = conditions_of(comparison.criterion)[0], comparison.judged[0]
        small = yardstick.sizes[:, list(condition.labels)].sum(axis=1) < yardstick.min_group_rows
        # A group that is too small for the first rate is too small for the others, and is named once.
        fresh = np.ones_like(small) if rate == "selection_rate" else yardstick.judged
        scope = "every gap" if rate == "selection_rate" else f"the gap in {condition.title}"
        opening = f"By {study.attribute.name}, with under {yardstick.min_group_rows} {condition.rows}"
        if undefined := study.audited.gaps[rate].undefined:
            cautions.append(f"By {study.attribute.name}, {undefined}.")
        elif (small & judged).any():
            cautions.append(f"{opening}, {listing(names[small & judged], 12)} can be judged only roughly.")
        if (~judged & fresh).any():
            cautions.append(
                f"{opening}, shown but left out of {scope}: {listing(names[~judged & fresh], 12)}."
            )
    return cautions
