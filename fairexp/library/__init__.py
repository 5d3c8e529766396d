"""What Python programs call: the estimators, the path and the rates by group."""
