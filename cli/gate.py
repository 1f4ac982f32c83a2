"""`art-cl gate`."""

from pathlib import Path
from typing import Any

import click

from art_cl.runs.gate.spec import GateSpec

from .options import SpecCommand, debug_option, given, json_option, out_option, spec_options
from .summaries import Summaries, summary_options
from .terminal import announce, working


@click.command(cls=SpecCommand)
@spec_options(GateSpec)
@out_option("Keep the result, its page and the samples that broke in this new folder.")
@summary_options
@json_option
@debug_option
def gate(out: Path | None, junit: Path | None, markdown: Path | None, as_json: bool, **settings: Any) -> int:
    """Is this update safe to ship? Judges any two models on your held-out data, and exits with 3 if it is not.

    \b
    art-cl gate --before models/v1 --after models/v2 --old test.csv --slice country
    """
    spec, summaries = GateSpec(**given(settings)), Summaries(junit, markdown)
    with working() as progress:
        from art_cl.runs.gate.run import run_gate

        result = run_gate(spec, out=out, progress=progress)
    summaries.write(result)
    if out:
        from art_cl.reports.page import write_report

        write_report(out)
    return announce(result, as_json)
