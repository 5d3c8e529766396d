"""A scorecard: a logistic regression on binned columns, rounded to whole points."""
