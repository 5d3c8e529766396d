"""`fairexp dashboard`: build a W&B workspace, and send it only if asked to."""

from pathlib import Path
from typing import Literal

from fairexp.cli.config import compose_config, validated
from fairexp.errors import FairexpError
from fairexp.runs.remote import keep_wandb_in
from fairexp.storage import write_json
from fairexp.terminal import console
from fairexp.training.settings import Section


class DashboardOptions(Section):
    save: bool
    entity: str | None
    project: str
    group: str | None
    split: Literal["train", "val", "test"]
    name: str | None
    output_dir: Path


def run(arguments: list[str]) -> None:
    options = validated(DashboardOptions, compose_config("dashboard", arguments))
    if options.save and not options.entity:
        raise FairexpError("save=true needs entity=, the W&B user or team that owns the project.")
    output_dir = options.output_dir.expanduser()
    keep_wandb_in(output_dir.absolute() / "wandb")
    from fairexp.runs.workspace import build_workspace, specification  # W&B reads its settings on import

    name = options.name or f"fairexp {options.group or ''}".strip()
    workspace = build_workspace(options.entity or "", options.project, name, options.split, options.group)
    file = output_dir / "dashboard.json"
    write_json(file, specification(workspace))
    if not options.save:
        console.print(f"Wrote {file} and sent nothing. To add it to W&B, give save=true entity=YOUR_TEAM.")
        return
    try:
        workspace.save()
    except Exception as error:  # the client's errors share no base class
        raise FairexpError(f"W&B did not save the workspace: {error}") from error
    console.print(f"Saved: {workspace.url}")
