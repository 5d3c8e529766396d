"""A logistic regression, solved exactly by Newton's method."""
