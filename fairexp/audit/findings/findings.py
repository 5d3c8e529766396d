"""The findings of an audit, computed once from its cells. Every output only displays them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from fairexp.audit.cells.cells import Cells
from fairexp.audit.cells.estimates import RISK
from fairexp.audit.cells.measures import SELECTION_RATE, boundary_name
from fairexp.audit.cells.probable import cells_for
from fairexp.audit.cells.rows import DecisionRows
from fairexp.audit.findings.comparisons import ALL, CHANGE, GROUP, HELD_OUT, with_intervals, with_tests
from fairexp.audit.findings.gate import Judgement, judge
from fairexp.audit.findings.grids import grids_of, references_of
from fairexp.audit.findings.headline import worst_measure
from fairexp.audit.findings.medians import median_rows
from fairexp.audit.findings.question import Question
from fairexp.audit.findings.reference import Reference
from fairexp.audit.findings.sharing import Disclosure, disclosure_of, with_sizes_of, withheld_table
from fairexp.audit.findings.small_cells import people_to_leave_out
from fairexp.audit.findings.table import COLUMNS, OF_THE_COMPARISON, table_of


@dataclass(frozen=True, eq=False)
class Findings:
    """`references` are by attribute. The `judgement` is always that of every row.

    Findings that are made to be shared have a `disclosure`. They may have `left_out` a few people, who
    are given by their group in each sensitive column.
    """

    table: pd.DataFrame
    cells: Cells
    references: dict[str, Reference]
    judgement: Judgement | None
    disclosure: Disclosure = field(default_factory=Disclosure)
    left_out: list[dict[str, str]] = field(default_factory=list)

    def rows(self, **conditions: Any) -> pd.DataFrame:
        """By default, each group's main measure over all rows. A condition is a value, a list, or None for any."""
        usual = {"measure": self.cells.main_measure, "period": ALL, "level": ALL, "kind": GROUP}
        table = self.table
        for column, value in (usual | conditions).items():
            if value is not None:
                table = table[table[column].isin(value if isinstance(value, list | tuple) else [value])]
        return table

    @property
    def headlines(self) -> pd.DataFrame:
        """The first finding of each attribute that has one, the most pressing first."""
        return self.table.dropna(subset="rank").sort_values("rank").drop_duplicates("attribute")

    @property
    def latest(self) -> str:
        """The period that a target is judged on."""
        return self.cells.rows.periods.names[-1] if self.cells.rows.periods else ALL

    @property
    def period_names(self) -> tuple[str, ...]:
        return self.cells.rows.periods.names if self.cells.rows.periods else ()

    @property
    def level_names(self) -> tuple[str, ...]:
        return self.cells.rows.levels.names if self.cells.rows.levels else ()

    @property
    def level_title(self) -> str:
        """What a level is, such as job. It is empty where there are none."""
        return self.cells.rows.levels.title if self.cells.rows.levels else ""

    def reference_name(self, attribute: str) -> str:
        found = next(each for each in self.cells.rows.all_attributes if each.name == attribute)
        return found.groups.names[self.references[attribute].code]


def examine(
    rows: DecisionRows, question: Question, before: DecisionRows | None = None
) -> tuple[Findings, Findings]:
    """The complete findings, and those that may be shared. `before` has the held-out rows that a batch follows."""
    cells = cells_for(rows)
    references = references_of(cells, question.named_references)
    if len(cells.marked_measures) > 1:
        cells = _at_worst_boundary(cells, references, question)
    earlier = None
    if before is not None:
        named = {
            column: value
            for each in rows.attributes[::-1]
            for column, value in each.values_of(each.groups.names[references[each.name].code]).items()
        }
        earlier = examine(before, Question(question.min_group_rows, named))
    judgement = None
    if question.target is not None:
        usual = earlier[0].cells if earlier else None
        judgement = judge(cells, question.target, question.min_group_rows, usual, question.has_faults)
    complete = _findings(cells, references, judgement, question)
    shared = _shared(complete, question)
    if earlier is None:
        return complete, shared
    return _beside(complete, earlier[0]), _beside(shared, earlier[1])


def _findings(
    cells: Cells, references: dict[str, Reference], judgement: Judgement | None, question: Question
) -> Findings:
    table = table_of(cells, grids_of(cells, references, question), judgement, question.min_group_rows)
    findings = Findings(table, cells, references, judgement)
    if not cells.rows.is_of_amounts:
        return findings
    medians = median_rows(cells.rows, {name: findings.reference_name(name) for name in references})
    return replace(findings, table=pd.concat([table, medians], ignore_index=True))


def _at_worst_boundary(cells: Cells, references: dict[str, Reference], question: Question) -> Cells:
    """Of tiers. That boundary then stands for the decision, wherever the audit needs a yes or a no."""
    grids = grids_of(cells, references, replace(question, target=None))
    worst = worst_measure(
        table_of(cells, grids, None, question.min_group_rows), grids, question.min_group_rows
    )
    boundaries = {boundary_name(cells.rows, each): each for each in range(1, len(cells.rows.tiers))}
    return cells.at_boundary(boundaries.get(str(worst), cells.boundary))


def _shared(complete: Findings, question: Question) -> Findings:
    cells = complete.cells
    left_out: list[dict[str, str]] = []
    while people := people_to_leave_out(cells):
        cells = cells_for(cells.rows.without(people))
        left_out += people
    findings = complete
    if left_out:
        findings = _findings(cells, complete.references, complete.judgement, question)
    disclosure = disclosure_of(findings.table, cells)
    table = withheld_table(findings.table, cells, disclosure)
    if left_out:
        table = with_sizes_of(complete.rows(), table)
    return replace(findings, table=table, disclosure=disclosure, left_out=left_out)


def _beside(findings: Findings, earlier: Findings) -> Findings:
    """With the held-out rows' own findings, and each group's change since those."""
    then = earlier.rows().assign(period=HELD_OUT, rank=np.nan)
    sides = {name: f"reference_{name}" for name in ("n", "estimate", "effective_n")}
    now = findings.rows(period=findings.latest).drop(columns=[*OF_THE_COMPARISON, "target"])
    changes = now.merge(then[["attribute", "group", *sides]].rename(columns=sides), on=["attribute", "group"])
    changes = changes.assign(kind=CHANGE, reference=HELD_OUT, status="")
    changes = with_tests(
        with_intervals(changes, np.full(len(changes), RISK / 2), findings.cells.measures[SELECTION_RATE]),
        True,
    )
    return replace(findings, table=pd.concat([findings.table, then, changes], ignore_index=True)[COLUMNS])
