"""What an audit finds: the table of comparisons between groups, the verdict, and the supporting studies.

`findings.examine` builds the table from the cells (see `fairexp.audit.cells`) in these steps:

1. `reference.py` picks each attribute's reference group, which by default is the best-off large group.
2. `gate.py` judges the target, if there is one, from the inequalities in `checks.py`.
3. `grids.py` lists what to compare. A `Grid` is one measure by one attribute, in some periods and levels.
4. `comparisons.py` turns a grid into rows. Each row has two groups' ratio and gap, with intervals and a test.
5. `table.py` joins those rows, and adds the Mantel-Haenszel rows of `within.py`. It describes the columns.
6. `headline.py` ranks the rows, to decide which finding is reported first.
7. `sharing.py` makes a copy for the pages, without the small cells that `small_cells.py` suppresses.
"""
