"""Mirror a run to W&B. The folder is the truth, so a failure here warns and never costs a result."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from fairexp.errors import warn
from fairexp.runs.folder import RunFolder
from fairexp.runs.record import RunRecord
from fairexp.storage import read_json, write_json

MIRROR_FILE = "mirror.json"
CURVES = ["accuracy", "nll", "gap", "surrogate_gap"]


class LoggerSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    mode: Literal["offline", "online", "disabled"]
    project: str
    entity: str | None


def is_mirrored(folder: RunFolder, logger: LoggerSettings) -> bool:
    marker = folder.path / MIRROR_FILE
    return logger.mode == "disabled" or (marker.is_file() and logger.model_dump() in read_json(marker))


class Tracker:
    """One job's W&B run. It receives settings and summary numbers, never rows of data."""

    def __init__(
        self, logger: LoggerSettings, folder: RunFolder, run_id: str, config: Mapping[str, Any]
    ) -> None:
        self.logger, self.folder, self.run_id, self.config = logger, folder, run_id, config
        self._run: Any = None
        self._failed = self._has_results = False

    def __enter__(self) -> "Tracker":
        if self.logger.mode != "disabled":
            with self._forgiving():
                self._run = self._start()
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if self._run is not None:
            with self._forgiving():
                self._run.finish(exit_code=int(error is not None))
            if self._has_results and not self._failed:
                marker = self.folder.path / MIRROR_FILE
                write_json(
                    marker, [*(read_json(marker) if marker.is_file() else []), self.logger.model_dump()]
                )

    def log_step(self, values: Mapping[str, float]) -> None:
        if self._run is not None and not self._failed:
            with self._forgiving():
                self._run.log({f"steps/{name}": value for name, value in values.items()})

    def log_results(self, record: RunRecord) -> None:
        if self._run is None:
            return
        import wandb

        with self._forgiving():
            for lam, rows in record.results.groupby("lam", dropna=False, sort=False):
                curves = {
                    f"{row['split']}/{name}": row[name] for _, row in rows.iterrows() for name in CURVES
                }
                self._run.log({"lam": lam, "status": rows["status"].iloc[0], **curves})
            self._run.log({"results": wandb.Table(dataframe=record.results)})
            self._has_results = True

    def _start(self) -> Any:
        home = Path(self.config["output_dir"]) / "wandb"
        for variable in ("WANDB_CACHE_DIR", "WANDB_DATA_DIR", "WANDB_ARTIFACT_DIR"):
            os.environ[variable] = str(home / "store")
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        run = wandb.init(
            mode=self.logger.mode,
            project=self.logger.project,
            entity=self.logger.entity,
            dir=home.parent,
            id=self.run_id,
            name=self.folder.path.name,
            group=self.config["name"],
            config=dict(self.config),
            reinit="create_new",
            settings=wandb.Settings(silent=True, console="off", x_disable_stats=True, x_disable_meta=True),
        )
        run.define_metric("steps/*", step_metric="steps/step")
        for split in ("train", "val", "test"):
            run.define_metric(f"{split}/*", step_metric="lam")
        return run

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._failed:
                warn(f"W&B failed ({error}). The run folder is unharmed; repeat the command to log it again.")
            self._failed = True
