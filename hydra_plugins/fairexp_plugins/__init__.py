"""Hydra finds plugins only under this namespace, and imports them in every Hydra program: keep them thin."""
