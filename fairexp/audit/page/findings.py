"""The main findings, in plain words. They describe, and never give a verdict."""

import numpy as np

from fairexp.audit.findings.effects import RISK
from fairexp.audit.findings.headline import Headline, Standing
from fairexp.audit.findings.paired import PairRatio
from fairexp.audit.findings.proxies import SIGNIFICANCE
from fairexp.audit.findings.within import Within
from fairexp.audit.page.wording import (
    Finding,
    LabelWords,
    as_often,
    in_a_row,
    likely,
    percent,
    points,
    quoted,
    ratio,
    sentences,
    thousands,
)
from fairexp.audit.study import AttributeStudy, Audit
from fairexp.metrics.probable import ProbableCounts
from fairexp.metrics.ratios import FOUR_FIFTHS, ratio_of

# With fewer of a group's people in levels that hold the other group too, the adjusted ratio says so.
MOST_ARE_COMPARED = 0.9


def ratio_findings(audit: Audit) -> dict[str, Finding]:
    """By attribute, the surest serious finding first."""
    words = LabelWords.of(audit)
    found = {
        each.attribute.name: _ratio(each, words, audit.within.get(each.attribute.name))
        for each in audit.headlines
    }
    nobody = Finding(
        f"No one in these groups gets {words.wanted}, or there is only one group.", "So there is no ratio."
    )
    return found | {each.attribute.name: nobody for each in audit.impacts if each.attribute.name not in found}


def other_findings(audit: Audit, study: AttributeStudy) -> list[Finding]:
    words, found = LabelWords.of(audit), list[Finding | None]()
    if audit.audited.has_labels:
        mistakes = [
            _mistakes(study, "tpr", truth=words.positive, decision=words.negative),
            _mistakes(study, "fpr", truth=words.negative, decision=words.positive),
        ]
        found += [*mistakes[:: 1 if audit.audited.wanted else -1], _amplification(study)]
    return [finding for finding in (*found, _predictability(study), _empty_cells(study)) if finding]


def stand_ins(audit: Audit) -> Finding | None:
    # A sparse table spoils the test and not the link, so it must not hide the strongest stand-in.
    linked = audit.proxies[audit.proxies["p_adjusted"] < SIGNIFICANCE].groupby("attribute", sort=False)[
        "column"
    ]
    named = [f"For {name}: {in_a_row(list(map(quoted, columns.head(3))))}." for name, columns in linked]
    return Finding("Other columns stand in for the groups.", " ".join(named)) if named else None


def _ratio(headline: Headline, words: LabelWords, within: Within | None) -> Finding:
    impact, found, pair = headline.impact, headline.ratio, (headline.group, headline.other)
    low, high = (quoted(impact.names[code]) for code in pair)
    own, other = (f"{percent(impact.rates[code])} of {thousands(impact.sizes[code])}" for code in pair)
    if found.value > 0:
        lead = f"People in {low} get {words.wanted} {as_often(found.value)} as people in {high}"
        shares = f"The shares are {own} and {other}."
    else:
        lead = (
            f"No one in {low} gets {words.wanted}, while {percent(impact.rates[headline.other])} of {high} do"
        )
        shares = (
            f"That is none of {thousands(impact.sizes[headline.group])} people, so their true share is likely "
            f"at most {percent(headline.highest_rate)}."
        )
    side = "below" if found.value < FOUR_FIFTHS else "at" if found.value == FOUR_FIFTHS else "above"
    mark = (
        f"The {'pooled ratio' if within else 'ratio'}, {ratio(found.value)} {likely(found, ratio)}, is {side} the "
        "four-fifths mark that is often used as a warning sign."
    )
    if within and found.value > 0 and np.isfinite(adjusted := within.adjusted(*pair).ratio.value):
        lead += f": a ratio of {ratio(found.value)} pooled, and {ratio(adjusted)} within each {within.title}"
    detail = sentences(shares, mark, _doubt(headline), _weighted(headline), _also(headline))
    more = _within(headline, within) if within else "", _nameless(headline)
    return Finding(f"{lead}.", detail, tuple(filter(None, more)))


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
    impact = headline.impact
    others = impact.table.index.isin(np.flatnonzero(impact.answered)) & (impact.table.index != headline.group)
    under = impact.table[(impact.table["ratio"] < FOUR_FIFTHS) & others].sort_values("ratio_high")
    named = [
        f"{quoted(row.group)} ({ratio(row.ratio)}{', which could be chance' if row.ratio_high >= 1 else ''})"
        for row in under.itertuples()
    ]
    against = quoted(impact.names[impact.reference])
    return f"Also under the mark, against {against}: {in_a_row(named, 4)}." if named else ""


def _nameless(headline: Headline) -> str:
    (selected, people), (least, most) = headline.nameless, headline.bounds
    if round(people) == 0:
        return ""
    impact = headline.impact
    declined = [quoted(name) for name in np.array(impact.names)[~impact.answered & (impact.sizes > 0)]]
    unknown = ["of unknown group"] if impact.counts.rows_by_group[-1] else []
    who = " or ".join(unknown + ([f"in {in_a_row(declined, 3)}, which is no group"] if declined else []))
    count = "1 person is" if round(people) == 1 else f"{thousands(people)} people are"
    said = f"{count} {who}. They are in neither share, and {percent(selected / people)} of them get it."
    if least < FOUR_FIFTHS <= most:
        return f"{said} Their true groups could put the ratio anywhere from {ratio(least)} to {ratio(most)}."
    return said


def _within(headline: Headline, within: Within) -> str:
    impact, title = within.pooled, within.title
    found = within.adjusted(headline.group, headline.other)
    if np.isnan(found.ratio.value):
        said = [
            f"No {title} holds people of both groups of whom some are selected, so like cannot be set against like."
        ]
    else:
        spread = "" if np.isnan(found.ratio.low) else f" {likely(found.ratio, ratio)}"
        said = [f"Comparing only people in the same {title}, it is {ratio(found.ratio.value)}{spread}."]
    if found.ratio.low > headline.ratio.high:
        said.append(
            f"So the gap comes, at least in part, from who is in which {title}, which may itself be a finding."
        )
    elif found.ratio.high < headline.ratio.low:
        said.append("So pooling hides a gap.")
    if 0 < found.compared < MOST_ARE_COMPARED:
        said.append(f"Only {percent(found.compared)} of the group have anyone to be compared with.")
    if found.p_levels < RISK:
        said.append(f"The gap is not the same in every {title}.")
    others = [code for code in np.flatnonzero(impact.answered & (impact.sizes > 0)) if code != headline.group]
    adjusted = {code: within.adjusted(int(code), impact.reference).ratio for code in others}
    under = [
        f"{quoted(impact.names[code])} ({ratio(own.value)})"
        for code, own in adjusted.items()
        if own.high < FOUR_FIFTHS
    ]
    if under:
        said.append(f"Like with like, also under the mark: {in_a_row(under, 3)}.")
    places = [
        f"{quoted(impact.names[group])} in {quoted(level)} ({ratio(within.levels[level].table['ratio'][group])})"
        for level, group in within.surely_under()
    ]
    return sentences(
        *said, f"Surely under the mark within one {title}: {in_a_row(places, 3)}." if places else ""
    )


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
        f"and {percent(wrong[low])} of {names[low]}: a gap of {points(gap.value)} points {likely(gap, points)}.",
    )


def _amplification(study: AttributeStudy) -> Finding:
    """The same people have both a decision and an outcome, so the two gaps are compared as pairs."""
    rows = study.rows
    low, high = rows.ends(rows.unchanged.wanted_rates)
    pair, judged = PairRatio(rows.sample, (high, low)), int(rows.judged.sum())
    risk = RISK / (judged * (judged - 1) / 2)
    given, true = (1.0 * (each == rows.wanted) for each in (rows.decisions, rows.sample.labels))
    decided, recorded = pair.difference(given, risk), pair.difference(true, risk)
    change = pair.difference(given - np.sign(recorded.value) * true, risk)
    if decided.low > 0 > recorded.high:
        lead = "Here the decisions turn the gap in the true outcomes round."
    elif change.low > 0 or change.high < 0:
        lead = f"Here the decisions {'widen' if change.low > 0 else 'narrow'} the gap in the true outcomes."
    else:
        lead = "The gap in the decisions is within chance of the gap in the true outcomes."
    names = [quoted(rows.names[code]) for code in (high, low)]
    return Finding(
        lead,
        f"{names[0]} is {points(decided.value)} points ahead of {names[1]} in decisions, and "
        f"{points(abs(recorded.value))} {'ahead' if recorded.value >= 0 else 'behind'} in true outcomes.",
    )


def _predictability(study: AttributeStudy) -> Finding | None:
    if study.repair is None:
        return None
    name, unrepaired = study.rows.name, study.repair.levels[0]
    task = name if len(study.rows.names) == 2 else f"who is {quoted(unrepaired.exposed)}"
    detail = (
        f"Guessing {task} from them, a simple classifier is wrong {percent(unrepaired.ber.value)} of the "
        f"time {likely(unrepaired.ber, percent)}, where a coin is wrong 50%."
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
