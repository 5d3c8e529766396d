"""Which lines of the shared tables to withhold, so that no outcome of under five people can be worked out.

A line is one group in one table. Withholding a small line is not enough, as a total less the other lines gives it
back. So further lines are withheld too (complementary suppression, by a linear programme as in Cox 1995).
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fairexp.arrays import Floats
from fairexp.audit.cells.cells import Cells
from fairexp.audit.cells.measures import SELECTION_RATE
from fairexp.audit.cells.rows import LABEL, LEVEL, OUTCOME, PERIOD
from fairexp.audit.findings.comparisons import ALL, MERGED_NAME
from fairexp.audit.findings.reference import FEWEST_PEOPLE, Mask
from fairexp.audit.sources.attributes import Attribute

ANY_LABEL = -2
LINE = ["attribute", "period", "level", "group", "label"]
EVERYONE = "(everyone)"  # the attribute and the group of a total

# Closing exposures one at a time withholds fewer lines, and closing them together is quicker.
MOST_TO_CLOSE_IN_TURN = 12
MOST_TO_CLOSE = 2000


def groups_to_leave_out(cells: Cells) -> dict[str, list[str]]:
    """One column's small groups, if they are under five people even together. Any total would reveal them."""
    for attribute in (each for each in cells.rows.attributes if not each.is_probable):
        people = cells.tally(attribute, SELECTION_RATE).people[0, 0]
        is_small = (people > 0) & (people < FEWEST_PEOPLE)
        if 0 < people[is_small].sum() < min(FEWEST_PEOPLE, people.sum()):
            return {attribute.name: np.array(attribute.group_names)[is_small].tolist()}
    return {}


def withheld_lines(cells: Cells, lines: pd.DataFrame) -> Mask:
    """`lines` has the columns of LINE, then `people`, and the `worth` of showing the line."""
    is_withheld = (lines["people"] < FEWEST_PEOPLE).to_numpy(copy=True)
    keys = [key for key in cells.rows.cell_keys if key != OUTCOME]
    atoms = cells.decided.groupby(keys, as_index=False)["n"].sum()
    if cells.rows.attributes[0].is_probable or not (is_withheld.any() or atoms["n"].min() < FEWEST_PEOPLE):
        return is_withheld
    members, small_sets, tables = _sums_of_atoms(cells, atoms, lines)
    protected = sparse.vstack([members[is_withheld], *small_sets], format="csr")
    random = np.random.default_rng(0)
    while True:
        # A sum of atoms is known exactly if no change to the atoms that keeps every shown line moves it.
        free_change = _in_null_space(members[~is_withheld], random.normal(size=len(atoms)))
        exposed = np.flatnonzero(np.abs(protected @ free_change) < 1e-7)
        if not len(exposed):
            return is_withheld
        if len(exposed) > MOST_TO_CLOSE:
            is_withheld |= tables == np.bincount(tables[~is_withheld]).argmax()
            continue
        closed = protected[exposed if len(exposed) > MOST_TO_CLOSE_IN_TURN else exposed[:1]]
        shown = np.flatnonzero(~is_withheld)
        shifts = closed @ random.uniform(1, 2, len(atoms))
        needed = _cheapest_cover(members[shown], lines["worth"].to_numpy()[shown], closed, shifts)
        if not needed.any():  # those sums were only nearly fixed
            protected = protected[np.setdiff1d(np.arange(protected.shape[0]), exposed[: closed.shape[0]])]
        is_withheld[shown[needed]] = True


def _sums_of_atoms(cells: Cells, atoms: pd.DataFrame, lines: pd.DataFrame) -> tuple[Any, list[Any], Any]:
    """Which atoms make up each line, the small sets of atoms in each table, and each line's table."""
    rows = cells.rows
    kinds = pd.DataFrame({"attribute": lines["attribute"], LABEL: lines["label"] != ANY_LABEL})
    kinds = kinds.assign(**{name: lines[name] != ALL for name in (PERIOD, LEVEL)})
    tables = kinds.groupby(list(kinds), sort=False).ngroup().to_numpy()
    entries: list[pd.DataFrame] = []
    small_sets: list[Any] = []
    for table in np.unique(tables):
        own = lines[tables == table].assign(line=np.flatnonzero(tables == table))
        kind = kinds[tables == table].iloc[0]
        attribute = next((each for each in rows.all_attributes if each.name == kind["attribute"]), None)
        named = pd.DataFrame(
            {"period": ALL, "level": ALL, "group": EVERYONE, "label": ANY_LABEL}, atoms.index
        )
        if attribute is not None:
            named["group"] = np.array(attribute.group_names)[atoms[rows.key_of(attribute)]]
        for name, partition in ((PERIOD, rows.periods), (LEVEL, rows.levels)):
            if partition and kind[name]:
                named[name] = np.array(partition.names)[atoms[name]]
        if kind[LABEL]:
            named["label"] = atoms[LABEL]
        matched = named.assign(atom=atoms.index).merge(own, on=LINE[1:])
        entries.append(matched[["line", "atom"]])
        for merged in own["line"][own["group"] == MERGED_NAME]:
            entries.append(matched.loc[matched["people"] < FEWEST_PEOPLE, ["atom"]].assign(line=merged))
        dimensions = [name for name in (PERIOD, LEVEL, LABEL) if kind[name]] + _keys_of(cells, attribute)
        small_sets += _small_sets(atoms[named["period"].isin(own["period"])], dimensions, len(atoms))
    found = pd.concat(entries)
    members = sparse.csr_array(
        (np.ones(len(found)), (found["line"], found["atom"])), (len(lines), len(atoms))
    )
    return members, small_sets, tables


def _keys_of(cells: Cells, attribute: Attribute | None) -> list[str]:
    """An intersection is divided by its columns, so that "female, of unknown race" is a cell too."""
    if attribute is None:
        return []
    parts = [each for each in cells.rows.attributes if set(each.columns) < set(attribute.columns)]
    return [cells.rows.key_of(each) for each in parts or [attribute]]


def _small_sets(atoms: pd.DataFrame, dimensions: list[str], width: int) -> Iterator[Any]:
    """A table's small cells, and those of one row, of one column or of the whole table that are small together."""
    if not dimensions:
        return
    small = atoms[atoms.groupby(dimensions)["n"].transform("sum") < FEWEST_PEOPLE].assign(everyone=0)
    for kept in dict.fromkeys([tuple(dimensions), *combinations(dimensions, len(dimensions) - 1), ()]):
        keys = [*kept, "everyone"]
        few = small[small.groupby(keys)["n"].transform("sum") < FEWEST_PEOPLE]
        if len(few):
            sets = few.groupby(keys).ngroup().to_numpy()
            yield sparse.csr_array((np.ones(len(few)), (sets, few.index)), (sets.max() + 1, width))


def _in_null_space(matrix: Any, vector: Floats) -> Floats:
    from scipy.sparse.linalg import lsmr  # only an audit with small cells needs these two imports

    if not matrix.shape[0]:
        return vector
    scaled = matrix.T @ sparse.diags_array(np.maximum(matrix.sum(axis=1), 1) ** -0.5)
    return vector - scaled @ lsmr(scaled, vector, atol=1e-14, btol=1e-14, conlim=0, maxiter=20_000)[0]


def _cheapest_cover(shown: Any, worth: Floats, exposed: Any, shifts: Floats) -> Mask:
    """The shown lines that must move, at the least total worth, if the exposed sums are to move by `shifts`."""
    from scipy.optimize import linprog

    count, atoms = shown.shape
    identity = sparse.eye_array(count)
    solution = linprog(
        np.concatenate([np.zeros(atoms), worth, worth]),
        A_eq=sparse.block_array([[shown, -identity, identity], [exposed, None, None]]),
        b_eq=np.concatenate([np.zeros(count), shifts]),
        bounds=[(None, None)] * atoms + [(0, None)] * 2 * count,
    )
    return solution.x[atoms:].reshape(2, count).sum(axis=0) > 1e-7
