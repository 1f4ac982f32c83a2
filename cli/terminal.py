"""Drawing progress and results with rich. Users' text is never taken for markup or control codes."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import timedelta

from rich import box, progress
from rich import table as rich_table
from rich.console import Console
from rich.text import Text

from art_cl.progress import Progress
from art_cl.reports.tables import Table

_SECONDS_BETWEEN_LOG_LINES = 10


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def show(tables: Iterable[Table], findings: Iterable[str] = (), notes: Iterable[str] = ()) -> None:
    console = Console(highlight=False)
    for table in tables:
        drawn = rich_table.Table(box=box.SIMPLE_HEAD, pad_edge=False)
        for column, heading in enumerate(table.header):
            drawn.add_column(
                Text(printable(heading)), justify="left" if column < table.labels else "right", overflow="fold"
            )
        for row in table.rows:
            drawn.add_row(*(Text(printable(cell)) for cell in row))
        console.print(Text(printable(table.title), "bold"), soft_wrap=True)
        # A file or pipe has no width to fit into, and folded figures would be hard to read back.
        (console if console.is_terminal else Console(width=1000)).print(drawn)
    for lines, style in ((findings, ""), (notes, "dim")):
        for line in lines:
            console.print(Text(printable(line), style), soft_wrap=True)


@contextmanager
def working() -> Iterator[Progress]:
    """Progress and time left on standard error: a bar on a terminal, otherwise a line now and then."""
    console, clock = Console(file=sys.stderr), _Clock()
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[state]}"),
    )
    bar = progress.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, redirect_stderr=False
    )
    task, logged = bar.add_task("Starting", total=1, state=""), -float("inf")

    def report(label: str, share: float) -> None:
        nonlocal logged
        state = clock.describe(share)
        if console.is_terminal:
            bar.update(task, description=printable(label), completed=share, state=state)
        elif time.monotonic() - logged >= _SECONDS_BETWEEN_LOG_LINES:
            logged = time.monotonic()
            console.print(Text(f"{printable(label)}: {state}"), soft_wrap=True)

    with redirect_stdout(sys.stderr), bar:  # a user's model may print, and standard output is the result's
        yield report


class _Clock:
    """Starts again whenever the share is 0, as it is between a download and the run."""

    def __init__(self) -> None:
        self._started = time.monotonic()

    def describe(self, share: float) -> str:
        if share == 0:
            self._started = time.monotonic()
            return "0%"
        left = (time.monotonic() - self._started) * (1 - share) / share
        return f"{share:.0%}, {timedelta(seconds=round(left))} left"
