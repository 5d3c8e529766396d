"""Write an audit's folder: the page, its summary, the verdict, and its numbers as CSV."""

from fairexp.audit.page.commands import Commands
from fairexp.audit.page.render import render_page, render_summary
from fairexp.audit.sheets import sheets_of
from fairexp.audit.study import Audit
from fairexp.audit.verdict_file import verdict_of
from fairexp.storage import write_csv, write_json, write_text

READ_ME = """\
report.html, summary.html and verdict.json are made to be shared. They withhold the outcomes of any cell of under
five people.

The CSV files are the analyst's. They are complete, so they can show one person's outcome. Do not pass them on with
the pages.
"""


def write_report(audit: Audit, commands: Commands) -> None:
    """The page comes last, so a folder that holds it has every table behind it."""
    folder = commands.folder
    page = render_page(audit, commands)
    for name, table in sheets_of(audit).items():
        write_csv(folder.path / f"{name}.csv", table)
    if audit.audited.schema.columns:
        audit.audited.schema.save(folder.schema)
    verdict = verdict_of(audit)
    if verdict is not None:
        write_json(folder.verdict, verdict)
    write_text(folder.path / "README.txt", READ_ME)
    write_text(folder.summary, render_summary(audit))
    write_text(folder.report, page)
