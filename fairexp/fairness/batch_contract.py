"""Check a batch method against the assumptions of training, on synthetic rows before any data is read."""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from fairexp.configuration.targets import build
from fairexp.errors import FairexpError
from fairexp.fairness.batch import Batch, BatchContext, BatchMethod, batch_of

ROWS = 24
FEATURES = 5
STEPS = 3
# By condition, group and label: two groups under demographic parity, and three under equalised odds.
_PARITY = [[[1, 1], [1, 1], [0, 0]]]
_ODDS = [[[1, 0], [1, 0], [1, 0], [0, 0]], [[0, 1], [0, 1], [0, 1], [0, 0]]]


def build_method(options: Mapping[str, Any], context: BatchContext) -> BatchMethod:
    return build(BatchMethod, "surrogate", options, context)  # type: ignore[type-abstract]


def check_batch_method(options: Mapping[str, Any], lam: float) -> None:
    """Raise if the method breaks the contract. `options` holds its `name`, `_target_` and hyperparameters."""
    with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng(devices=[]):
        try:
            fault = _fault(options, lam, _PARITY) or _fault(options, lam, _ODDS)
        except FairexpError:
            raise
        except Exception as error:
            fault = f"fails on {' '.join(getattr(error, '__notes__', ['being built']))}: {error!r}"
    if fault:
        raise FairexpError(f"The batch method {options['name']} {fault}.")


def _fault(options: Mapping[str, Any], lam: float, table: list[Any]) -> str:
    judged = torch.tensor(table).float()
    context = BatchContext(lam, judged.shape[1] - 1, len(judged), FEATURES)

    def fresh() -> BatchMethod:
        torch.default_generator.manual_seed(0)
        return build_method(options, context)

    method = fresh()
    if method.lr is not None and not method.lr > 0:
        return f"has lr={method.lr}, which must be above 0, or None for the network's"
    for place, (kind, batch) in enumerate(_batches(judged)):
        try:
            fault = _fault_on(method, batch, needs_gradient=place == 0)
            if fault:
                return f"{fault}, on {kind}"
        except Exception as error:
            error.add_note(f"{kind}, with {context.groups} groups and {context.conditions} conditions")
            raise
    return _fault_of_state(fresh, judged)


def _batches(judged: Tensor) -> Iterator[tuple[str, Batch]]:
    random = torch.Generator().manual_seed(0)
    rows = torch.arange(ROWS)
    labels = rows // 4 % 2
    groups = rows % judged.shape[1] - 1
    cases = [
        *[("an ordinary batch", 2, labels, groups)] * 2 * STEPS,
        ("a batch of one group", 2, labels, 0 * groups),
        ("a batch of one label", 2, 0 * labels, groups),
        ("a batch whose groups are all unknown", 2, labels, 0 * groups - 1),
        ("a batch of equal logits", 0, labels, groups),
        ("a batch with logits near 100", 60, labels, groups),
    ]
    for kind, spread, case_labels, case_groups in cases:
        logits = (spread * torch.randn(ROWS, generator=random)).requires_grad_()
        features = torch.randn(ROWS, FEATURES, generator=random).requires_grad_()
        yield kind, batch_of(logits, features, case_labels.clone(), case_groups, judged)


def _fault_on(method: BatchMethod, batch: Batch, needs_gradient: bool) -> str:
    originals = [tensor.detach().clone() for tensor in vars(batch).values()]
    value = method(batch)
    if not isinstance(value, Tensor) or value.ndim:
        return "must return a tensor that holds one number"
    if not all(map(torch.equal, originals, vars(batch).values())):
        return "must leave the batch as it is"
    if value.requires_grad:
        value.backward()
    if needs_gradient and batch.logits.grad is None and batch.features.grad is None:
        return "must be differentiable in the logits or the features"
    gradients = [tensor.grad for tensor in (batch.logits, batch.features, *method.parameters())]
    if not all(tensor.isfinite().all() for tensor in (value, *gradients) if tensor is not None):
        return "has no finite value and gradient"
    return ""


def _fault_of_state(fresh: Callable[[], BatchMethod], judged: Tensor) -> str:
    """Check that a copy restored from a state dict, as in a resumed job, continues exactly like the original."""

    def values(method: BatchMethod, start: int) -> Tensor:
        torch.default_generator.manual_seed(start)
        return torch.stack([method(batch) for _, batch in islice(_batches(judged), start, start + STEPS)])

    original = fresh()
    restored = fresh()
    values(original, 0)
    restored.load_state_dict(deepcopy(original.state_dict()))
    if not torch.allclose(values(original, STEPS), values(restored, STEPS), rtol=1e-6, atol=0):
        return "keeps state that a resumed job would lose. Put it in a buffer, with register_buffer"
    return ""
