"""Drawing progress and results with rich. Users' text is never taken for markup or control codes."""

import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, redirect_stdout
from datetime import timedelta
from typing import Any

import click
from rich import box, progress
from rich import table as rich_table
from rich.console import Console
from rich.text import Text

from art_cl import kinds
from art_cl.files import to_json
from art_cl.progress import Progress
from art_cl.reports.tables import Table

_SECONDS_BETWEEN_LOG_LINES = 10
_LEAST_SECONDS, _LEAST_DONE = 3, 0.002  # for an estimate
_PIPE_WIDTH = 100
REJECTED = 3


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def show(tables: Iterable[Table], findings: Iterable[str] = (), notes: Iterable[str] = ()) -> None:
    """The findings come first."""
    console = Console(highlight=False)
    width = console.width if console.is_terminal else _PIPE_WIDTH

    def write(lines: Iterable[str], style: str = "") -> None:
        for line in lines:
            console.print(Text(printable(line), style), soft_wrap=True)

    write(findings := list(findings))
    for number, table in enumerate(tables):
        write([""] * (bool(findings) and number == 0) + [table.title], "bold")
        for part in table.parts(width):
            Console(highlight=False, width=width).print(_drawn(part))
    write(notes, "dim")


def announce(result: Mapping[str, Any], as_json: bool) -> int:
    """Print any run's result. Returns the exit status."""
    if as_json:
        click.echo(to_json(result), nl=False)
    else:
        words = kinds.find(result["kind"], "words")
        show(words.tables(result), words.findings(result), words.notes(result))
    return REJECTED if result.get("verdict") == "reject" else 0


def _drawn(table: Table) -> rich_table.Table:
    """Where room is short, words are folded and figures are not."""
    drawn = rich_table.Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column, heading in enumerate(table.header):
        is_words = column < table.labels
        drawn.add_column(
            Text(printable(heading)), justify="left" if is_words else "right", overflow="fold", no_wrap=not is_words
        )
    for row in table.rows:
        drawn.add_row(*(Text(printable(cell)) for cell in row))
    return drawn


@contextmanager
def working() -> Iterator[Progress]:
    """Progress and time left on standard error: a bar on a terminal, otherwise a line now and then."""
    console, clock = Console(file=sys.stderr), _Clock()
    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[state]}"),
    )
    bar = progress.Progress(*columns, console=console, transient=True, redirect_stderr=False)
    task, logged = bar.add_task("Starting", total=1, state=""), -float("inf")

    def report(label: str, share: float) -> None:
        nonlocal logged
        state = clock.describe(share)
        if console.is_terminal:
            bar.update(task, description=printable(label), completed=share, state=state)
        elif time.monotonic() - logged >= _SECONDS_BETWEEN_LOG_LINES:
            logged = time.monotonic()
            console.print(Text(f"{printable(label)}: {state}"), soft_wrap=True)

    # A user's model may print, and standard output is the result's.
    with redirect_stdout(sys.stderr), bar if console.is_terminal else nullcontext():
        yield report


class _Clock:
    """Estimates from the work since the share last fell, as it does between a read and the run.

    The first report only starts it, since imports and set-up before that are no part of the work.
    """

    def __init__(self) -> None:
        self._last = float("inf")

    def describe(self, share: float) -> str:
        if share < self._last or share == 0:
            self._started, self._first = time.monotonic(), share
        self._last, seconds, done = share, time.monotonic() - self._started, share - self._first
        if seconds < _LEAST_SECONDS or done < _LEAST_DONE:
            return f"{share:.0%}"
        return f"{share:.0%}, {timedelta(seconds=round(seconds * (1 - share) / done))} left"
