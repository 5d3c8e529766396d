"""Write an audit's folder: the page, and its numbers as CSV."""

from fairexp.audit.page.commands import Commands
from fairexp.audit.page.render import render_page
from fairexp.audit.sheets import write_sheets
from fairexp.audit.study import Audit
from fairexp.storage import write_text


def write_report(audit: Audit, commands: Commands) -> None:
    """The page comes last, so a folder that holds it is whole."""
    page = render_page(audit, commands)
    write_sheets(audit, commands.folder.path)
    write_text(commands.folder.report, page)
