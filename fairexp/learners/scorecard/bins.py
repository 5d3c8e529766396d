"""Divide a column into bins, from the training rows. Columns are in the encoder's native form."""

from dataclasses import dataclass, replace
from math import ceil, floor, log10

import numpy as np
from scipy.special import xlogy

from fairexp.arrays import Floats, Ids
from fairexp.metrics.sample import Sample

FEWEST_PEOPLE = 30
MOST_BINS = 20
# A bin with more of the rows is halved even if the label does not ask for it. The ridge smooths such steps away.
LARGEST_SHARE = 0.25


@dataclass(frozen=True)
class Bins:
    """A cell falls into a slot: one between two `edges`, one for each of the `marks`, or the last, for a blank.

    A slot between edges holds its lower end. `of_slot` gives each slot's bin, as one with few people shares another's.
    A category's codes are cut by edges too, and each has its own slot. The slot `shared_with_rare` is that of its
    commonest level, if the rare levels had to join it.
    """

    edges: list[float]
    marks: list[float]
    of_slot: list[int]
    is_category: bool = False
    shared_with_rare: int | None = None

    def slots(self, cells: Floats) -> Ids:
        slots = np.searchsorted(self.edges, cells, side="right")
        for place, mark in enumerate(self.marks):
            slots[cells == mark] = len(self.edges) + 1 + place
        slots[np.isnan(cells)] = len(self.of_slot) - 1
        return slots


def shares_of_a_person(sample: Sample) -> Floats:
    """For each row. Their sum over some rows is at most the number of people in those rows."""
    return np.ones(len(sample)) if sample.people is None else 1 / np.bincount(sample.people)[sample.people]


def bins_of_category(codes: Floats, rare_codes: list[float], sample: Sample) -> Bins:
    """Bin 0 pools the levels with few people. If it has few itself, they join the commonest level."""
    levels = int(np.nanmax(codes, initial=0)) + 1
    unbinned = Bins([float(code) for code in range(1, levels + 1)], [], [0] * (levels + 2), is_category=True)
    people = np.bincount(unbinned.slots(codes), shares_of_a_person(sample), levels + 2)
    has_own_bin = people >= FEWEST_PEOPLE - 1e-9
    has_own_bin[[*(int(code) for code in rare_codes if code < levels), -2, -1]] = False
    shared = None
    if people[~has_own_bin].sum() < FEWEST_PEOPLE - 1e-9:
        shared = int(np.argmax(people * has_own_bin))
        has_own_bin[shared] = False
    return replace(unbinned, of_slot=(has_own_bin.cumsum() * has_own_bin).tolist(), shared_with_rare=shared)


def bins_of_number(cells: Floats, marks: list[float], sample: Sample) -> Bins:
    """`marks` are its codes and words. One with few people, like a rare blank, shares the median's bin."""
    people = shares_of_a_person(sample)
    weights = sample.weighted(np.ones(len(cells)))
    is_amount = ~np.isnan(cells) & ~np.isin(cells, marks)
    values, places = np.unique(cells[is_amount], return_inverse=True)
    columns = (weights, weights * sample.labels, people)
    sums = np.array([np.append(0.0, np.bincount(places, each[is_amount]).cumsum()) for each in columns])
    cuts = _cuts(*sums)
    edges = [roundest_between(values[cut - 1], values[cut]) for cut in cuts]

    of_slot = list(range(len(edges) + 1))
    of_median = int(np.searchsorted(sums[0][cuts], sums[0][-1] / 2, side="right"))
    for is_special in (*(cells == mark for mark in marks), np.isnan(cells)):
        of_slot.append(max(of_slot) + 1 if people[is_special].sum() >= FEWEST_PEOPLE - 1e-9 else of_median)
    return Bins(edges, marks, of_slot)


def roundest_between(low: float, high: float) -> float:
    """The roundest number above `low` and at most `high`: 5000 before 4500, and 4500 before 4520."""
    if low < 0 <= high:
        return 0.0
    coarsest = ceil(log10(max(abs(low), abs(high))))
    for power in range(coarsest, coarsest - 16, -1):
        for step in (10.0**power, 10.0**power / 2):
            if low < (number := float(round(floor(high / step + 1e-9) * step, 1 - power))) <= high:
                return number
    return float(high)


def _cuts(weights: Floats, positives: Floats, people: Floats) -> list[int]:
    """Places among the distinct values, from their cumulative sums. The best split is made first, as in a tree."""

    def log_likelihood(start: Ids | int, end: Ids | int) -> Floats:
        total = (weights[end] - weights[start]).clip(min=1e-300)
        hits = (positives[end] - positives[start]).clip(0, total)
        return xlogy(hits, hits / total) + xlogy(total - hits, 1 - hits / total)

    def allowed(start: int, end: int) -> Ids:
        places = np.arange(start + 1, end)
        return places[
            np.minimum(people[places] - people[start], people[end] - people[places]) >= FEWEST_PEOPLE - 1e-9
        ]

    def best_split(start: int, end: int) -> tuple[float, int]:
        places = allowed(start, end)
        if not len(places):
            return 0.0, start
        gains = log_likelihood(start, places) + log_likelihood(places, end) - log_likelihood(start, end)
        return float(gains.max()), int(places[gains.argmax()])

    # A split adds an edge and a weight, so by the Bayesian information criterion it must gain this much.
    least_gain = np.log(max(people[-1], 2)) * weights[-1] / max(people[-1], 1)
    splits = {(0, len(weights) - 1): best_split(0, len(weights) - 1)}
    while len(splits) < MOST_BINS:
        start, end = max(splits, key=splits.__getitem__)
        gain, place = splits[start, end]
        if gain <= least_gain:
            wide = [each for each in splits if np.ptp(weights[list(each)]) > LARGEST_SHARE * weights[-1]]
            wide = [each for each in wide if len(allowed(*each))]
            if not wide:
                break
            start, end = wide[0]
            places = allowed(start, end)
            place = int(places[np.abs(weights[places] - (weights[start] + weights[end]) / 2).argmin()])
        del splits[start, end]
        splits |= {each: best_split(*each) for each in ((start, place), (place, end))}
    return sorted(start for start, _ in splits if start)
