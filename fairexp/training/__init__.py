"""One job, from its settings to a saved run."""
