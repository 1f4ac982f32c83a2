"""`art-cl report`."""

from pathlib import Path

import click

from .options import debug_option
from .terminal import printable


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@debug_option
def report(folder: Path) -> None:
    """Turn a result folder into one HTML page, with figures and Markdown and LaTeX tables beside it.

    \b
    art-cl report out/grid
    """
    from art_cl.reports.page import write_report

    click.echo(printable(str(write_report(folder))))
