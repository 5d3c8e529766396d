"""Baseline methods from other libraries, fitted on the same splits and scored by the same evaluator."""
