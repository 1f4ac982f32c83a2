"""`art-cl certify`."""

from pathlib import Path
from typing import Any

import click

from art_cl.data.catalogue import SOURCES, check_known
from art_cl.reports import budget as budget_words
from art_cl.reports import certify as linear_words
from art_cl.reports import seal as seal_words
from art_cl.runs.certify_spec import TARGETS, CertifySpec
from art_cl.runs.results import to_json
from art_cl.runs.seal_spec import SealSpec, certify_kind
from art_cl.runs.sequence_spec import DATA_SETS

from .options import data_dir_option, debug_option, given, json_option, out_option, spec_options
from .terminal import show, working


@click.command()
@spec_options(SealSpec, CertifySpec)
@data_dir_option
@out_option("Keep the result and the figures in this folder; with --source, the defence and worst-case poisons too.")
@json_option
@debug_option
def certify(data_dir: Path | None, out: Path | None, as_json: bool, **settings: Any) -> None:
    """Prove what poison cannot do.

    With --dataset, seal each task of a sequence, and certify test rows against any later data, for any learner.
    With --learner prototypes and --budget, certify them against any change to that share of each later class.

    Otherwise bound what outside rows can do to a linear head behind a filter: in the space of --source, in that of
    --target, and after mapping the one into the other.
    """
    spec = certify_kind(given(settings))(**given(settings))
    if isinstance(spec, SealSpec):
        check_known("data set", spec.dataset, DATA_SETS)
    else:
        check_known("source", spec.source, SOURCES)
        check_known("target", spec.target or "none", TARGETS)
    with working() as progress:
        from art_cl.reports.page import write_figures
        from art_cl.runs.certify import run_certify

        result = run_certify(spec, data_dir=data_dir, out=out, progress=progress, finish=write_figures)
    words = {"seal": seal_words, "budget": budget_words, "certify": linear_words}[result["kind"]]
    if as_json:
        click.echo(to_json(result), nl=False)
    else:
        show([words.table(result)], words.findings(result), words.notes(result))
