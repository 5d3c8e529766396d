"""Counts and sums by group, level, period, label and decision. The findings are computed from these sums.

An *attribute* is a sensitive column, such as sex, or an intersection of several. A *group* is one of its
values. A *level* is a stratum that the user named in `data.within`, such as a job. A *cell* is the set of rows
that agree in every group, the level, the period, the true label and the decision.

Read the modules in this order:

- `rows.py` holds the audited rows, in memory or on an engine such as DuckDB.
- `measures.py` defines what is compared, such as the selection rate or the mean amount.
- `cells.py` sums the rows by cell, and then sums the cells by group for one measure.
- `estimates.py` holds the result, a `Tally`, and computes confidence limits.
"""
