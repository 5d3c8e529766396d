"""What could be changed: other models, repair and thresholds by group."""
