"""Why there is a gap: what the controls account for, and what each column adds to a model's scores."""
