"""`art-cl study`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from art_cl.files import to_json
from art_cl.studies.study_file import read_study

from .options import data_dir_option, debug_option, json_option, out_option, worker_options
from .terminal import show, working


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@worker_options
@click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a key in every table. Repeatable."
)
@click.option("--dry-run", is_flag=True, help="Check the file and list the runs.")
@data_dir_option
@out_option("The study's folder.  [default: out/NAME, after the file]")
@json_option
@debug_option
def study(
    file: Path,
    jobs: int | None,
    backend: str,
    overrides: tuple[str, ...],
    dry_run: bool,
    data_dir: Path | None,
    out: Path | None,
    as_json: bool,
) -> int:
    """Run the grid in a TOML file. The same command resumes it, and a grown grid runs only what is new.

    \b
    art-cl study grid.toml --jobs 4
    """
    from art_cl.reports import study as words
    from art_cl.reports import study_tables

    folder = out or Path("out", file.stem)
    with redirect_stdout(sys.stderr):  # users' parts are loaded here, and may print
        specs = read_study(file, overrides)
    if dry_run:
        if as_json:
            click.echo(to_json([spec.values for spec in specs]), nl=False)
        else:
            show([study_tables.listing(specs)])
        return 0
    with working() as progress:
        from art_cl.studies.study import run_study

        result = run_study(specs, folder, jobs=jobs, backend=backend, data_dir=data_dir, progress=progress)
    if as_json:
        click.echo(to_json(result), nl=False)
    else:
        summary = (
            f"{len(result['runs'])} runs finished and {len(result['failures'])} failed; see {folder / 'results.csv'}."
        )
        show(study_tables.tables(result), [*words.findings(result), summary])
    return 1 if result["failures"] else 0
