"""A learner whose rates are set by hand, so that the search is tested with no model behind it."""

import numpy as np

from fairexp.learners.base import Fit, Learner, Part, Task
from fairexp.metrics.constraint import Constraint
from fairexp.metrics.decisions import DecisionRule
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.groups import encode_groups
from fairexp.metrics.sample import Sample
from fairexp.search.request import Request, search


class Rigged(Learner):
    """Each group's rows stand in order of merit. `rates_under` gives the share of each that a penalty selects."""

    memorises = can_diverge = False

    def __init__(self, task, rates_under):
        super().__init__(task)
        self.rates_under, self.trainings = rates_under, 0

    def fit(self, penalty, near=()):
        self.trainings += 1
        return Fit(np.asarray(self.rates_under(penalty.multipliers[0])), penalty)

    def logits(self, fit, part):
        return 4 * (fit.model[part.sample.groups.codes] - part.ids / 1e6)


def rows_of(sizes, rates, name="rows"):
    """A row's id is its place in its group, in millionths. Its label is the unconstrained decision."""
    places = np.concatenate([(np.arange(size) + 0.5) / size for size in sizes])
    groups = np.repeat(np.arange(len(sizes)), sizes)
    labels = (places < np.asarray(rates)[groups]).astype(int)
    return Part(name, (1e6 * places).astype(int), Sample(labels, encode_groups(groups)))


def searched(sizes, rates, rates_under=None, test=None, certification=None, rule=None, **target):
    """By default a multiplier moves its group's rate by as much, the other way."""
    rows = rows_of(sizes, rates)
    task = Task(None, rows, rows, Comparison.of("dp", rows.sample), rule or DecisionRule())
    learner = Rigged(task, rates_under or (lambda multipliers: np.asarray(rates) - multipliers))
    return search(learner, Request(constraint=Constraint(**target)), certification, test)


def rates_of(found):
    return found.answer.model.counts.rates("selection_rate")
