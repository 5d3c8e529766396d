"""The paper's optimiser on fairexp's objective, to test its claim that kinked surrogates converge slowly."""

import numpy as np
import torch

from fairexp.arrays import Floats
from fairexp.learners.linear.objective import Objective


def lbfgs_trace(objective: Objective, start: Floats, evaluations: int, goal: float = -np.inf) -> Floats:
    """The lowest objective after each evaluation of torch's L-BFGS at the authors' step size of 0.1."""
    theta = torch.tensor(start)
    optimizer = torch.optim.LBFGS([theta], lr=0.1, tolerance_grad=0, tolerance_change=0)
    values: list[float] = []

    def closure() -> float:
        point = objective.at(theta.numpy())
        theta.grad = torch.from_numpy(objective.gradient(point))
        values.append(point.value)
        return point.value

    while not values or (len(values) < evaluations and min(values) > goal and np.isfinite(values[-1])):
        optimizer.step(closure)
    return np.fmin.accumulate(values)[:evaluations]
