"""What the decisions do to each group, measured with no model trained."""
