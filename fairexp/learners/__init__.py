"""Learners, which fit a model under a fairness penalty, and the models that they return."""
