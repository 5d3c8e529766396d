"""`fairexp audit`: write the report, or apply a choice that was made on it."""

import sys
from collections.abc import Mapping
from functools import cache
from typing import Any

from fairexp.audit.findings.batch import Verdict, check_batch
from fairexp.audit.folder import AuditFolder
from fairexp.audit.options import AuditOptions
from fairexp.audit.page.commands import Commands
from fairexp.audit.page.findings import alternatives_finding, batch_finding, ratio_findings
from fairexp.audit.report import write_report
from fairexp.audit.sources.from_batch import audit_batch
from fairexp.audit.sources.from_run import audit_run
from fairexp.audit.sources.from_table import audit_file
from fairexp.audit.study import find, with_remedies
from fairexp.cli.arguments import assign, key_of, spelt
from fairexp.cli.config import compose_config, validated
from fairexp.errors import FairexpError, listing, warn
from fairexp.terminal import console

TABLES = ("german", "adult", "compas", "toy", "table")


def run(overrides: list[str]) -> None:
    options, batch = audit_options(overrides), None
    audited = audit_run(options.run, options) if options.run else audit_file(options)
    if options.input is not None and options.is_of_a_batch:
        new = audit_batch(audited, options.input)
        audited, batch = new.decisions, check_batch(audited, new)
    folder = AuditFolder.of(audited, options)
    if options.applies_a_choice:
        from fairexp.audit.remedies.choices import save_repaired, save_thresholds  # it imports scikit-learn

        if options.repair is not None:
            console.print(f"Repaired table: {save_repaired(audited, options.repair, options, folder)}")
        if options.fpr is not None:
            console.print(f"Thresholds: {save_thresholds(audited, options.fpr, options, folder)}")
        return

    audit = find(audited, options, batch)
    if batch:
        console.print(str(batch_finding(batch)))
    for name, finding in ratio_findings(audit).items():
        console.print(f"By {name}: {finding}")
    for caution in audit.cautions:
        warn(caution)
    commands, told = (
        Commands(overrides, assign, training_overrides, folder, audited.origin),
        len(audit.cautions),
    )
    if audit.awaits_remedies:
        if not folder.report.exists():
            write_report(audit, commands)
        console.print(f"The findings are in {folder.path}. Trying remedies now, which remedies=false skips.")
        audit = with_remedies(audit)
        for caution in audit.cautions[told:]:
            warn(caution)
        if audit.alternatives:
            console.print(str(alternatives_finding(audit.alternatives)))
    write_report(audit, commands)
    console.print(f"Report: {folder.report}")
    if options.strict and batch and batch.verdict in (Verdict.BROKEN, Verdict.UNKNOWN):
        sys.exit(1)


def training_overrides(config: Mapping[str, Any]) -> list[str]:
    """The shortest overrides that give these keys of a training command."""
    choices = [f"data={config['data']['name']}", f"backbone={config['backbone']}"]
    usual = _defaults(*choices)
    keys = {
        key: value for key, value in config.items() if key not in ("data", "backbone") and value != usual[key]
    }
    for key, value in config["data"].items():
        if value != usual["data"].get(key) and (value or key in usual["data"]):
            keys[f"{'+' * (key not in usual['data'])}data.{key}"] = value
    return choices + [spelt(key, value) for key, value in keys.items()]


@cache
def _defaults(*choices: str) -> dict[str, Any]:
    return compose_config("config", list(choices))


def audit_options(overrides: list[str]) -> AuditOptions:
    given = {key_of(override): override.partition("=")[2] for override in overrides}
    if given.get("data", "german") not in TABLES:
        raise FairexpError(
            f"The audit's data is one of {listing(TABLES)}, not {given['data']!r}. To audit a model of "
            "images or text, train it and give its folder as run=."
        )
    config = compose_config("audit", overrides)
    if config["run"] is not None and any(key.partition(".")[0] == "data" for key in given):
        raise FairexpError("A run is audited on its own data, so run= takes no data= or data.* beside it.")
    if config["data"]["name"] == "german" and "data.sensitive" not in given:
        # Training on German Credit takes sex alone, and shares its YAML file with the audit.
        config["data"]["sensitive"] = ["sex", "age"]
    return validated(AuditOptions, config)
