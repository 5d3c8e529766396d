"""Counts and sums by group, level, period, label and decision. Every finding is a function of these."""
