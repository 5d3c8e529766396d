"""Counts by group, and the rates, gaps and intervals that follow from them."""
