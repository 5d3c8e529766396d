"""The learner of each solver that needs torch."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from fairexp.arrays import Floats
from fairexp.data.cache import cached, digest_of_parts
from fairexp.data.order import BatchPlan, scoring_batches
from fairexp.errors import FairexpError
from fairexp.learners.base import Learner, Part, Task
from fairexp.learners.network.attack import Attack
from fairexp.learners.network.backbones.kernel import Kernel
from fairexp.learners.network.learner import LastLayer, NetworkLearner, NetworkTrainer
from fairexp.learners.network.model import NetworkModel, batches_of, counted
from fairexp.learners.network.module import FairModule, full_precision
from fairexp.learners.network.processes import ProcessGroup
from fairexp.learners.network.sgd import fresh_backbone, score
from fairexp.runs.folder import RunFolder
from fairexp.terminal import progress
from fairexp.training.naming import named_data
from fairexp.training.parts import Job


def trainer_of(job: Job) -> NetworkTrainer:
    settings = job.settings
    assert job.processes is not None
    folder = settings.baseline_path(job.fingerprint)
    return NetworkTrainer(
        settings.network, job.data, job.processes, settings, folder, job.waits, job.log_step
    )


def network_learner(job: Job, task: Task) -> Learner:
    settings = job.settings
    if settings.attack:
        Attack.on(job.data, settings.attack)  # what cannot be attacked is refused before any training
    if settings.solver.name == "sgd":
        checkpoints = RunFolder(settings.run_path(job.fingerprint)).checkpoints
        logs_baseline = settings.surrogate != "reweigh" and 0 in (settings.lams or [0])
        return NetworkLearner(task, trainer_of(job), checkpoints, logs_baseline)
    if settings.only_embeds:
        module, features = _pretrained(job)
    elif settings.solver.name == "head":
        module, features = _trained_once(job)
    else:
        module, features = _kernel(job)
    features = _embed(job, module) if features is None else features
    if not np.isfinite(features).all():
        raise FairexpError("Even the unconstrained model diverged. Lower train.lr, or set train.clip=1.")
    return LastLayer(task, module.backbone, features, settings.solver.l2)


def logits_under_attack(job: Job, model: NetworkModel, part: Part) -> Floats:
    assert job.settings.attack is not None
    attack = Attack.on(job.data, job.settings.attack)
    module = model.module()
    logits = []
    labels = torch.from_numpy(part.sample.labels).to(module.device)
    with progress(f"Attacking the {part.name}", len(part.ids)) as advance, full_precision():
        done = 0
        for inputs in counted(batches_of(job.data, part.ids), advance):
            batch_labels = labels[done : done + len(inputs)]
            done = done + len(inputs)
            logits.append(attack.worst_logits(module, inputs.to(module.device), batch_labels).cpu())
    return torch.cat(logits).double().numpy()


def _pretrained(job: Job) -> tuple[FairModule, Any]:
    """A frozen backbone and its features. The features are cached for every surrogate, criterion and seed."""
    settings = job.settings
    module = FairModule(fresh_backbone(settings.network, job.data), keeps_features=True)
    body = (weights.tobytes() for name, weights in module.weights().items() if not name.startswith("head."))
    rows = np.sort(np.concatenate(list(job.data.rows.splits.values())))
    key = [
        job.fingerprint,
        named_data(settings.data),
        settings.backbone,
        settings.code.get(settings.backbone["_target_"]),
        settings.backbone_files,
        "framed as its processor does" if job.data.kind == "image" else None,
    ]

    def embed(folder: Path) -> None:
        np.save(folder / "features.npy", _embed(job, module))

    folder = cached(
        settings.data_cache_dir, "features", [*key, digest_of_parts([rows.tobytes(), *body])], embed
    )
    return module, np.load(folder / "features.npy")


def _trained_once(job: Job) -> tuple[FairModule, Any]:
    baseline = trainer_of(job).baseline(is_logged=True)
    module = FairModule(fresh_backbone(job.settings.network, job.data), keeps_features=True)
    module.load_weights(baseline.weights())
    # A baseline that solver=sgd trained has no features stored with it.
    return module, baseline.arrays("features").get("")


def _kernel(job: Job) -> tuple[FairModule, None]:
    settings = job.settings
    ids = job.data.rows.splits["train"]
    kernel = fresh_backbone(settings.network, job.data)
    assert isinstance(kernel, Kernel)
    random_half = np.random.default_rng(settings.seed).permutation(ids)[: len(ids) // 2]
    landmarks = random_half[: settings.solver.landmarks]
    kernel.place_landmarks(map(job.data.inputs, scoring_batches(landmarks, BatchPlan(256), None)))
    return FairModule(kernel, keeps_features=True), None


def _embed(job: Job, module: FairModule) -> Any:
    job.data.plan = BatchPlan(job.settings.train.batch_size, workers=job.settings.compute.workers)
    return score(module, job.data, ProcessGroup(job.settings.compute.alone()), "Embedding")["features"]
