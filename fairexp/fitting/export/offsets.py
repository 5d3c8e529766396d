"""The old score that a correction is added to, as an input of an ONNX file."""

import numpy as np
from scipy.special import expit

from fairexp.arrays import Floats
from fairexp.fitting.export.graph import Graph
from fairexp.fitting.export.table_inputs import Input
from fairexp.fitting.offset import SMALLEST_CHANCE, USUAL_SPREAD, Offset


def offset_logits(graph: Graph, offset: Offset, given: Input) -> str:
    """Add the old score as an input, and return its logit. That is NaN for a score that the predictor refuses."""
    op = graph.op
    kind = "probability" if offset.is_probability else "score"
    scores = graph.input(given.name, np.float64, [1], f"The old model's {kind}. It may not be blank.")
    for code in (*given.blanks, *offset.codes):
        scores = op("Where", op("Equal", scores, code), np.nan, scores)
    if not offset.is_probability:
        return op("Add", op("Mul", scores, float(offset.slope)), float(offset.intercept))
    is_valid = op("And", op("GreaterOrEqual", scores, 0.0), op("LessOrEqual", scores, 1.0))
    return op("Where", is_valid, graph.logit(scores, SMALLEST_CHANCE), np.nan)


def probe_scores(offset: Offset, rows: int) -> Floats:
    logits = np.random.default_rng(0).normal(0, USUAL_SPREAD, rows)
    if offset.is_probability:
        return np.append(expit(logits[2:]), [0.0, 1.0])
    return (logits - offset.intercept) / offset.slope
