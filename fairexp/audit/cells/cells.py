"""The cells of an audit, and each group's rates from them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd

from fairexp.arrays import Floats
from fairexp.audit.cells.estimates import Estimates, Tally
from fairexp.audit.cells.measures import ABOVE_MEDIAN, MEAN, SELECTION_RATE, Measure, measures_of
from fairexp.audit.cells.quantiles import distribution, quantile
from fairexp.audit.cells.rows import (
    LABEL,
    LEVEL,
    OUTCOME,
    PERIOD,
    PERSON,
    VALUE,
    WEIGHT,
    DecisionRows,
    in_pandas,
)
from fairexp.audit.sources.attributes import Attribute
from fairexp.audit.sources.direction import only_side_with_outcomes
from fairexp.metrics.counts import share
from fairexp.metrics.weighted import effective_size

Slices = tuple[str, ...]  # PERIOD, LEVEL, both or neither


@dataclass(frozen=True, eq=False)
class Cells:
    """Sums by every key of a cell, from one aggregation. Where people repeat, sums by person are a further one."""

    rows: DecisionRows
    _tallies: dict[tuple[str, str, Slices], Tally] = field(default_factory=dict)
    _products: dict[tuple[str, Slices], pd.DataFrame] = field(default_factory=dict)

    @cached_property
    def table(self) -> pd.DataFrame:
        """With w the weight and v the value, `wv` is the sum of w * v, and so on. `n` counts rows.

        The sums that start with `lone_` are over the rows that are a person each.
        """
        rows = self.rows
        weight = nw.col(WEIGHT) if rows.has(WEIGHT) else nw.lit(1.0, nw.Float64)
        sums = {"n": rows.people_in_row, "w": rows.weight_of_row, "ww": rows.weight_of_row * weight}
        if rows.has(VALUE):
            value = nw.col(VALUE)
            sums |= {"wv": sums["w"] * value, "wvv": sums["w"] * value * value}
            sums |= {"wwv": sums["ww"] * value, "wwvv": sums["ww"] * value * value}
        of_each_person = [name for name in sums if name == "n" or name.startswith("ww")]
        if rows.has(PERSON):
            is_lone = nw.col(PERSON).is_null().cast(nw.Float64)
            sums |= {f"lone_{name}": sums[name] * is_lone for name in of_each_person}
        table = rows.totals(sums, self._further_keys)
        if not rows.has(PERSON):
            table = table.assign(**{f"lone_{name}": table[name] for name in of_each_person})
        return table[table["n"] > 0].reset_index(drop=True)

    @cached_property
    def decided(self) -> pd.DataFrame:
        return self.table[self.table[OUTCOME] >= 0]

    @cached_property
    def n(self) -> int:
        """How many rows have a decision."""
        return round(self.decided["n"].sum())

    @cached_property
    def selected_share(self) -> float:
        return float(np.average(self.decided[OUTCOME] >= self.boundary, weights=self.decided["w"]))

    @cached_property
    def people(self) -> int | None:
        """How many different people have a decision, if some have several."""
        if not self.rows.has(PERSON):
            return None
        named = self.rows.frame.filter(self.rows.code(OUTCOME) >= 0, ~nw.col(PERSON).is_null())
        different = in_pandas(named.select(PERSON).unique().select(nw.len())).iloc[0, 0]
        return int(different + self.decided["lone_n"].sum())

    @cached_property
    def median(self) -> float:
        """Of the values of all rows that have a decision."""
        scored = self.rows.frame.filter(self.rows.code(OUTCOME) >= 0)
        values = scored.with_columns(weight=self.rows.weight_of_row).select("value", "weight")
        return quantile(*distribution(values, [0.5]), 0.5)

    @cached_property
    def measures(self) -> dict[str, Measure]:
        has_labels = bool((self.decided[LABEL] >= 0).any())
        return measures_of(self.rows, self.rows.has(VALUE), has_labels)

    @property
    def main_measure(self) -> str:
        return MEAN if self.rows.is_of_amounts else SELECTION_RATE

    @property
    def marked_measures(self) -> list[str]:
        """The main one, and the share at each other boundary of tiers."""
        return [name for name, measure in self.measures.items() if measure.is_held_to_the_mark]

    def at_boundary(self, boundary: int) -> Self:
        moved = type(self)(replace(self.rows, boundary=boundary))
        # The sums do not depend on the boundary, and on an engine they cost a pass over the rows.
        vars(moved).update({name: vars(self)[name] for name in ("table", "median") if name in vars(self)})
        return moved

    @property
    def boundary(self) -> int:
        return self.rows.boundary

    @cached_property
    def has_outcomes(self) -> bool:
        """Whether true outcomes are known for people who got either decision, so that mistakes can be measured."""
        return bool((self.decided[LABEL] >= 0).any()) and self.side_with_outcomes() is None

    def side_with_outcomes(self, period: int | None = None) -> int | None:
        """The decision, if true outcomes are known for some people who got it and hardly any who got the other."""
        cells = self.decided if period is None else self.decided[self.decided[PERIOD] == period]
        if not (cells[LABEL] >= 0).any():
            return None
        is_selected = (cells[OUTCOME] >= self.boundary).astype(int)
        made = np.bincount(is_selected, cells["n"], 2)
        return only_side_with_outcomes(np.bincount(is_selected, cells["n"] * (cells[LABEL] >= 0), 2), made)

    def shape(self, attribute: Attribute, by: Slices) -> tuple[int, int, int]:
        periods = len(self.rows.periods.names) if self.rows.periods and PERIOD in by else 1
        levels = len(self.rows.levels.names) if self.rows.levels and LEVEL in by else 1
        return periods, levels, len(attribute.groups.names) + 1

    def places(self, table: pd.DataFrame, attribute: Attribute, by: Slices, key: str | None = None) -> Any:
        """Each row's place in a flattened array by period, level and group."""
        shape = self.shape(attribute, by)
        period, level = (table[name].to_numpy() if name in by else 0 for name in (PERIOD, LEVEL))
        group = table[key or self.rows.key_of(attribute)].to_numpy() % shape[2]
        return np.ravel_multi_index(np.broadcast_arrays(period, level, group), shape)

    def tally(self, attribute: Attribute, measure: str, by: Slices = ()) -> Tally:
        key = attribute.name, measure, by
        if key not in self._tallies:
            self._tallies[key] = self._tally(attribute, self.measures[measure], by)
        return self._tallies[key]

    @property
    def _further_keys(self) -> dict[str, nw.Expr]:
        if not self.rows.has(VALUE) or self.rows.is_of_amounts:
            return {}
        return {ABOVE_MEDIAN: (nw.col(VALUE) > self.median).cast(nw.Int8)}

    def _tally(self, attribute: Attribute, measure: Measure, by: Slices) -> Tally:
        cells, shape = self.table, self.shape(attribute, by)
        places = self.places(cells, attribute, by)
        among, part = self.evaluated(measure, cells)

        def total(column: str, power: int = 0) -> Floats:
            """The sum of a column times a power of each row's part."""
            values = cells[column + "v" * power] if measure.part is None else cells[column] * part**power
            return np.bincount(places, among * values, int(np.prod(shape))).astype(float)

        n, weights, people = total("n"), total("w"), total("lone_n")
        selected = total("n", 1) if measure.is_rate else np.full(len(n), np.nan)
        means = share(total("w", 1), weights)
        if measure.is_rate and not (self.rows.has(WEIGHT) or self.rows.has(PERSON)):
            return _reshaped(shape, n, people, selected, weights, means, n)

        # The sandwich variance: the squared errors of each person's total, added up.
        centres = np.nan_to_num(means)
        squared_weights = total("lone_ww")
        squared_errors = (
            total("lone_ww", 2) - 2 * centres * total("lone_ww", 1) + centres**2 * squared_weights
        )
        opposition = np.zeros(len(n))
        if self.rows.has(PERSON):
            by_person = self._by_person(attribute, measure, by, centres, squared_errors)
            squared_errors, opposition = by_person["squared_errors"], by_person["opposition"]
            squared_weights, people = (
                squared_weights + by_person["squared_weights"],
                people + by_person["people"],
            )
        variances = share(squared_errors.clip(min=0), weights**2)
        as_people = share(weights**2, squared_weights)
        if measure.is_rate:
            sizes = effective_size(centres, variances, share(weights**2, total("ww")), as_people)
            return _reshaped(shape, n, people, selected, weights, means, sizes / (1 + opposition))
        variances *= share(as_people, (as_people - 1).round(9)) * (1 + opposition)
        return _reshaped(shape, n, people, selected, weights, means, np.nan_to_num(as_people), variances)

    @staticmethod
    def evaluated(measure: Measure, table: pd.DataFrame) -> tuple[Floats, Floats]:
        """For each row of a table with the keys of a cell: whether the measure looks at it, and its part."""
        part = measure.among if measure.part is None else measure.part
        found = nw.from_native(table).select(among=measure.among, part=part).to_pandas()
        return found["among"].to_numpy(float), found["part"].to_numpy(float)

    def _by_person(
        self, attribute: Attribute, measure: Measure, by: Slices, centres: Floats, lone_errors: Floats
    ) -> dict[str, Floats]:
        """What people with an id add to each group's variance."""
        pairs = self._pairs_of_groups(attribute, by)
        first, second = self.places(pairs, attribute, by), self.places(pairs, attribute, by, "other_group")
        number = list(self.measures).index(measure.name)
        part_part, part_whole, whole_part, whole_whole = (
            pairs[f"{one}_{other}_{number}"].to_numpy() for one, other in product(("part", "whole"), repeat=2)
        )
        covariances = part_part - centres[second] * part_whole - centres[first] * whole_part
        covariances += centres[first] * centres[second] * whole_whole
        is_same = first == second

        def of_each_group(values: Any) -> Floats:
            return np.bincount(first, values * is_same, len(centres)).astype(float)

        squared_errors = (lone_errors + of_each_group(covariances)).clip(min=0)
        # People with rows in two groups can make those rates move apart, which widens their difference.
        groups = self.shape(attribute, by)[2]
        are_known = (first % groups < groups - 1) & (second % groups < groups - 1)
        correlations = np.nan_to_num(
            share(covariances, np.sqrt(squared_errors[first] * squared_errors[second]))
        )
        opposition = np.zeros(len(centres) // groups)
        np.maximum.at(opposition, first // groups, -correlations * are_known)
        return {
            "squared_errors": squared_errors,
            "squared_weights": of_each_group(whole_whole),
            "people": of_each_group(pairs[f"people_{number}"].to_numpy()),
            "opposition": opposition.repeat(groups),
        }

    def _pairs_of_groups(self, attribute: Attribute, by: Slices) -> pd.DataFrame:
        """For each pair of groups and every measure, the products of a person's totals, summed over people."""
        if (attribute.name, by) in self._products:
            return self._products[attribute.name, by]
        key = self.rows.key_of(attribute)
        totals: dict[str, nw.Expr] = {}
        products: dict[str, nw.Expr] = {}
        for number, measure in enumerate(self.measures.values()):
            among = measure.among.cast(nw.Float64)
            part = nw.col("wv") if measure.part is None else nw.col("w") * measure.part.cast(nw.Float64)
            totals |= {f"part_{number}": among * part, f"whole_{number}": among * nw.col("w")}
            products[f"people_{number}"] = (nw.col(f"whole_{number}") > 0).cast(nw.Float64)
            for one, other in product(("part", "whole"), repeat=2):
                products[f"{one}_{other}_{number}"] = nw.col(f"{one}_{number}") * nw.col(
                    f"other_{other}_{number}"
                )
        people = (
            self._cells_by_person.with_columns(**totals).group_by("who", *by, key).agg(nw.col(*totals).sum())
        )
        others = people.rename({key: "other_group"} | {name: f"other_{name}" for name in totals})
        pairs = people.join(others, on=["who", *by]).select(*by, key, "other_group", **products)
        summed = in_pandas(pairs.group_by(*by, key, "other_group").agg(nw.col(*products).sum()))
        types = dict.fromkeys([*by, key, "other_group"], np.int64) | dict.fromkeys(products, float)
        self._products[attribute.name, by] = summed.astype(types)
        return self._products[attribute.name, by]

    @cached_property
    def _cells_by_person(self) -> Any:
        sums = {"w": self.rows.weight_of_row}
        if self.rows.has(VALUE):
            sums["wv"] = sums["w"] * nw.col(VALUE)
        summed = self.rows.summed(sums, self._further_keys | {"who": nw.col(PERSON)})
        return summed.filter(~nw.col("who").is_null())


def _reshaped(shape: tuple[int, int, int], *flat: Floats) -> Tally:
    n, people, selected, weights, *estimates = (each.reshape(shape) for each in flat)
    return Tally(n, people, selected, weights, Estimates(*estimates))
