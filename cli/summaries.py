"""`--junit` and `--markdown`, for every command that gives a verdict."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from art_cl.errors import InputError
from art_cl.files import check_can_write, write_bytes
from art_cl.reports import summaries


def summary_options(command: Callable) -> Callable:
    file = click.Path(dir_okay=False, path_type=Path)
    command = click.option("--markdown", type=file, help="Write a short summary for a pull request.")(command)
    return click.option("--junit", type=file, help="Write each test's outcome as JUnit XML.")(command)


@dataclass(frozen=True)
class Summaries:
    """Made before the work, so that a file of the user's is refused then. An earlier summary is replaced."""

    junit: Path | None
    markdown: Path | None

    def __post_init__(self) -> None:
        if self.junit and self.junit == self.markdown:
            raise InputError("--junit and --markdown need a file each.")
        for path in filter(None, (self.junit, self.markdown)):
            check_can_write(path)
            if os.path.lexists(path) and not summaries.is_replaceable(path):
                raise InputError(f"{path} exists, and is no summary of art-cl's; choose another name, or remove it.")

    def write(self, result: dict[str, Any]) -> None:
        for path, render in ((self.junit, summaries.junit), (self.markdown, summaries.markdown)):
            if path:
                write_bytes(path, render(result).encode())
