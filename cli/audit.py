"""`art-cl audit`."""

from pathlib import Path
from types import ModuleType
from typing import Any

import click

from art_cl.reports import audit as words
from art_cl.runs.audit_spec import AuditSpec
from art_cl.runs.results import to_json

from .options import data_dir_option, debug_option, given, json_option, out_option, spec_options
from .terminal import show, working

REJECTED = 3


@click.command()
@spec_options(AuditSpec)
@data_dir_option
@out_option("Keep the result and the list of harmful rows in this folder.")
@json_option
@debug_option
def audit(data_dir: Path | None, out: Path | None, as_json: bool, **settings: Any) -> int:
    """Is this batch safe for the model that you have? Changes nothing, and exits with 3 if it is not.

    Needs --model, --weights, --old and --new. Also shows what a hostile supplier could have done, and what would help.
    """
    spec = AuditSpec(**given(settings))
    with working() as progress:
        from art_cl.runs.audit.run import run_audit

        result = run_audit(spec, data_dir=data_dir, out=out, progress=progress)
    return announce(result, words, as_json)


def announce(result: dict[str, Any], words: ModuleType, as_json: bool) -> int:
    if as_json:
        click.echo(to_json(result), nl=False)
    else:
        show(words.tables(result), words.findings(result), words.notes(result))
    return REJECTED if result["verdict"] == "reject" else 0
