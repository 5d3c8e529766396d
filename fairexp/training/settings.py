"""A job's settings as checked, typed values, and the names that they give its run. No torch."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from fairexp.errors import FairexpError
from fairexp.metrics.constraint import Constraint
from fairexp.runs.tracking import LoggerSettings
from fairexp.storage import digest

Lam = Annotated[float, Field(ge=0)]
KERNEL = "fairexp.learners.network.backbones.kernel.Kernel"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Solver(Section):
    name: Literal["newton", "sgd", "head", "searchfair"]
    l2: NonNegativeFloat | None = None
    group_output: bool = False
    landmarks: Annotated[int, Field(gt=0, le=10_000)] | None = None
    side: PositiveInt | None = None


class Train(Section):
    epochs: PositiveInt
    max_steps: PositiveInt | None
    batch_size: PositiveInt
    lr: PositiveFloat
    weight_decay: NonNegativeFloat
    schedule: Literal["constant", "linear", "plateau"]
    warmup: Annotated[float, Field(ge=0, lt=1)]
    check_every: PositiveInt
    patience: NonNegativeInt
    clip: PositiveFloat | None
    precision: Literal["auto", "bf16", "float32"]
    finetune_epochs: PositiveInt
    finetune_lr: PositiveFloat


class Compute(Section):
    """How the work is done, as opposed to what is computed. None of it names a run."""

    accelerator: Literal["auto", "cpu", "gpu"]
    devices: PositiveInt
    nodes: PositiveInt
    workers: NonNegativeInt
    checkpoint_every: PositiveInt
    log_every: PositiveInt

    def alone(self) -> Self:
        """For work that one process does by itself."""
        return self.model_copy(update={"devices": 1, "nodes": 1})


class Settings(Section):
    """`lams` is None where they are to be found from the data: `grid_points` of them, or one for a target."""

    name: Annotated[str, Field(pattern=r"^\w[\w .-]*$", max_length=100)]
    seed: Annotated[int, Field(ge=0, lt=2**31)]
    criterion: str
    surrogate: str
    lams: Annotated[list[Lam], Field(min_length=1, max_length=2000)] | None
    grid_points: Annotated[int, Field(ge=2, le=2000)] | None
    tolerance: float | None
    ratio: float | None
    confidence: Annotated[float, Field(ge=0.5, lt=1)] | None
    max_rows: PositiveInt | None
    min_group_rows: PositiveInt
    l2: NonNegativeFloat | None
    scale: str
    init: Literal["fresh", "baseline"]
    solver: Solver
    data: dict[str, Any]
    backbone: dict[str, Any]
    train: Train
    compute: Compute
    logger: LoggerSettings
    output_dir: Path
    data_dir: Path

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        solver, target = self.solver.name, self.target
        if solver == "newton" and self.backbone["name"] != "linear":
            raise FairexpError(
                f"solver=newton needs backbone=linear. For {self.backbone['name']}, use sgd or head."
            )
        if solver in ("newton", "sgd") and self.solver != Solver(name=solver):
            raise FairexpError(f"solver={solver} has no keys of its own. Its ridge is l2.")
        if target and solver not in ("newton", "head"):
            raise FairexpError(
                "A tolerance is searched along a path: use solver=newton, or head for a network."
            )
        if self.surrogate == "reweigh" and (target or solver == "searchfair"):
            raise FairexpError("reweigh has no lam to search. Choose a surrogate, such as logsig_sum.")
        if self.confidence and not target:
            raise FairexpError("confidence needs a tolerance or a ratio to promise, such as tolerance=0.05.")
        return self

    @property
    def target(self) -> Constraint | None:
        return (
            None if self.tolerance is None and self.ratio is None else Constraint(self.tolerance, self.ratio)
        )

    @property
    def trains_a_network(self) -> bool:
        return self.solver.name in ("sgd", "head")

    @property
    def needs_validation(self) -> bool:
        """Whether validation rows must be set aside, as the data has none and the job needs them."""
        judged_apart = self.solver.name == "head" and self.target is not None
        steered = self.trains_a_network and self.train.schedule == "plateau"
        return self.data.get("val") == 0 and bool(self.confidence or judged_apart or steered)

    @property
    def cache_dir(self) -> Path:
        return self.output_dir / "cache"

    @property
    def label(self) -> str:
        """For people: enough to tell the jobs of a sweep apart."""
        one_lam = self.lams and len(self.lams) == 1 and self.surrogate != "reweigh"
        lam = f"-lam{self.lams[0]:g}" if self.lams and one_lam else ""
        return f"{self.surrogate}-{self.solver.name}-seed{self.seed}{lam}"

    def as_config(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    @property
    def data_key(self) -> str:
        """Jobs that agree on this share their data caches."""
        return digest([self.data, self.backbone.get("encoder"), str(self.data_dir), str(self.output_dir)])

    @property
    def recipe(self) -> str:
        """Names the method: runs that share it differ only in surrogate, lam, seed and the data's content."""
        unused = set() if self.trains_a_network else {"train", "scale"}
        unused |= set() if self.solver.name == "sgd" else {"init"}
        unused |= {"surrogate", "lams", "grid_points", "seed", "compute", "logger", "output_dir", "data_dir"}
        return digest(self.model_dump(mode="json", exclude=unused) | {"data": self._portable_data})

    def run_id(self, fingerprint: str) -> str:
        return digest([self.recipe, self.surrogate, self.lams, self.grid_points, self.seed, fingerprint])

    def run_path(self, fingerprint: str) -> Path:
        return self.output_dir / "runs" / self.name / f"{self.label}-{self.run_id(fingerprint)}"

    def baseline_path(self, fingerprint: str) -> Path:
        """The unconstrained network knows nothing of criterion, surrogate or lam, so they all share it."""
        train = self.train.model_dump(exclude={"finetune_epochs", "finetune_lr"})
        rows = [self._portable_data, fingerprint, self.needs_validation, self.max_rows, self.seed]
        key = digest([rows, self.backbone, train, self.l2, self.solver.group_output])
        return self.cache_dir / "baselines" / key

    @property
    def _portable_data(self) -> dict[str, Any]:
        """Without where the files lie: the fingerprint stands for their content."""
        return {key: value for key, value in self.data.items() if not is_path_key(key)}


def is_path_key(key: str) -> bool:
    return re.fullmatch(r"(.+_)?path", key) is not None
