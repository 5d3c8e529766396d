"""What would mislead a reader of the findings, if it were not said."""

from dataclasses import replace

import numpy as np

from fairexp.audit.findings.effects import GroupedRows, grouped_rows
from fairexp.audit.findings.roc import roc_of
from fairexp.audit.options import AuditOptions
from fairexp.audit.sources.audited import AuditedDecisions
from fairexp.errors import listing, setting
from fairexp.metrics.groups import conditions_of
from fairexp.metrics.probable import CONDITIONS
from fairexp.metrics.status import MIN_SHARE_OF_DECISIONS

LARGE_TIE = 0.1
FAR_FROM_ASKED = 0.02


def about_decisions(audited: AuditedDecisions, options: AuditOptions) -> list[str]:
    cautions, select = [], options.select
    if audited.favourable is None:
        cautions.append(
            f"The audit assumes that people want the decision {audited.labels.positive!r}. If it is a harm, "
            f"every ratio, gain and loss is the wrong way round{_other_way(audited.everyone, options)}. Say which "
            f"with {setting('favourable', 'positive')} or {setting('favourable', 'negative')}."
        )
    cautions += _about_unscored(audited.everyone)
    if select is not None and abs((got := audited.everyone.wanted_share) - select) > FAR_FROM_ASKED:
        cautions.append(
            f"{select:.1%} were to be selected, but {got:.1%} are, as people with the same score get the same "
            "decision. Every number here is for the share that is selected."
        )
    if audited.with_unlabelled is not None:
        cautions.append(
            f"{len(audited.everyone.scored) - len(audited.scored):,} rows have no known outcome. They count in "
            "who gets which decision, but not in mistakes, costs or remedies, which may therefore mislead."
        )
    elif audited.table is not None and audited.table.unlabelled_rows:
        cautions.append(f"{audited.table.unlabelled_rows:,} rows have no known outcome, and are left out.")
    if audited.attributes[0].is_probable:
        cautions.append(
            "Groups are known only as probabilities, so every share is an estimate. The page leads with the "
            f"cautious, linear one, and gives the weighted one beside it. {CONDITIONS}"
        )
    made = np.bincount(audited.everyone.decisions, minlength=2)
    true = np.bincount(audited.labels.codes[audited.scored], minlength=2) * audited.has_labels
    if not made.all() or (made < MIN_SHARE_OF_DECISIONS * true).any():
        cautions.append(
            f"The decisions are as good as constant: {made.max():,} of {made.sum():,} people get the same "
            f"one. A small gap then says nothing. Decide elsewhere with "
            f"{setting('threshold')}= or {setting('select')}=."
        )
    return cautions + (_about_scores(audited) if true.all() else [])


def _other_way(audited: AuditedDecisions, options: AuditOptions) -> str:
    """The finding under the other assumption, so that a reader has the right one in either case."""
    turned = replace(audited, favourable="negative", crossings=[])
    found = [
        (rows.at_present.ratio, rows.at_present.lowest)
        for attribute in audited.attributes
        for rows in [grouped_rows(turned, attribute, options.min_group_rows)]
    ]
    ratio, lowest = min(found, key=lambda each: np.nan_to_num(each[0], nan=np.inf))
    return "" if np.isnan(ratio) else f", and the lowest ratio is {ratio:.2f}, for {lowest!r}"


def _about_unscored(audited: AuditedDecisions) -> list[str]:
    """A step before the model, which gave some people no score, may be where a group is lost."""
    if audited.origin.column is None or not (absent := np.isnan(audited.scores)).any():
        return []
    shares = [
        (rate, name)
        for attribute in audited.attributes
        for name, rate in zip(
            attribute.groups.names, attribute.sample.counts(absent).rates("selection_rate"), strict=True
        )
        if np.isfinite(rate)
    ]
    (least, lowest), (most, highest) = min(shares), max(shares)
    return [
        f"{absent.sum():,} rows have no score, and are in no rate: from {least:.1%} of {lowest!r} to {most:.1%} of "
        f"{highest!r}. If they were turned away before any score, the ratios leave that out."
    ]


def _about_scores(audited: AuditedDecisions) -> list[str]:
    scores, labels, cautions = audited.scores[audited.scored], audited.labels, []
    area = roc_of(scores, labels.codes[audited.scored]).auc
    if area < 0.5 - 1 / np.sqrt(len(scores)):
        cautions.append(
            f"The decisions run against the true outcomes: those who score towards {labels.positive!r} are more "
            f"often truly {labels.negative!r} (the area under the ROC curve is {area:.2f})."
        )
    values, ties = np.unique(scores, return_counts=True)
    if audited.origin.kind != "decisions" and ties.max() > LARGE_TIE * len(scores):
        cautions.append(
            f"Many people share a score: there are {len(values):,} different ones. People with the same "
            "score get the same decision, so thresholds can equalise a rate only roughly."
        )
    return cautions


def about_groups(rows: GroupedRows) -> list[str]:
    names, cautions = np.array(rows.names), []
    for rate, comparison in rows.comparisons.items():
        condition, judged = conditions_of(comparison.criterion)[0], comparison.judged[0]
        small = rows.sizes[:, list(condition.labels)].sum(axis=1) < rows.min_group_rows
        # A group that is too small for the first rate is too small for the others, and is named once.
        fresh = np.ones_like(small) if rate == "selection_rate" else rows.judged
        scope = "every gap" if rate == "selection_rate" else f"the gap in {condition.title}"
        opening = f"By {rows.name}, with under {rows.min_group_rows} {condition.rows}"
        if undefined := rows.unchanged.gaps[rate].undefined:
            cautions.append(f"By {rows.name}, {undefined}.")
        elif (small & judged).any():
            cautions.append(f"{opening}, {listing(names[small & judged], 12)} can be judged only roughly.")
        if (~judged & fresh & small).any():
            cautions.append(
                f"{opening}, shown but left out of {scope}: {listing(names[~judged & fresh & small], 12)}."
            )
    return cautions
