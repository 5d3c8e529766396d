"""Messages and progress bars. Users' text is printed as it is, never read as markup."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
error_console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

SECONDS_BETWEEN_LOG_LINES = 30


def print_table(table: Table) -> None:
    """Print a table. In a log file it keeps its full width, as it need not fit a screen."""
    width = None if console.is_terminal else 200
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)


@contextmanager
def progress(description: str, total: int | None, shown: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar. In a log file the bar becomes a line every half minute."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    live = error_console.is_terminal
    with Progress(
        *columns, TimeRemainingColumn(), console=error_console, transient=True, disable=not (live and shown)
    ) as bar:
        task = bar.add_task(description, total=total)
        last_line = monotonic()

        def advance(steps: int) -> None:
            nonlocal last_line
            bar.advance(task, steps)
            if shown and not live and monotonic() - last_line > SECONDS_BETWEEN_LOG_LINES:
                last_line = monotonic()
                error_console.print(
                    f"{description}: {bar.tasks[0].completed:,.0f}" + (f" of {total:,}" if total else "")
                )

        yield advance
