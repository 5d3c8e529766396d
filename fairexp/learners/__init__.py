"""What can be fitted under multipliers, and the models that come of it."""
