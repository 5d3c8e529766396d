"""The main findings for one attribute, in plain words. They describe, and never give a verdict."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairexp.audit.outcomes import FOUR_FIFTHS, RATES, Estimate
from fairexp.audit.page.wording import LabelWords, in_a_row, percent, points, quoted, ratio
from fairexp.audit.proxies import SIGNIFICANCE
from fairexp.audit.study import AttributeStudy
from fairexp.groups import SELECTION, conditions_of
from fairexp.metrics.counts import share
from fairexp.metrics.gaps import Gap


@dataclass(frozen=True)
class Finding:
    lead: str
    detail: str


def findings_of(study: AttributeStudy, proxies: pd.DataFrame, words: LabelWords) -> list[Finding]:
    found = [
        ratio_finding(study, words),
        _mistakes(study, "fpr", truth=words.negative, decision=words.positive),
        _mistakes(study, "tpr", truth=words.positive, decision=words.negative),
        _amplification(study),
        _stand_ins(study, proxies),
        _empty_cells(study),
    ]
    return [finding for finding in found if finding]


def _likely(estimate: Estimate | Gap, write: Callable[[float], str]) -> str:
    return f"(likely {write(estimate.low)} to {write(estimate.high)})"


def ratio_finding(study: AttributeStudy, words: LabelWords) -> Finding:
    found = study.audited.ratio
    if np.isnan(found.value):
        return Finding(f"No one in these groups gets {words.wanted}.", "So there is no ratio to measure.")
    shares = share(*study.audited.wanted_fraction)
    low, high = (quoted(study.attribute.groups.names[code]) for code in study.audited.ends(shares))
    side = "below" if found.value < FOUR_FIFTHS else "at" if found.value == FOUR_FIFTHS else "above"
    if found.low < FOUR_FIFTHS < found.high:
        doubt = "With this many people, the true ratio could lie on either side of it."
    else:
        doubt = "So is the whole of that range." + " That does not rule out harm." * (side != "below")
    as_often = 100 * float(ratio(found.value))
    return Finding(
        f"People in {low} get {words.wanted} {as_often:g}% as often as people in {high}.",
        f"That ratio, {ratio(found.value)} {_likely(found, ratio)}, is {side} the four-fifths mark that is "
        f"often used as a warning sign. {doubt}",
    )


def _mistakes(study: AttributeStudy, rate: str, truth: str, decision: str) -> Finding:
    gap, mistakes = study.audited.gaps[rate], f"Wrong {decision} decisions"
    if gap.undefined:
        return Finding(
            f"{mistakes} cannot be compared.", f"Under two groups have anyone who is truly {truth}."
        )
    rates = study.audited.counts.rates(conditions_of(RATES[rate])[0])
    wrong = rates if rate == "fpr" else 1 - rates
    low, high = study.audited.ends(wrong, rate)
    names = [quoted(name) for name in study.attribute.groups.names]
    # Among many groups, the pair that is surely different need not be the pair that is furthest apart.
    where = f"are more common in {names[high]}" if len(names) == 2 else "are more common in some groups"
    return Finding(
        f"{mistakes} {where}." if gap.low > 0 else f"{mistakes}: any difference could be chance.",
        f"Among people whose true outcome is {truth}, they fall on {percent(wrong[high])} of {names[high]} "
        f"and {percent(wrong[low])} of {names[low]}: a gap of {points(gap.value)} points "
        f"{_likely(gap, points)}.",
    )


def _amplification(study: AttributeStudy) -> Finding:
    recorded, decided = study.yardstick.label_gap, study.audited.gaps["selection_rate"]
    change, sizes = study.audited.amplification, study.yardstick.sizes
    verb = "about match" if abs(change) < 0.01 else "widen" if change > 0 else "narrow"
    low, high = study.audited.ends(study.audited.counts.rates(SELECTION))
    prevalence = share(sizes[:, 1], sizes.sum(axis=1))
    turned = decided.low > 0 and prevalence[low] > prevalence[high]
    return Finding(
        f"Here the decisions {verb} the gap in the true outcomes{', and turn it round' * bool(turned)}.",
        f"The groups are {points(recorded.value)} points apart in true outcomes {_likely(recorded, points)}, "
        f"and {points(decided.value)} in decisions {_likely(decided, points)}.",
    )


def _stand_ins(study: AttributeStudy, proxies: pd.DataFrame) -> Finding | None:
    if study.repair is None:
        return None
    name, unrepaired = study.attribute.name, study.repair.levels[0]
    task = name if len(study.attribute.groups.names) == 2 else f"who is {quoted(unrepaired.exposed)}"
    detail = (
        f"Guessing {task} from them, a simple classifier is wrong {percent(unrepaired.ber.value)} of the "
        f"time {_likely(unrepaired.ber, percent)}, where a coin is wrong 50%."
    )
    # A sparse table spoils the test and not the link, so it must not hide the strongest stand-in.
    if linked := proxies[proxies["p_adjusted"] < SIGNIFICANCE]["column"].head(3).tolist():
        detail += f" Most closely tied to {name}: {in_a_row(list(map(quoted, linked)))}."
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
