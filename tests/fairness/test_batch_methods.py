"""Each batch method against its formula, and the contract that holds them all."""

from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.special import expit, log_softmax
from sklearn.metrics.pairwise import rbf_kernel

from fairexp.errors import FairexpError
from fairexp.fairness.batch import BatchMethod
from fairexp.fairness.batch_contract import check_batch_method
from fairexp.fairness.names import BATCH_METHODS, batch_target
from fairexp.learners.network.batch_term import BatchTerm
from fairexp.learners.network.module import FairModule, Optimiser
from fairexp.metrics.gaps import Comparison

LAM = 0.7
RANDOM = np.random.default_rng(0)
LOGITS, LABELS, CODES = RANDOM.normal(size=60), RANDOM.integers(0, 2, 60), RANDOM.integers(-1, 4, 60)
CONDITIONS = {"dp": [(0, 1)], "eo_tpr": [(1,)], "equalized_odds": [(0,), (1,)]}


def term_of(name, criterion, **options):
    """Of four groups, the last is too small to judge."""
    judged = np.tile([True, True, True, False], (len(CONDITIONS[criterion]), 1))
    target = {"name": name, "_target_": batch_target(name, None)}
    return BatchTerm(target | options, LAM, Comparison(criterion, tuple("abcd"), judged), 1)


def value_of(term, logits=None):
    logits = torch.tensor(LOGITS) if logits is None else logits
    return term(logits, torch.zeros(60, 1), torch.tensor(LABELS), torch.tensor(CODES), 1)


def squared_gap(logits, codes):
    return sum((a - b) ** 2 for a, b in combinations([expit(logits[codes == g]).mean() for g in range(3)], 2))


def mmd(logits, codes):
    def mean(a, b):
        return rbf_kernel(a, b, gamma=1 / 0.1**2).mean()

    parts = [expit(logits[codes == group])[:, None] for group in range(3)]
    return sum(mean(a, a) + mean(b, b) - 2 * mean(a, b) for a, b in combinations(parts, 2))


def hsic(logits, codes):
    centring = np.eye(len(codes)) - 1 / len(codes)
    product = rbf_kernel(logits[:, None], gamma=1) @ centring @ (codes[:, None] == codes) @ centring
    return np.trace(product) / (len(codes) - 1) ** 2


@pytest.mark.parametrize("criterion", CONDITIONS)
@pytest.mark.parametrize("formula", [squared_gap, mmd, hsic])
def test_a_penalty_is_its_formula_on_the_rows_of_each_condition(formula, criterion):
    counted = [np.isin(LABELS, labels) & np.isin(CODES, range(3)) for labels in CONDITIONS[criterion]]
    expected = LAM * sum(formula(LOGITS[rows], CODES[rows]) for rows in counted)
    assert value_of(term_of(formula.__name__, criterion)).item() == pytest.approx(expected, rel=1e-4)


def test_group_dro_moves_its_weights_as_published():
    losses = np.logaddexp(0, (1 - 2 * LABELS) * LOGITS)
    by_cell = np.array([losses[(g == CODES) & (y == LABELS)].mean() for g in range(3) for y in (0, 1)])
    term, weights = term_of("group_dro", "eo_tpr", step=0.5), np.full(6, 1 / 6)
    for _ in range(3):
        weights *= np.exp(0.5 * by_cell)
        weights /= weights.sum()
        assert value_of(term).item() == pytest.approx(LAM * (weights @ by_cell - losses.mean()), rel=1e-4)


def test_the_network_gets_the_adversarys_gradient_reversed():
    term, known = term_of("adversary", "dp"), np.isin(CODES, range(3))
    slopes = np.array([1.0, -2, 0.5, 0])
    term.method.slopes.data[0, 0] = torch.tensor(slopes)

    def loss(logits):
        return -log_softmax(expit(1.1 * logits)[:, None] * slopes, axis=1)[known, CODES[known]].sum() / 60

    (value := value_of(term, logits := torch.tensor(LOGITS, requires_grad=True))).backward()
    differences = [(loss(LOGITS + step) - loss(LOGITS - step)) / 2e-5 for step in 1e-5 * np.eye(60)]
    assert value.item() == pytest.approx(loss(LOGITS), rel=1e-5)
    np.testing.assert_allclose(logits.grad, -LAM * np.array(differences), atol=1e-7)


@pytest.mark.parametrize(("lr", "expected"), [(None, [(0.1, 5)]), (0.5, [(0.1, 2), (0.5, 3)])])
def test_a_methods_parameters_learn_at_its_own_rate(lr, expected):
    module = FairModule(
        torch.nn.Linear(1, 1), None, Optimiser(lr=0.1), batch_term=term_of("adversary", "dp", lr=lr)
    )
    groups = module.configure_optimizers()["optimizer"].param_groups
    assert [(group["lr"], len(group["params"])) for group in groups] == expected


@pytest.mark.parametrize("name", BATCH_METHODS)
def test_ours_keep_the_contract(name):
    before = torch.get_rng_state()
    check_batch_method({"name": name, "_target_": batch_target(name, None)}, LAM)
    assert torch.equal(before, torch.get_rng_state())


class Faulty(BatchMethod):
    def __init__(self, context, forward):
        super().__init__(context)
        self.given, self.calls = forward, 0

    def forward(self, batch):
        self.calls += 1
        return self.given(batch, self.calls)


@pytest.mark.parametrize(
    ("forward", "fault"),
    [
        (lambda batch, _: batch.logits, "holds one number"),
        (lambda batch, _: (batch.logits > 0).float().mean(), "must be differentiable"),
        (lambda batch, _: batch.logits[batch.groups == 1].mean(), "no finite value.*a batch of one group"),
        (lambda batch, _: batch.logits[batch.groups == 1].max(), "fails on a batch of one group"),
        (lambda batch, _: batch.logits.exp().sum(), "no finite value.*logits near 100"),
        (lambda batch, _: batch.logits @ batch.groups.clamp_(min=0).float(), "leave the batch as it is"),
        (lambda batch, calls: calls * batch.logits.mean(), "a resumed job would lose"),
    ],
)
def test_a_method_that_breaks_the_contract_is_refused(forward, fault):
    with pytest.raises(FairexpError, match=fault):
        check_batch_method({"name": "mine", "_target_": f"{__name__}.Faulty", "forward": forward}, LAM)
