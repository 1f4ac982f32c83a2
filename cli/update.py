"""`art-cl update` and `art-cl export`."""

from pathlib import Path
from typing import Any

import click

from art_cl.runs.update.spec import UpdateSpec

from .early import check_small_tables
from .options import SELDOM, SpecCommand, data_dir_option, debug_option, given, json_option, spec_options
from .summaries import Summaries, summary_options
from .terminal import announce, printable, working


@click.command(cls=SpecCommand, seldom=SELDOM)
@spec_options(UpdateSpec)
@data_dir_option
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="The new update's folder.")
@summary_options
@json_option
@debug_option
def update(
    data_dir: Path | None,
    out: Path,
    junit: Path | None,
    markdown: Path | None,
    as_json: bool,
    from_: str | None,
    **settings: Any,
) -> int:
    """Learn a batch, and write the new weights only if every earlier task passes. Exits with 3 if not.

    The first update needs --model, --weights, --old and --new; later ones need --from and --new.

    \b
    art-cl update --weights models/v1 --old old --new batch --out updates/01
    art-cl update --from updates/01 --new next --out updates/02
    """
    spec = UpdateSpec(**given(settings)) if from_ is None else UpdateSpec.following(from_, **given(settings))
    summaries = Summaries(junit, markdown)
    if from_ is None:
        check_small_tables(spec, spec.old)
    with working() as progress:
        from art_cl.runs.update.run import run_update

        result = run_update(spec, out, data_dir=data_dir, progress=progress)
    summaries.write(result)
    return announce(result, as_json)


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--model", metavar="NAME", help="Your model, if the update was made on another machine.")
@debug_option
def export(folder: Path, file: Path, model: str | None) -> None:
    """Write an update's model, seals included, as one FILE that needs only torch.export.load.

    \b
    art-cl export updates/02 model.pt2
    """
    with working():
        from art_cl.runs.update.serving import load_update

        load_update(folder, **given({"model": model})).export(file)
    click.echo(printable(str(file)))
