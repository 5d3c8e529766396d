"""Typed sections of settings, and the code that a `_target_` names."""
