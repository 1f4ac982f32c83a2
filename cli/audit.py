"""`art-cl audit`."""

from pathlib import Path
from typing import Any

import click

from art_cl.runs.audit.spec import AuditSpec

from .early import check_small_tables
from .options import SELDOM, SpecCommand, data_dir_option, debug_option, given, json_option, out_option, spec_options
from .summaries import Summaries, summary_options
from .terminal import announce, working


@click.command(cls=SpecCommand, seldom=SELDOM)
@spec_options(AuditSpec)
@data_dir_option
@out_option("Keep the result and the list of harmful samples in this folder.")
@summary_options
@json_option
@debug_option
def audit(
    data_dir: Path | None, out: Path | None, junit: Path | None, markdown: Path | None, as_json: bool, **settings: Any
) -> int:
    """Is this batch safe for the model that you have? Changes nothing, and exits with 3 if it is not.

    Needs --model, --weights, --old and --new. Also shows what a hostile supplier could have done, and what would help.

    \b
    art-cl audit --model net.py:build --weights v1.pt --old old --new batch
    """
    spec = AuditSpec(**given(settings))
    summaries = Summaries(junit, markdown)
    check_small_tables(spec, spec.old)
    with working() as progress:
        from art_cl.runs.audit.run import run_audit

        result = run_audit(spec, data_dir=data_dir, out=out, progress=progress)
    summaries.write(result)
    return announce(result, as_json)
