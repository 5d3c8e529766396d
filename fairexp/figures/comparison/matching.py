"""A method's result at a given gap, from models that are chosen without the test rows.

Grids differ between methods and seeds, so no stored model need have that very gap, and the result is interpolated
between two neighbours. For a mean over rows, that is the result of choosing between them by lot. A trade-off
curves, so the chord sags below it: a small sag widens the interval, and a large one leaves no result.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np

from fairexp.figures.comparison.paired import RowNoise, reach_of_interval

# A match's reach is the geometric mean of its distances, in gap, to its two neighbours.
SAFE_REACH = 0.01
MOST_REACH = 0.03
MOST_SAG = 0.001  # in accuracy, for a reach between those two
MOST_OVERSHOOT = 0.005  # of the gap, by a grid's first model
MOST_STEP_TO_FAILURE = 0.3  # as a share of the lam that fails
ADVISED_STEP = 0.02
FEWEST_PARTS = 4
MOST_PARTS = 10


@dataclass(frozen=True)
class Point:
    """One sound model. `dial` is its lam, tolerance or ratio, and `value` its metric on the test rows.

    The `chosen` numbers are those of the rows that choose. `serves` is the widest gap for which a looser dial
    is not to be had or not asked for: any, at lam=0, and a run's own tolerance.
    """

    dial: float
    serves: float
    chosen_gap: float
    chosen_accuracy: float
    chosen_value: float
    gap: float
    value: float
    noise: Callable[[], RowNoise | None]


class Sag(NamedTuple):
    """How far a chord may fall short of its curve.

    `parabola` is the sag of one that has its vertex at the first model and runs through the inner neighbour.
    `knee` is what an outer neighbour above that parabola adds, as where accuracy holds up and then collapses.
    """

    parabola: float = 0.0
    knee: float = 0.0


NO_SAG = Sag()


def mean_sag(sags: Iterable[Sag]) -> float:
    """Knees keep their sign until they are averaged, so that noise cancels."""
    parabola, knee = np.mean(list(sags), axis=0)
    return float(parabola + max(knee, 0))


@dataclass(frozen=True)
class Match:
    """One seed's models at a gap, each with its share. It lies between two `dials`, whose gaps are `width` apart."""

    curve: "Curve"
    shares: Sequence[tuple[Point, float]]
    dials: tuple[float, float]
    width: float = 0.0
    reach: float = 0.0
    sag: Sag = NO_SAG
    sag_in_accuracy: Sag = NO_SAG

    def mixed(self, name: str) -> float:
        return sum(share * getattr(point, name) for point, share in self.shares) if self.shares else np.nan

    def noise(self) -> RowNoise | None:
        own = [(noise, share) for point, share in self.shares if (noise := point.noise())]
        if not own:
            return None
        return RowNoise(own[0][0].units, np.sum([share * noise.parts for noise, share in own], axis=0))


@dataclass(frozen=True)
class Curve:
    """One seed's sound models, from the least constrained on. The lam after the last, if unsound, is `fails_at`.

    `trial` gives its values of the keys that are tuned.
    """

    points: Sequence[Point]
    fails_at: float | None = None
    trial: str = ""

    @property
    def gaps(self) -> list[float]:
        """On the rows that choose, where even the unconstrained model's may have the other sign."""
        sign = -1 if self.points and self.points[0].serves and self.points[0].chosen_gap < 0 else 1
        return [sign * point.chosen_gap for point in self.points]

    def at(self, gap: float) -> Match | None:
        """Where the curve first comes within `gap`, or None if it never does."""
        gaps = self.gaps
        points = self.points
        place = next((place for place, each in enumerate(gaps) if each <= gap), None)
        if place is None:
            last = points[-1].dial if points else 0.0
            if self.fails_at and self.fails_at - last > MOST_STEP_TO_FAILURE * self.fails_at:
                return Match(self, [], (last, self.fails_at), reach=np.inf)
            return None
        inner = points[place]
        if place == 0:
            overshoots = gap > inner.serves and gap - gaps[0] > MOST_OVERSHOOT
            dials = (inner.dial, gap + ADVISED_STEP) if inner.serves else (0.0, inner.dial)
            return Match(self, [(inner, 1.0)], dials, reach=np.inf if overshoots else 0.0)
        first = points[0]
        outer = points[place - 1]
        above = gaps[place - 1] - gap
        below = gap - gaps[place]
        shares = below / (above + below), above / (above + below)
        near = gaps[0] - gaps[place - 1]
        far = gaps[0] - gaps[place]

        def sag(name: str) -> Sag:
            to_outer, to_inner = (getattr(first, name) - getattr(point, name) for point in (outer, inner))
            knee = np.sign(to_inner) * (to_inner * (near / far) ** 2 - to_outer)
            return Sag(abs(to_inner) * above * below / far**2, shares[0] * shares[1] * knee)

        return Match(
            self,
            list(zip((outer, inner), shares, strict=True)),
            (outer.dial, inner.dial),
            above + below,
            np.sqrt(above * below),
            sag("value" if np.isnan(first.chosen_value) else "chosen_value"),
            sag("chosen_accuracy"),
        )


def best_match(trials: Sequence[Curve], gap: float, better: int) -> Match | None:
    """The trial that is best on the rows that choose. One with a coarse grid gets the benefit of the doubt."""

    def merit(match: Match) -> float:
        return np.nan_to_num(better * match.mixed("chosen_value") + mean_sag([match.sag]), nan=-np.inf)

    return max(filter(None, (curve.at(gap) for curve in trials)), key=merit, default=None)


@dataclass(frozen=True)
class Matched:
    """One method at one gap: a match for each seed that comes within it."""

    by_seed: Mapping[int, Match]

    def values(self, name: str) -> np.ndarray:
        return np.array([match.mixed(name) for match in self.by_seed.values()])

    @property
    def is_too_coarse(self) -> bool:
        """Judged on the mean over seeds, as that is what a sag would bias."""
        matches = self.by_seed.values()
        if not matches:
            return False
        reach = np.sqrt(np.mean([match.reach**2 for match in matches]))
        sag = mean_sag(match.sag_in_accuracy for match in matches)
        return bool(reach > MOST_REACH or (reach > SAFE_REACH and sag > MOST_SAG))

    @property
    def is_known(self) -> bool:
        return bool(self.by_seed) and not self.is_too_coarse and not np.isnan(self.values("value")).any()

    def dials_to_add(self) -> list[float]:
        """They divide the stretch in which the seeds that lack models cross the gap."""
        matches = [match for match in self.by_seed.values() if match.reach > SAFE_REACH]
        ends = [dial for match in matches for dial in match.dials]
        parts = np.clip(ceil(max(match.width for match in matches) / ADVISED_STEP), FEWEST_PARTS, MOST_PARTS)
        grids = [{match.curve.fails_at, *(point.dial for point in match.curve.points)} for match in matches]
        evenly = {float(f"{dial:.3g}") for dial in np.linspace(min(ends), max(ends), parts + 1)}
        return sorted(evenly - set.intersection(*grids))

    def difference(self, other: "Matched", confidence: float) -> dict[str, float]:
        """Over the seeds that both have, if both have a result."""
        pairs = [(own, other.by_seed[seed]) for seed, own in self.by_seed.items() if seed in other.by_seed]
        if not (pairs and self.is_known and other.is_known):
            return {}
        differences = np.array([a.mixed("value") - b.mixed("value") for a, b in pairs])
        noises = [(ours, theirs) for a, b in pairs if (ours := a.noise()) and (theirs := b.noise())]
        sag = max(mean_sag(match.sag for match in side) for side in zip(*pairs, strict=True))
        middle = differences.mean()
        reach = reach_of_interval(differences, noises, confidence) + sag
        return {
            "paired_seeds": len(pairs),
            "difference": middle,
            "difference_low": middle - reach,
            "difference_high": middle + reach,
            "gap_difference": float(np.mean([abs(a.mixed("gap")) - abs(b.mixed("gap")) for a, b in pairs])),
        }
