"""Translate per-column estimator settings, such as monotone constraints, to the encoded inputs."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from fairexp.errors import FairexpError, listing, setting, unknown_choice
from fairexp.tables.names import columns_named

_SIGNS = {"up": 1, "down": -1}
DIRECTIONS = ("monotone_constraints", "monotonic_cst")
INTERACTIONS = ("interaction_constraints", "interaction_cst")
PER_FEATURE_PARAMETERS = (
    "feature_contri",
    "max_bin_by_feature",
    "cegb_penalty_feature_lazy",
    "cegb_penalty_feature_coupled",
)


@dataclass(frozen=True)
class InputColumns:
    """The mapping from the user's columns to the encoded inputs.

    `offered` lists the user's columns in order, including unused ones. `sources` names the column behind each
    input, and `are_amounts` says whether that input increases with the column. `marks` lists, for each native
    input, the special values that stand for a code, a word or the rare categories.
    """

    offered: Sequence[str]
    sources: Sequence[str]
    are_amounts: Sequence[bool]
    marks: Mapping[int, list[float]] = field(default_factory=dict)

    def directions(self, monotone: Mapping[str, str]) -> list[int]:
        """Convert `up` or `down` by column to a monotone constraint (1, -1 or 0) for each input."""
        offered = pd.DataFrame(columns=list(dict.fromkeys(self.offered)))
        signs = {}
        for name, direction in monotone.items():
            if direction not in _SIGNS:
                raise FairexpError(
                    f"{setting('monotone')} takes up or down for each column, not {direction!r}."
                )
            (column,) = columns_named(offered, "monotone", [name])
            signs[column] = _SIGNS[direction]
        return self._directions(setting("monotone"), signs)

    def setting(self, name: str, given: Any) -> Any:
        """Translate a parameter's value from columns to inputs. Other parameters are returned unchanged."""
        if given is not None and name in DIRECTIONS:
            return self._directions(name, given)
        if given is None or (isinstance(given, str) and given.isidentifier()):  # such as "pairwise"
            return given
        if name in INTERACTIONS:
            interactions = _parse_interaction_sets(given) if isinstance(given, str) else given
            column_sets = [set(map(self._column, interaction)) for interaction in interactions]
            input_sets = [
                [place for place, source in enumerate(self.sources) if source in columns]
                for columns in column_sets
            ]
            return [inputs for inputs in input_sets if inputs]
        if name in PER_FEATURE_PARAMETERS:
            by_column = self._by_column(name, given)
            return [by_column[source] for source in self.sources]
        if name == "categorical_features" and list(self.offered) != list(self.sources):
            raise FairexpError(
                "categorical_features is not taken. Give those columns as text or as categories."
            )
        return given

    def _directions(self, name: str, given: Any) -> list[int]:
        """Validate monotone constraints here, because LightGBM treats a value that it cannot parse as 0."""
        try:
            by_column = {column: float(sign) for column, sign in self._by_column(name, given).items()}
        except FairexpError:
            raise
        except (TypeError, ValueError):
            by_column = {"": np.nan}
        if not set(by_column.values()) <= {-1, 0, 1}:
            raise FairexpError(f"{name} needs -1, 0 or 1 for each column, not {given!r}.")
        amounts = {
            source for source, is_amount in zip(self.sources, self.are_amounts, strict=True) if is_amount
        }
        unordered = [
            source
            for source in dict.fromkeys(self.sources)
            if by_column.get(source) and source not in amounts
        ]
        if unordered:
            raise FairexpError(
                f"{name} gives a direction to {listing(unordered)}, whose categories have no order."
            )
        inputs = zip(self.sources, self.are_amounts, strict=True)
        return [int(by_column.get(source, 0)) * is_amount for source, is_amount in inputs]

    def _by_column(self, name: str, given: Any) -> dict[str, Any]:
        if isinstance(given, Mapping):
            return {self._column(column): value for column, value in given.items()}
        values = given.strip("[]() ").split(",") if isinstance(given, str) else np.ravel(given).tolist()
        for columns in (self.offered, list(dict.fromkeys(self.sources))):
            if len(values) == len(columns):
                return dict(zip(columns, values, strict=True))
        raise FairexpError(
            f"{name} has {len(values)} values, and needs one for each of these columns, in order: "
            f"{listing(self.offered)}."
        )

    def _column(self, given: object) -> str:
        if isinstance(given, Integral) and 0 <= int(given) < len(self.offered):
            return self.offered[int(given)]
        if given not in self.offered:
            raise unknown_choice("column", given, self.offered)
        return str(given)


def _parse_interaction_sets(sets: str) -> Any:
    """Parse interaction constraints, which XGBoost writes as [[0,1],[2]] and LightGBM as [0,1],[2]."""
    return json.loads(sets if sets.replace(" ", "").startswith("[[") else f"[{sets}]")
