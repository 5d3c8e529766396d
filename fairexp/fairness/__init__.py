"""Surrogates, the loss, degeneracy and the evaluator. Only `surrogates` and `loss` need torch."""
