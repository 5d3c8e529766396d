"""`fairexp audit`: write the report, or apply a choice that was made on it."""

from fairexp.audit.choices import save_repaired, save_thresholds
from fairexp.audit.folder import AuditFolder
from fairexp.audit.from_run import subject_of_run
from fairexp.audit.from_table import subject_of_table
from fairexp.audit.options import AuditOptions
from fairexp.audit.page.commands import Commands
from fairexp.audit.page.findings import ratio_finding
from fairexp.audit.page.wording import LabelWords
from fairexp.audit.report import write_report
from fairexp.audit.study import carry_out
from fairexp.cli.arguments import key_of, quote
from fairexp.cli.config import compose_config, validated
from fairexp.errors import FairexpError, listing, warn
from fairexp.terminal import console

TABLES = ("german", "adult", "compas", "toy", "table")


def run(overrides: list[str]) -> None:
    options = audit_options(overrides)
    subject = subject_of_run(options.run, options) if options.run else subject_of_table(options)
    folder = AuditFolder.of(subject, options)
    if options.repair is not None:
        console.print(f"Repaired table: {save_repaired(subject, options.repair, options, folder)}")
    elif options.fpr is not None:
        console.print(f"Thresholds: {save_thresholds(subject, options.fpr, options, folder)}")
    else:
        audit = carry_out(subject, options)
        write_report(audit, Commands(overrides, assign, folder, subject.origin))
        for study in audit.studies:
            finding = ratio_finding(study, LabelWords.of(audit))
            console.print(f"By {study.attribute.name}: {finding.lead} {finding.detail}")
        for caution in audit.cautions:
            warn(caution)
        console.print(f"Report: {folder.report}")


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


def assign(key: str, value: str) -> str:
    """An override whose value comes through as the same text, even one that looks like a list or null."""
    is_plain = value != "null" and not value.startswith(("[", "'", '"')) and "${" not in value
    return f"{key}={value if is_plain else quote(value)}"
