"""Write an audit's folder: the page, its summary, and its numbers as CSV."""

from fairexp.audit.page.commands import Commands
from fairexp.audit.page.render import render_page, render_summary
from fairexp.audit.sheets import sheets_of
from fairexp.audit.study import Audit
from fairexp.storage import write_csv, write_text


def write_report(audit: Audit, commands: Commands) -> None:
    """The page comes last, so a folder that holds it has every table behind it."""
    page = render_page(audit, commands)
    for name, table in sheets_of(audit).items():
        write_csv(commands.folder.path / f"{name}.csv", table)
    if audit.audited.schema.columns:
        audit.audited.schema.save(commands.folder.schema)
    write_text(commands.folder.summary, render_summary(audit))
    write_text(commands.folder.report, page)
