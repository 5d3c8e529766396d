"""Carry out an audit: first the findings, which are quick, and then the remedies."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairexp.audit.cautions import recorded_warnings
from fairexp.audit.findings.caveats import about_decisions, about_groups
from fairexp.audit.findings.effects import Effect, GroupedRows, grouped_rows
from fairexp.audit.findings.gaming import Gaming, study_gaming
from fairexp.audit.findings.headline import Headline, headlines_of
from fairexp.audit.findings.impact import Impact, impacts_of
from fairexp.audit.findings.missing import missing_by_group
from fairexp.audit.findings.proxies import pairs_of, ranked_proxies
from fairexp.audit.findings.roc import Roc, curves_by_group
from fairexp.audit.findings.watch import Watch, watch_of
from fairexp.audit.findings.within import Within, within_of
from fairexp.audit.options import AuditOptions
from fairexp.audit.remedies.alternatives import Alternatives, search_alternatives
from fairexp.audit.remedies.leniency import LeniencyStudy, study_leniency
from fairexp.audit.remedies.parity import ParityResult, study_parity
from fairexp.audit.remedies.repair_study import REPAIR_LEVELS, RepairStudy, study_repair
from fairexp.audit.sources.attributes import Attribute, find_attribute
from fairexp.audit.sources.audited import AuditedDecisions
from fairexp.audit.sources.context import context_of
from fairexp.audit.sources.from_table import MIN_ROWS
from fairexp.terminal import progress


@dataclass(frozen=True)
class AttributeStudy:
    """`training` follows the run's curve. The remedies are absent until they are tried, or if they cannot be."""

    attribute: Attribute
    rows: GroupedRows
    missing: pd.DataFrame
    curves: dict[int, Roc]
    repair: RepairStudy | None = None
    leniency: LeniencyStudy | None = None
    parity: tuple[ParityResult, ...] = ()
    training: tuple[Effect, ...] = ()


@dataclass(frozen=True)
class Audit:
    """`costs` is by label and decision. `pairs` and `proxies` are over all rows, scored or not."""

    audited: AuditedDecisions
    options: AuditOptions
    costs: NDArray[np.float64]
    impacts: list[Impact]
    headlines: list[Headline]
    pairs: pd.DataFrame
    proxies: pd.DataFrame
    studies: list[AttributeStudy]
    cautions: list[str]
    within: dict[str, Within]
    watch: Watch | None
    gaming: Gaming | None = None
    alternatives: Alternatives | None = None
    has_remedies: bool = False

    @property
    def has_calibration(self) -> bool:
        return self.audited.has_labels and self.audited.origin.kind != "decisions"

    @property
    def awaits_remedies(self) -> bool:
        audited = self.audited
        possible = audited.has_labels and audited.origin.kind != "batch" and len(audited.scored) >= MIN_ROWS
        return self.options.remedies and possible and not self.has_remedies


def find(audited: AuditedDecisions, options: AuditOptions) -> Audit:
    context, scores = context_of(audited.data), audited.scores[audited.scored]
    if options.alternatives_for is not None:
        find_attribute(audited.attributes + audited.crossings, options.alternatives_for)
    has_curves = audited.has_labels and audited.origin.kind != "decisions"
    studies = [
        AttributeStudy(
            attribute,
            rows,
            missing_by_group(audited, attribute),
            curves_by_group(scores, rows.sample) if has_curves else {},
        )
        for attribute in audited.attributes
        for rows in [grouped_rows(audited, attribute, options.min_group_rows)]
    ]
    cautions = [*context.caveats, *audited.cautions, *about_decisions(audited, options)]
    if audited.has_labels:
        cautions += [caution for study in studies for caution in about_groups(study.rows)]
    everyone, pairs = audited.everyone, pairs_of(audited)
    impacts = impacts_of(everyone, options.reference, options.min_group_rows)
    headlines = headlines_of(impacts)
    picked = {headline.attribute.name: headline.impact for headline in headlines}
    impacts, within = [picked.get(impact.attribute.name, impact) for impact in impacts], {}
    if levels := everyone.levels:
        places = dict(zip(levels.names, levels.places(everyone.scored), strict=True))
        within = {impact.attribute.name: within_of(impact, levels.title, places) for impact in impacts}
    return Audit(
        audited=audited,
        options=options,
        costs=options.costs.matrix(context.false_positive_cost),
        impacts=impacts,
        headlines=headlines,
        pairs=pairs,
        proxies=ranked_proxies(pairs, audited),
        studies=studies,
        cautions=cautions,
        within=within,
        watch=watch_of(audited, impacts, options.min_group_rows),
        gaming=study_gaming(audited, options, along_curve=False),
    )


def with_remedies(audit: Audit) -> Audit:
    audited, options = audit.audited, audit.options
    steps = len(audit.studies) * len(audited.model_folds) * len(REPAIR_LEVELS)
    with recorded_warnings() as warned:
        with progress("Repairing and training again", steps) as advance:
            studies = [_remedied(study, audited, options.seed, advance) for study in audit.studies]
        alternatives = _alternatives(replace(audit, studies=studies))
        gaming = study_gaming(audited, options, along_curve=True) if len(audited.curve) > 1 else audit.gaming
    cautions = list(dict.fromkeys(audit.cautions + warned))
    return replace(
        audit, studies=studies, alternatives=alternatives, gaming=gaming, cautions=cautions, has_remedies=True
    )


def _alternatives(audit: Audit) -> Alternatives | None:
    """For the pair of groups that leads the findings, by any attribute or by the one that was asked for."""
    audited, name = audit.audited, audit.options.alternatives_for
    attributes = audited.attributes + audited.crossings
    asked = attributes if name is None else [find_attribute(attributes, name)]
    for headline in audit.headlines if audited.has_features else []:
        for attribute in asked:
            # A headline also counts rows that have no outcome, and those may hold other groups.
            names = [headline.impact.names[code] for code in (headline.group, headline.other)]
            if attribute.name == headline.attribute.name and set(names) <= set(attribute.groups.names):
                group, other = map(attribute.groups.names.index, names)
                repairs = {each.attribute.name: each.repair.logits for each in audit.studies if each.repair}
                return search_alternatives(audited, attribute, (group, other), repairs, audit.options)
    return None


def _remedied(
    study: AttributeStudy, audited: AuditedDecisions, seed: int, advance: Callable[[int], None]
) -> AttributeStudy:
    attribute, rows = study.attribute, study.rows
    study = replace(study, training=tuple(rows.effect(model.decisions) for model in audited.curve))
    if attribute.is_probable:  # the other remedies need each person's group
        return study
    if audited.has_features:
        study = replace(study, repair=study_repair(audited, attribute, rows, seed, advance))
    if audited.origin.kind == "decisions":
        return study
    leniency, parity = study_leniency(audited, attribute, rows), study_parity(audited, attribute, rows)
    return replace(study, leniency=leniency, parity=tuple(parity))
