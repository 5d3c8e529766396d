"""The main findings, in plain words. They describe, and never give a verdict."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairexp.audit.findings.batch import BatchCheck, Verdict
from fairexp.audit.findings.effects import Estimate
from fairexp.audit.findings.headline import Headline, Standing
from fairexp.audit.findings.proxies import SIGNIFICANCE
from fairexp.audit.page.wording import LabelWords, in_a_row, percent, points, quoted, ratio, thousands
from fairexp.audit.remedies.alternatives import Alternatives
from fairexp.audit.study import AttributeStudy, Audit
from fairexp.metrics.gaps import Gap
from fairexp.metrics.probable import ProbableCounts
from fairexp.metrics.ratios import FOUR_FIFTHS, ratio_of


@dataclass(frozen=True)
class Finding:
    lead: str
    detail: str

    def __str__(self) -> str:
        return f"{self.lead} {self.detail}"


def ratio_findings(audit: Audit) -> dict[str, Finding]:
    """By attribute, the surest serious finding first."""
    words = LabelWords.of(audit)
    found = {each.attribute.name: _ratio(each, words) for each in audit.headlines}
    nobody = Finding(
        f"No one in these groups gets {words.wanted}, or there is only one group.", "So there is no ratio."
    )
    return found | {each.attribute.name: nobody for each in audit.impacts if each.attribute.name not in found}


def other_findings(audit: Audit, study: AttributeStudy) -> list[Finding]:
    words, found = LabelWords.of(audit), list[Finding | None]()
    if audit.audited.has_labels:
        found += [
            _mistakes(study, "fpr", truth=words.negative, decision=words.positive),
            _mistakes(study, "tpr", truth=words.positive, decision=words.negative),
            _amplification(study),
        ]
    found += [
        _stand_ins(study, audit.proxies[audit.proxies["attribute"] == study.rows.name]),
        _empty_cells(study),
    ]
    return [finding for finding in found if finding]


def _likely(estimate: Estimate | Gap, write: Callable[[float], str]) -> str:
    return f"(likely {write(estimate.low)} to {write(estimate.high)})"


def _ratio(headline: Headline, words: LabelWords) -> Finding:
    impact, found, pair = headline.impact, headline.ratio, (headline.group, headline.other)
    low, high = (quoted(impact.names[code]) for code in pair)
    own, other = (f"{percent(impact.rates[code])} of {thousands(impact.sizes[code])}" for code in pair)
    if found.value > 0:
        lead = f"People in {low} get {words.wanted} {100 * float(ratio(found.value)):g}% as often as people in {high}."
        shares = f"The shares are {own} and {other}."
    else:
        lead = f"No one in {low} gets {words.wanted}, while {percent(impact.rates[headline.other])} of {high} do."
        shares = (
            f"That is none of {thousands(impact.sizes[headline.group])} people, so their true share is likely "
            f"at most {percent(headline.highest_rate)}."
        )
    side = "below" if found.value < FOUR_FIFTHS else "at" if found.value == FOUR_FIFTHS else "above"
    mark = (
        f"The ratio, {ratio(found.value)} {_likely(found, ratio)}, is {side} the four-fifths mark that is often "
        "used as a warning sign."
    )
    return Finding(
        lead, " ".join(filter(None, [shares, mark, _doubt(headline), _weighted(headline), _also(headline)]))
    )


def _doubt(headline: Headline) -> str:
    found = headline.ratio
    if headline.standing == Standing.SURELY_UNDER:
        return "So is the whole of that range."
    chance = (
        "The difference could be chance."
        if headline.could_be_chance
        else "The difference is unlikely to be chance."
    )
    if found.low >= FOUR_FIFTHS:
        return f"So is the whole of that range, which does not rule out harm. {chance}"
    return f"{chance} With this many people, the true ratio could lie on either side of the mark."


def _weighted(headline: Headline) -> str:
    if not isinstance(counts := headline.impact.counts, ProbableCounts):
        return ""
    rates = counts.weighted_estimate.rates("selection_rate")
    weighted = float(ratio_of(rates[headline.group], rates[headline.other]))
    return (
        f"Groups are only probable: this is the cautious estimate, and the weighted one is {ratio(weighted)}."
    )


def _also(headline: Headline) -> str:
    """Every other group under the mark is named, however small."""
    table = headline.impact.table
    under = table[(table["ratio"] < FOUR_FIFTHS) & (table.index != headline.group)].sort_values("ratio_high")
    named = [
        f"{quoted(row.group)} ({ratio(row.ratio)}{', which could be chance' * (row.ratio_high >= 1)})"
        for row in under.itertuples()
    ]
    against = quoted(headline.impact.names[headline.impact.reference])
    return f"Also under the mark, against {against}: {in_a_row(named, 4)}." if named else ""


def fragility_finding(headline: Headline) -> Finding | None:
    impact, pair = headline.impact, [headline.group, headline.other]
    if np.isnan(labels := impact.labels_to_overturn(*pair)):
        return None
    records = "1 wrong group label" if labels == 1 else f"{thousands(labels)} wrong group labels"
    change = "lift the ratio to" if headline.ratio.value < FOUR_FIFTHS else "take the ratio below"
    return Finding(
        f"It would take {records} to {change} the mark.",
        f"That is {percent(labels / impact.sizes[pair].sum())} of the records of the two groups, if every "
        "one of the errors fell the same way.",
    )


def batch_finding(batch: BatchCheck) -> Finding:
    target = f"{'The run’s target' if batch.is_the_runs else 'The four-fifths mark'} ({batch.aim})"
    leads = {
        Verdict.HOLDS: f"{target} holds in the new batch, beyond what chance could explain.",
        Verdict.SEEMS_TO_HOLD: f"{target} holds in the new batch, but that could be chance.",
        Verdict.SEEMS_BROKEN: f"{target} is missed in the new batch, but that could be chance.",
        Verdict.BROKEN: f"{target} does not hold in the new batch, and chance is unlikely to explain it.",
        Verdict.UNKNOWN: f"{target} cannot be checked on the new batch.",
    }
    if batch.verdict == Verdict.UNKNOWN:
        detail = f"{batch.now.undefined[0].upper()}{batch.now.undefined[1:]}."
    else:
        detail = (
            f"The gap is {points(batch.now.value)} points {_likely(batch.now, points)} and the ratio "
            f"{ratio(batch.now.ratio)}. On the run’s held-out rows they were {points(batch.before.value)} and "
            f"{ratio(batch.before.ratio)}."
        )
    drifted = list(map(quoted, batch.drift["column"][batch.drift["drifted"]]))
    drift = (
        f"These have drifted: {in_a_row(drifted)}."
        if drifted
        else "No column that was compared has clearly drifted."
    )
    return Finding(leads[batch.verdict], f"{detail} {drift}")


def _mistakes(study: AttributeStudy, rate: str, truth: str, decision: str) -> Finding:
    mistakes = f"Wrong {decision} decisions"
    if study.rows.unchanged.gaps[rate].undefined:
        return Finding(
            f"{mistakes} cannot be compared.", f"Under two groups have anyone who is truly {truth}."
        )
    high, low, gap = study.rows.surest_difference(rate)
    wrong = study.rows.unchanged.rates[rate]
    if rate == "tpr":
        high, low, wrong = low, high, 1 - wrong
    names = [quoted(name) for name in study.rows.names]
    return Finding(
        f"{mistakes} are more common in {names[high]}."
        if gap.low > 0
        else f"{mistakes}: any difference could be chance.",
        f"Among people whose true outcome is {truth}, they fall on {percent(wrong[high])} of {names[high]} "
        f"and {percent(wrong[low])} of {names[low]}: a gap of {points(gap.value)} points {_likely(gap, points)}.",
    )


def _amplification(study: AttributeStudy) -> Finding:
    rows, effect = study.rows, study.rows.unchanged
    recorded, decided, change = rows.label_gap, effect.gaps["selection_rate"], effect.amplification
    verb = "about match" if abs(change) < 0.01 else "widen" if change > 0 else "narrow"
    low, high = rows.ends(effect.rates["selection_rate"])
    prevalence = rows.label_counts.rates("selection_rate")
    turned = decided.low > 0 and prevalence[low] > prevalence[high]
    return Finding(
        f"Here the decisions {verb} the gap in the true outcomes{', and turn it round' * bool(turned)}.",
        f"The highest and the lowest group are {points(recorded.value)} points apart in true outcomes "
        f"{_likely(recorded, points)}, and {points(decided.value)} in decisions {_likely(decided, points)}.",
    )


def _stand_ins(study: AttributeStudy, proxies: pd.DataFrame) -> Finding | None:
    name = study.rows.name
    # A sparse table spoils the test and not the link, so it must not hide the strongest stand-in.
    linked = proxies[proxies["p_adjusted"] < SIGNIFICANCE]["column"].head(3).tolist()
    closest = f"Most closely tied to {name}: {in_a_row(list(map(quoted, linked)))}." if linked else ""
    if study.repair is None:
        return Finding(f"Other columns are tied to {name}.", closest) if linked else None
    unrepaired = study.repair.levels[0]
    task = name if len(study.rows.names) == 2 else f"who is {quoted(unrepaired.exposed)}"
    detail = (
        f"Guessing {task} from them, a simple classifier is wrong {percent(unrepaired.ber.value)} of the "
        f"time {_likely(unrepaired.ber, percent)}, where a coin is wrong 50%. {closest}"
    )
    if unrepaired.ber.high < 0.5:
        return Finding(f"Other columns give {name} away, at least in part.", detail)
    return Finding(f"Taken together, the other columns show no clear trace of {name}.", detail)


def _empty_cells(study: AttributeStudy) -> Finding | None:
    if study.missing.empty:
        return None
    column = study.missing["column"].iloc[0]
    rows = study.missing[study.missing["column"] == column]
    most, least = rows.loc[rows["share_low"].idxmax()], rows.loc[rows["share_high"].idxmin()]
    if most["share_low"] <= least["share_high"]:
        return None
    return Finding(
        f"The records of {quoted(most['group'])} have more blanks in {quoted(column)}.",
        f"It is empty for {percent(most['share'])} of them, and for {percent(least['share'])} of "
        f"{quoted(least['group'])}.",
    )


def alternatives_finding(found: Alternatives) -> Finding:
    narrower = [each for each in found.candidates if each.is_surely_narrower]
    tried = f"of the {len(found.candidates)} other models tried"
    if not narrower:
        return Finding(
            f"None {tried} narrows the gap by more than chance would explain.",
            "That does not show that no model could.",
        )
    level = sum(each.effect.accuracy_change.high >= 0 for each in narrower)
    return Finding(
        f"{len(narrower)} {tried} narrow{'s' * (len(narrower) == 1)} the gap by more than chance would explain.",
        f"For {level} of those, no loss of accuracy is clear."
        if level
        else "Each of those is less accurate than the audited model.",
    )
