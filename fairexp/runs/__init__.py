"""A run's folder, results and provenance, and their mirror in W&B."""
