"""Rows of the table of findings: one group against another, with its intervals and tests."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from fairexp.arrays import Floats
from fairexp.audit.cells.estimates import RISK, Estimates, Tally, lowest_excess
from fairexp.audit.cells.measures import Measure
from fairexp.audit.findings.reference import FEWEST_PEOPLE, Reference
from fairexp.audit.sources.attributes import Attribute
from fairexp.metrics.counts import share
from fairexp.metrics.ratios import FOUR_FIFTHS, fisher_p, holm, lower_ratio_limit, pooled_z, ratio_of

ALL = "(all)"  # the level, or the period, of a row that pools them all
HELD_OUT = "(held-out rows)"  # the period of the rows that a batch is set beside
MERGED_NAME = f"(groups of under {FEWEST_PEOPLE} people)"

# The kinds of row. A GROUP row compares with the reference, and a PAIR row with another group.
# A MERGED row adds up the smallest groups. A CHANGE row compares a group with itself in a run's held-out rows.
# A PART row has one term of a gap.
GROUP, PAIR, MERGED, CHANGE, PART = "group", "pair", "merged", "change", "part"

# A row's status, against its measure's mark. The first allows for every pair that was tried.
SURELY_UNDER, UNDER, NOT_UNDER = "surely_under", "under", "not_under"
REFERENCE, NO_GROUP, UNDEFINED, WITHHELD = "reference", "no_group", "undefined", "withheld"

Places = tuple[NDArray[np.intp], ...]  # indexes of the period, the level and the group


@dataclass(frozen=True, eq=False)
class Grid:
    """One measure by one attribute, in each of some periods and levels.

    A measure that is held against a mark has a `sure_tail`: the risk that each of its pairs is tested at.
    """

    attribute: Attribute
    measure: Measure
    tally: Tally
    reference: Reference
    periods: tuple[str, ...] = (ALL,)
    levels: tuple[str, ...] = (ALL,)
    sure_tail: float | None = None

    @cached_property
    def names(self) -> NDArray[Any]:
        return np.array(self.attribute.group_names, dtype=object)

    @cached_property
    def is_testable(self) -> NDArray[np.bool_]:
        return (
            self.reference.is_group & (self.tally.people >= FEWEST_PEOPLE) & (self.tally.estimates.sizes > 0)
        )

    @property
    def pairs_by_period(self) -> NDArray[np.intp]:
        groups = self.is_testable.sum(axis=2)
        return (groups * (groups - 1) // 2).sum(axis=1)

    def group_rows(self) -> pd.DataFrame:
        """Every group that has people, against the reference."""
        places = np.nonzero(self.tally.n > 0)
        tails = RISK / 2 / self._rival_references()[places[2]]
        rows = self._rows(places, np.full(len(places[0]), self.reference.code), tails)
        tested = rows["p"].where(self.is_testable[places])
        by_slice = tested.groupby([places[0], places[1]])
        return rows.assign(kind=GROUP, p_adjusted=by_slice.transform(lambda p: holm(p.to_numpy())))

    def pair_rows(self, places: Places, others: NDArray[np.intp]) -> pd.DataFrame:
        """These pairs were picked from all pairs, so their intervals and p-values allow for all of them."""
        tail = self.sure_tail or tail_for(int(self.pairs_by_period.max()))
        rows = self._rows(places, others, np.full(len(others), tail))
        return rows.assign(kind=PAIR, p_adjusted=(rows["p"] * RISK / tail).clip(upper=1))

    def pairs_surely_under(self) -> tuple[Places, NDArray[np.intp]]:
        """Each group that is surely under the mark against a group other than the reference, and that group."""
        estimates = self.tally.estimates
        excess = self.sure_shortfall(
            estimates[..., :, None], estimates[..., None, :], self.measure.mark, self.sure_tail
        )
        is_under = (excess > 0) & self.is_testable[..., None, :] & self.is_testable[..., :, None]
        if not self.measure.is_rate:  # any two large groups differ, so a group's surest shortfall is enough
            surest = np.where(is_under, excess, 0).argmax(axis=-1)[..., None]
            is_under &= (np.arange(len(self.names)) == surest) & ~is_under[..., [self.reference.code]]
        is_under[..., self.reference.code] = False
        *places, others = np.nonzero(is_under)
        return tuple(places), others

    def sure_shortfall(self, own: Estimates, other: Estimates, mark: float, tail: Any) -> Floats:
        """The least by which a group is worse off than `mark` times another."""
        high, low = (own, other) if self.measure.is_better_low else (other, own)
        return lowest_excess(high, low, mark, tail)

    def _rival_references(self) -> NDArray[np.intp]:
        """For each group, how many groups could have been its reference.

        The highest of several alike groups is high partly by luck, so an interval's risk is shared among them.
        """
        if self.tally.n.shape[:2] != (1, 1):  # other rows chose the reference
            return np.ones(len(self.names), dtype=np.intp)
        estimates = self.tally.estimates[0, 0]
        could_be_higher = self.sure_shortfall(estimates, estimates[self.reference.code], 1.0, RISK / 2) <= 0
        is_rival = self.reference.candidates & could_be_higher
        is_rival[self.reference.code] = False
        return 1 + is_rival.sum() - is_rival

    def _rows(self, places: Places, others: Any, tails: Floats) -> pd.DataFrame:
        period, level, group = places
        sure_tail = self.sure_tail
        own, other = self.tally[places], self.tally[period, level, others]
        low, high = own.estimates.limits(RISK / 2)
        is_known = group < len(self.names) - 1
        rows = pd.DataFrame(
            {
                "attribute": self.attribute.name,
                "measure": self.measure.name,
                "period": np.array(self.periods, dtype=object)[period],
                "level": np.array(self.levels, dtype=object)[level],
                "group": self.names[group],
                "reference": np.where(is_known, self.names[others], None),
                "n": own.n,
                "people": own.people,
                "selected": own.selected,
                "estimate": own.estimates.values,
                "estimate_low": np.where(is_known, low, np.nan),
                "estimate_high": np.where(is_known, high, np.nan),
                "effective_n": own.estimates.sizes,
                "reference_n": np.where(is_known, other.n, np.nan),
                "reference_estimate": np.where(is_known, other.estimates.values, np.nan),
                "reference_effective_n": np.where(is_known, other.estimates.sizes, np.nan),
            }
        )
        if own.estimates.variances is not None and other.estimates.variances is not None:
            rows["std_error"] = np.sqrt(own.estimates.variances)
            rows["reference_std_error"] = np.sqrt(other.estimates.variances)
        if sure_tail is not None:  # so that no interval is wider than the test behind its status
            tails = np.maximum(tails, sure_tail)
        rows = with_tests(with_intervals(rows, tails, self.measure), self.measure.is_rate)
        status = np.where(rows["ratio"].isna(), UNDEFINED, "")
        if sure_tail is not None:
            is_sure = self.sure_shortfall(own.estimates, other.estimates, self.measure.mark, sure_tail) > 0
            is_sure &= self.is_testable[places] & self.is_testable[period, level, others]
            choices = [rows["ratio"].isna(), is_sure, rows["ratio"] < FOUR_FIFTHS]
            if not self.measure.is_rate:  # a mean of 0 or less has no ratio, but it has a gap
                is_worse = (rows["gap"] > 0) if self.measure.is_better_low else (rows["gap"] < 0)
                choices = [rows["gap"].isna(), is_sure, is_worse]
            status = np.select(choices, [UNDEFINED, SURELY_UNDER, UNDER], NOT_UNDER)
        status = np.where(group == others, REFERENCE, status)
        return rows.assign(status=np.where(self.reference.is_group[group], status, NO_GROUP))


def tail_for(pairs: int) -> float:
    """Bonferroni's correction. A single pair is judged by the end of its usual two-sided interval."""
    return RISK / max(pairs, 2)


def with_intervals(rows: pd.DataFrame, tails: Floats, measure: Measure) -> pd.DataFrame:
    """The ratio and the gap of each row's two estimates. `tails` is the risk on each side of their intervals.

    Where less is better the ratio is turned over, so that a group that is worse off is always under 1.
    """
    is_rate = measure.is_rate
    own, other = _sides(rows, is_rate)
    (own_low, own_high), (other_low, other_high) = own.limits(tails), other.limits(tails)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio_low = lower_ratio_limit(own.values, own_low, other.values, other_high)
        ratio_high = 1 / lower_ratio_limit(other.values, other_low, own.values, own_high)
    gaps = own.values - other.values
    if is_rate:
        gap_low, gap_high = lowest_excess(own, other, 1.0, tails), -lowest_excess(other, own, 1.0, tails)
    else:
        std_errors, degrees_of_freedom = _welch(own, other)
        reach = -stdtrit(degrees_of_freedom, tails) * std_errors
        gap_low, gap_high = gaps - reach, gaps + reach
    ratios = ratio_of(own.values, other.values)
    if not is_rate:
        ratios = np.where((own.values > 0) & (other.values > 0), ratios, np.nan)
    if measure.is_better_low:
        with np.errstate(divide="ignore"):
            ratios, ratio_low, ratio_high = 1 / ratios, 1 / ratio_high, 1 / ratio_low
    is_compared = (rows["group"] != rows["reference"]).to_numpy()
    has_ratio = is_compared & ~np.isnan(ratios)
    return rows.assign(
        ratio=ratios,
        ratio_low=np.where(has_ratio, ratio_low, np.nan),
        ratio_high=np.where(has_ratio, ratio_high, np.nan),
        gap=gaps,
        gap_low=np.where(is_compared, gap_low, np.nan),
        gap_high=np.where(is_compared, gap_high, np.nan),
        confidence=1 - 2 * tails,
    )


def with_tests(rows: pd.DataFrame, is_rate: bool) -> pd.DataFrame:
    """Fisher's exact test for rates, and Welch's t-test for means."""
    own, other = _sides(rows, is_rate)
    is_compared = (rows["group"] != rows["reference"]).to_numpy() & (other.sizes > 0)
    if is_rate:
        counts = own.hits, own.sizes, other.hits, other.sizes
        z, p = pooled_z(*counts), np.full(len(rows), np.nan)
        p[is_compared] = [fisher_p(*table) for table in np.transpose(counts)[is_compared].tolist()]
    else:
        std_errors, degrees_of_freedom = _welch(own, other)
        z = share(own.values - other.values, std_errors)
        p = 2 * stdtr(degrees_of_freedom, -np.abs(z))
    return rows.assign(z=np.where(is_compared, z, np.nan), p=np.where(is_compared, p, np.nan))


def _sides(rows: pd.DataFrame, is_rate: bool) -> tuple[Estimates, Estimates]:
    def side(prefix: str) -> Estimates:
        values, sizes = (rows[f"{prefix}{name}"].to_numpy(float) for name in ("estimate", "effective_n"))
        variances = None if is_rate else rows[f"{prefix}std_error"].to_numpy(float) ** 2
        return Estimates(values, np.nan_to_num(sizes), variances)

    return side(""), side("reference_")


def _welch(own: Estimates, other: Estimates) -> tuple[Floats, Floats]:
    """The standard error of a difference of means, and its Welch-Satterthwaite degrees of freedom."""
    assert own.variances is not None and other.variances is not None
    variances = own.variances + other.variances
    parts = share(own.variances**2, own.sizes - 1) + share(other.variances**2, other.sizes - 1)
    return np.sqrt(variances), np.where(variances == 0, np.inf, share(variances**2, parts))
