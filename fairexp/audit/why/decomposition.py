"""Split each group's gap into a part for each control, and the rest (pooled Oaxaca-Blinder; Jann 2008).

The outcome is regressed on the controls and the groups together. A control's part is the difference of its means
times its coefficients, and the group's coefficient is what stays unexplained. The parts add up to the raw gap.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from fairexp.arrays import Floats, Ids
from fairexp.audit.cells.estimates import CONFIDENCE, RISK
from fairexp.audit.sources.attributes import Attribute, answered
from fairexp.audit.sources.audited import AuditedDecisions
from fairexp.audit.why.controls import Control
from fairexp.audit.why.regression import SEPARATED, Design, Fit, independent_columns, least_squares, logistic

RAW, UNEXPLAINED = "(raw)", "(unexplained)"
AMOUNT, LOG, RATE, LOGIT = "amount", "log", "rate", "logit"

Row = dict[str, Any]


def measure_of(scale: str) -> str:
    """The name in the table of findings."""
    return f"explained_{scale}"


def gap_row(term: str, gap: float, variance: float) -> Row:
    reach = -ndtri(RISK / 2) * np.sqrt(variance)
    return {
        "term": term,
        "gap": gap,
        "gap_low": gap - reach,
        "gap_high": gap + reach,
        "confidence": CONFIDENCE,
    }


@dataclass(frozen=True, eq=False)
class Pair:
    """A group and the reference, as masks over the rows of a design."""

    design: Design
    is_own: np.ndarray
    is_reference: np.ndarray

    @cached_property
    def signed_shares(self) -> Floats:
        """The weights that turn a column into the group's mean less the reference's."""
        own, other = (self.design.weights * each for each in (self.is_own, self.is_reference))
        return own / own.sum() - other / other.sum()

    @property
    def sizes(self) -> Row:
        people = self.design.people
        own, other = (
            each.sum() if people is None else len(np.unique(people[each]))
            for each in (self.is_own, self.is_reference)
        )
        return {"n": self.is_own.sum(), "people": min(own, other), "reference_n": self.is_reference.sum()}

    def difference(self, values: Floats) -> tuple[float, float]:
        """Of the two means, with its variance."""
        shares = self.signed_shares
        own, other = (abs(shares[each]) @ values[each] for each in (self.is_own, self.is_reference))
        return own - other, self.design.variance_of_sum(shares * (values - np.where(self.is_own, own, other)))


def parts_of(
    audited: AuditedDecisions, attribute: Attribute, reference: str, controls: list[Control]
) -> Iterator[Row]:
    """Each scale, group and term. People of unknown group, or who gave no answer, are in no regression."""
    names, sample = attribute.groups.names, attribute.sample
    is_group = np.append(answered(attribute.groups) | (np.array(names) == reference), False)
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    is_used = is_group[attribute.groups.codes[audited.scored]] & (weights[audited.scored] > 0)
    rows = audited.scored[is_used]
    codes = attribute.groups.codes[rows]
    others = [code for code in np.unique(codes) if names[code] != reference]
    if not others or len(others) == len(np.unique(codes)):
        return
    controls = [each.take(rows) for each in controls if each.name not in attribute.columns]
    people = None if sample.people is None else sample.people[rows]
    pooled = _Pooled.of(controls, codes, others, weights[rows] / weights[rows].mean(), people)
    for scale, outcome in _outcomes(audited, is_used).items():
        fit = (logistic if scale == LOGIT else least_squares)(pooled.design, outcome)
        for code in others:
            pair = Pair(pooled.design, codes == code, codes == names.index(reference))
            found = (
                pooled.on_the_logit(fit, code) if scale == LOGIT else pooled.parts(fit, outcome, pair, code)
            )
            place = {"measure": measure_of(scale), "group": names[code], "reference": reference} | pair.sizes
            yield from (place | each for each in found)


def _outcomes(audited: AuditedDecisions, is_used: np.ndarray) -> dict[str, Floats]:
    if not audited.is_of_amounts:
        return dict.fromkeys((RATE, LOGIT), 1.0 * (audited.decisions == audited.wanted)[is_used])
    amounts = audited.scores[audited.scored][is_used]
    return {AMOUNT: amounts} | ({LOG: np.log(amounts)} if amounts.min() > 0 else {})


@dataclass(frozen=True, eq=False)
class _Pooled:
    """`blocks` has each control's columns in the design. `columns` has each group's, if its coefficient can be told."""

    design: Design
    controls: list[Control]
    blocks: list[np.ndarray]
    columns: dict[int, int]

    @classmethod
    def of(
        cls, controls: list[Control], codes: Ids, others: list[int], weights: Floats, people: Ids | None
    ) -> "_Pooled":
        """What two controls have in common goes to the one that is listed first."""
        groups = sparse.hstack([sparse.csc_array(1.0 * (codes == code)[:, None]) for code in others])
        parts = [sparse.csr_array(np.ones((len(codes), 1))), *(each.columns for each in controls), groups]
        X = sparse.hstack(parts, format="csr")
        is_kept, dependence = independent_columns(Design(X, weights, people).gram(weights))
        owners = np.repeat(np.arange(len(parts)), [each.shape[1] for each in parts])[is_kept]
        # Where the controls tell which group someone is in, that group has no coefficient of its own.
        is_told = np.zeros(len(is_kept), dtype=bool)
        is_told[is_kept] = (abs(dependence) < 1e-6).all(axis=1)
        places = is_kept.cumsum() - 1
        columns = zip(others, places[-len(others) :], is_told[-len(others) :], strict=True)
        return cls(
            Design(X[:, is_kept], weights, people),
            controls,
            [owners == place for place in range(1, len(controls) + 1)],
            {code: int(place) for code, place, told in columns if told},
        )

    def parts(self, fit: Fit, outcome: Floats, pair: Pair, code: int) -> Iterator[Row]:
        yield gap_row(RAW, *pair.difference(outcome))
        X, is_in_pair = self.design.X, pair.is_own | pair.is_reference
        differences = X.T @ pair.signed_shares
        for control, block in zip(self.controls, self.blocks, strict=True):
            part, variance_of_means = pair.difference(X @ (fit.coefficients * block))
            variance = variance_of_means + fit.robust_variance(differences * block)
            row = gap_row(control.name, part if code in self.columns else np.nan, variance)
            yield row | {"tells_of_group": control.take(is_in_pair).tells_of(pair.is_own[is_in_pair])}
        if code not in self.columns:
            yield gap_row(UNEXPLAINED, np.nan, np.nan) | {"share_compared": 0.0}
            return
        contrast = self._contrast(code)
        # Of what the rows could tell of the gap with no controls, the share that is left with them.
        without_controls = sum(
            1 / self.design.weights[each].sum() for each in (pair.is_own, pair.is_reference)
        )
        overlap = {"share_compared": without_controls / fit.model_variance(contrast)}
        yield (
            gap_row(UNEXPLAINED, fit.coefficients[self.columns[code]], fit.robust_variance(contrast))
            | overlap
        )

    def on_the_logit(self, fit: Fit, code: int) -> Iterator[Row]:
        """Its coefficients have no parts that add up. Only weights and people call for a sandwich here."""
        if code not in self.columns or abs(fit.coefficients[self.columns[code]]) > SEPARATED:
            yield gap_row(UNEXPLAINED, np.nan, np.nan)
            return
        contrast = self._contrast(code)
        is_plain = self.design.people is None and not np.ptp(self.design.weights)
        variance = fit.model_variance(contrast) if is_plain else fit.robust_variance(contrast)
        yield gap_row(UNEXPLAINED, fit.coefficients[self.columns[code]], variance)

    def _contrast(self, code: int) -> Floats:
        return 1.0 * (np.arange(self.design.X.shape[1]) == self.columns[code])
