"""`art-cl data`."""

from pathlib import Path

import click

from art_cl.data.benchmarks import BENCHMARKS
from art_cl.data.catalogue import DOWNLOADS, SOURCES, data_folder
from art_cl.errors import check_name
from art_cl.reports.tables import Table

from .options import data_dir_option, debug_option
from .terminal import show, working

_SEQUENCES = {name: benchmark.downloads for name, benchmark in BENCHMARKS.items()}
_NEEDS = {name: (name,) for name in DOWNLOADS} | _SEQUENCES | SOURCES


@click.group()
def data() -> None:
    """List, fetch and verify the built-in data sets.

    \b
    art-cl data fetch fellowship
    """


@data.command("list")
@data_dir_option
@debug_option
def list_data(data_dir: Path | None) -> None:
    """Show each built-in data set, and whether its files are here."""
    folder, rows = data_folder(data_dir), []
    for command, names in (("attack", _SEQUENCES), ("certify", SOURCES)):
        for name, needs in names.items():
            absent = [need for need in needs if not all(file.locate(folder) for file in DOWNLOADS[need])]
            rows.append([name, command, f"needs {', '.join(absent)}" if absent else "ready" if needs else "built in"])
    show([Table("data", f"Data sets in {folder}", ["name", "for", "state"], rows, labels=3)])


@data.command()
@click.argument("name")
@data_dir_option
@debug_option
def fetch(name: str, data_dir: Path | None) -> None:
    """Download the files that a data set lacks."""
    check_name("data set", name.lower(), _NEEDS)
    folder = data_folder(data_dir)
    with working() as progress:
        from art_cl.data.sources import load_download

        notes = [note for need in _NEEDS[name.lower()] for note in load_download(need, folder, progress)[1]]
    show([], [f"{name} is ready in {folder}." if _NEEDS[name.lower()] else f"{name} needs no download."], notes)


@data.command()
@data_dir_option
@debug_option
def verify(data_dir: Path | None) -> int:
    """Check the files that are here against the official checksums. Fails if one is damaged."""
    from art_cl.data import sources

    folder = data_folder(data_dir)
    rows = [[file.path, state] for file, state in sources.verify(folder)]
    damaged = [path for path, state in rows if state == "damaged"]
    verdict = f"Delete {', '.join(damaged)} and fetch again." if damaged else "No file is damaged."
    show([Table("files", f"Files in {folder}", ["file", "state"], rows, labels=2)], [verdict])
    return 2 if damaged else 0
