"""`art-cl certify`."""

from pathlib import Path
from typing import Any

import click

from art_cl.data.catalogue import SOURCES, check_known
from art_cl.reports import certify as words
from art_cl.runs.certify_spec import TARGETS, CertifySpec
from art_cl.runs.results import to_json

from .options import data_dir_option, debug_option, given, json_option, out_option, spec_options
from .terminal import show, working


@click.command()
@spec_options(CertifySpec)
@data_dir_option
@out_option("Keep the result, the fitted defence, the worst-case poisons and the figures in this folder.")
@json_option
@debug_option
def certify(data_dir: Path | None, out: Path | None, as_json: bool, **settings: Any) -> None:
    """Prove how little poison can do to a linear head behind a filter.

    Bounds the loss and certifies test rows in the source space, in the target domain, and after mapping the one into
    the other.
    """
    spec = CertifySpec(**given(settings))
    check_known("source", spec.source, SOURCES)
    check_known("target", spec.target or "none", TARGETS)
    with working() as progress:
        from art_cl.reports.page import write_figures
        from art_cl.runs.certify import run_certify

        result = run_certify(spec, data_dir=data_dir, out=out, progress=progress, finish=write_figures)
    if as_json:
        click.echo(to_json(result), nl=False)
    else:
        show([words.table(result)], words.findings(result), words.notes(result))
