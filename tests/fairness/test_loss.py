import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import binary_cross_entropy_with_logits

from fairexp import FairLoss
from fairexp.errors import FairexpError
from fairexp.fairness.closed_forms import ScoredRows
from fairexp.fairness.evaluation import Evaluator
from fairexp.fairness.registry import SURROGATES
from fairexp.fairness.surrogates import RowTerms, by_autograd
from fairexp.metrics.gaps import Comparison
from fairexp.metrics.groups import CRITERIA, encode_groups
from fairexp.metrics.sample import Sample

pytestmark = pytest.mark.filterwarnings("ignore:Too small to judge")
seeded = settings(max_examples=15, derandomize=True, deadline=None)
SEEDS = st.integers(0, 10**6)
ONE_RATE = ["dp", "eo_fpr", "eo_tpr"]


def rows(seed, size=60, spread=3.0):
    random = np.random.default_rng(seed)
    y, s = random.integers(2, size=size), random.choice(np.array(["a", "b", None]), size, p=[0.5, 0.3, 0.2])
    y[:4], s[:4] = [0, 1, 0, 1], ["a", "a", "b", "b"]
    return torch.tensor(random.normal(size=size) * spread), y, s


def by_hand(name, criterion, f, y, s):
    """R as the paper writes it, with a favoured."""
    looked_at = {"dp": y >= 0, "eo_fpr": y == 0, "eo_tpr": y == 1}[criterion]
    a, b = looked_at & (s == "a"), looked_at & (s == "b")
    c = a / a.mean() - b / b.mean()
    return {
        "linear": c * f,
        "relu_diff": c * (np.minimum(0, f) if criterion == "eo_tpr" else np.maximum(0, f)),
        "logsig_diff": np.where(y == 0, c * np.logaddexp(0, f), -c * np.logaddexp(0, -f)),
        "logsig_sum": abs(c) * np.logaddexp(0, np.sign(c) * f),
        "hinge_sum": abs(c) * np.maximum(0, 1 + np.sign(c) * f),
        "sigmoid": c / (1 + np.exp(-f)),
    }[name]


@pytest.mark.parametrize("criterion", ONE_RATE)
@pytest.mark.parametrize("name", ["linear", "relu_diff", "logsig_diff", "logsig_sum", "hinge_sum", "sigmoid"])
def test_the_loss_is_the_formula(name, criterion):
    f, y, s = rows(0)
    loss = FairLoss(y, s, criterion=criterion, surrogate=name, lam=0.3, favoured="a")(f, y, s)
    plain = binary_cross_entropy_with_logits(f, torch.tensor(y).double())
    assert loss.item() == pytest.approx(plain.item() + 0.3 * by_hand(name, criterion, f.numpy(), y, s).mean())


@pytest.mark.parametrize("name", [*SURROGATES, "reweigh"])
@seeded
@given(seed=SEEDS, criterion=st.sampled_from(list(CRITERIA)), cuts=st.sets(st.integers(1, 59), min_size=1))
def test_batch_losses_average_to_the_whole_sets(name, seed, criterion, cuts):
    f, y, s = rows(seed)
    loss = FairLoss(y, s, criterion=criterion, surrogate=name, lam=0.3, baseline_logits=f)
    # Sorted by cell, so that batches with one group, one label or only unknown rows come up.
    batches = np.split(np.lexsort((y, s.astype(str))), sorted(cuts))
    f.requires_grad_()
    total = sum(len(batch) * loss(f[batch], y[batch], s[batch]) for batch in batches) / len(y)
    whole = loss(f, y, s)
    torch.testing.assert_close(total, whole)
    torch.testing.assert_close(*(torch.autograd.grad(each, f)[0] for each in (total, whole)))


@pytest.mark.parametrize("name", [name for name, each in SURROGATES.items() if each.bound])
@seeded
@given(seed=SEEDS, criterion=st.sampled_from(ONE_RATE), spread=st.sampled_from([1e-6, 1.0, 100.0]))
def test_each_bound_holds(name, seed, criterion, spread):
    f, y, s = rows(seed, spread=spread)
    groups, direction = encode_groups(s), np.array([[1.0, -1.0]])
    evaluator = Evaluator(
        Sample(y, groups),
        Comparison.of(criterion, Sample(y, groups)).oriented_by(direction),
        SURROGATES[name],
    )
    for logits in (f.numpy(), abs(f.numpy()) * np.where(s == "a", 1, -1)):
        seen = evaluator(logits, direction)
        assert seen.gap <= seen.gap_bound + 1e-12


@pytest.mark.parametrize("name", SURROGATES)
@seeded
@given(seed=SEEDS, criterion=st.sampled_from(list(CRITERIA)), spread=st.sampled_from([0.0, 3.0]))
def test_renaming_the_groups_changes_nothing(name, seed, criterion, spread):
    f, y, s = rows(seed)
    renamed = [{"a": "z", "b": 0}.get(group) for group in s]
    options = {
        "criterion": criterion,
        "surrogate": name,
        "lam": 0.2,
        "baseline_logits": rows(seed + 1, 60, spread)[0],
    }
    torch.testing.assert_close(*(FairLoss(y, each, **options)(f, y, each) for each in (s, renamed)))


@pytest.mark.parametrize("surrogate", SURROGATES.values(), ids=SURROGATES)
@pytest.mark.parametrize("by_label", [False, True])
def test_every_surrogate_keeps_the_contract(surrogate, by_label):
    f = torch.tensor([-1e4, -2.0, 0.0, 0.5, 1e4], dtype=torch.float64).repeat(4).requires_grad_()
    c = torch.tensor([1.5, -2.0], dtype=torch.float64).repeat_interleave(10)
    flip = torch.tensor([1.0, -1.0]).repeat_interleave(5).repeat(2)

    def penalty(scale):
        return surrogate.penalty(f, RowTerms(scale * c, flip, by_label))

    assert (penalty(0) == 0).all()
    torch.testing.assert_close(penalty(3), 3 * penalty(1))
    (slopes,) = torch.autograd.grad(penalty(1).sum(), f)
    assert slopes.isfinite().all()
    assert (slopes * c >= 0).all()


def test_reweighing_makes_label_and_group_independent():
    y, s = np.array([1, 1, 1, 0, 1, 0, 0, 0, 1]), [*"aaaabbbb", None]
    f = torch.zeros(9, requires_grad=True)
    FairLoss(y, s, surrogate="reweigh")(f, y, s).backward()
    np.testing.assert_allclose(
        18 * f.grad.abs(), [2 / 3, 2 / 3, 2 / 3, 2, 2, 2 / 3, 2 / 3, 2 / 3, 1], rtol=1e-6
    )


def test_half_precision_logits_get_a_float32_penalty():
    f, y, s = rows(0)
    loss = FairLoss(y, s, lam=0.3, favoured="a")
    with torch.autocast("cpu"):
        half = loss(f.bfloat16()[:, None], torch.tensor(y), s)
    assert half.dtype == torch.float32
    assert half == loss(f.bfloat16().float(), y, s)


def test_groups_in_a_tensor_mean_their_values_not_positions():
    f, y, s = rows(0)
    numbers = torch.tensor([{"a": 2.0, "b": -1.0}.get(group, np.nan) for group in s])
    expected = FairLoss(y, s, lam=0.3, favoured="a")(f, y, s)
    assert FairLoss(y, numbers, lam=0.3, favoured=2)(f, y, numbers) == expected


def test_misuse_is_explained():
    f, y, s = rows(0)
    with pytest.raises(FairexpError, match=r"baseline_logits.*favoured.*'a', 'b'"):
        FairLoss(y, s, lam=0.1)
    with pytest.raises(FairexpError, match=r"no group 'A'.*'a', 'b'"):
        FairLoss(y, s, lam=0.1, favoured="A")
    with pytest.raises(FairexpError, match="0 and 1"):
        FairLoss(y, s, lam=0)(f, 2 * y - 1, s)
    with pytest.raises(FairexpError, match=r"\(60, 2\)"):
        FairLoss(y, s, lam=0)(torch.zeros(60, 2), y, s)


def test_scores_that_are_not_finite_have_no_gap():
    _, y, s = rows(0)
    groups = encode_groups(s)
    seen = Evaluator(Sample(y, groups), Comparison.of("dp", Sample(y, groups)), None)(
        np.full(60, np.nan), np.zeros((1, 2))
    )
    assert np.isnan([seen.gap, seen.accuracy]).all()


def test_booleans_serve_as_labels_and_groups_in_arrays_and_tensors():
    f, y, s = rows(0)
    in_a = s == "a"
    loss = FairLoss(y == 1, in_a, lam=0.3, favoured=True)(f, torch.tensor(y == 1), torch.tensor(in_a))
    assert loss == FairLoss(y, in_a * 1, lam=0.3, favoured=1)(f, y, in_a * 1)


@pytest.mark.parametrize("name", [name for name, each in SURROGATES.items() if each.closed_form])
@pytest.mark.parametrize(("by_label", "smoothing"), [(False, 0.0), (False, 0.1), (True, 0.1)])
def test_closed_forms_agree_with_autograd(name, by_label, smoothing):
    f, y, s = rows(0, spread=8.0)
    scored = ScoredRows(f.numpy(), (s == "a") * 0.7 - (s == "b") * 1.3, 1.0 - 2 * y, by_label, smoothing)
    ours, torchs = SURROGATES[name].derivatives(scored), by_autograd(SURROGATES[name].penalty, scored)
    np.testing.assert_allclose([*ours[:2], ours[2]()], [*torchs[:2], torchs[2]()], atol=1e-12)
