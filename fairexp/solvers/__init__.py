"""The Newton path, the search for a tolerance, and the kernel baseline."""
