"""Surrogates, the loss, degeneracy and the evaluator. Torch, without Lightning."""
