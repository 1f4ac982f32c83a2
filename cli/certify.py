"""`art-cl certify`."""

from pathlib import Path
from typing import Any

import click

from art_cl.data.catalogue import SOURCES, check_known
from art_cl.runs.certify.linear.spec import TARGETS, CertifySpec
from art_cl.runs.certify.spec import SealSpec, certify_kind
from art_cl.runs.specs.sequence import DATA_SETS, SequenceSpec

from .early import check_small_tables
from .options import SELDOM, SpecCommand, data_dir_option, debug_option, given, json_option, out_option, spec_options
from .terminal import announce, working


@click.command(cls=SpecCommand, seldom=(*SELDOM, SequenceSpec.section, CertifySpec.section))
@spec_options(SealSpec, CertifySpec)
@data_dir_option
@out_option("Keep the result and the figures in this folder; with --source, the defence and worst-case poisons too.")
@json_option
@debug_option
def certify(data_dir: Path | None, out: Path | None, as_json: bool, **settings: Any) -> int:
    """Prove what poison cannot do.

    \b
    Against any later data, for any learner, by sealing each task:
      art-cl certify --dataset digits
    Against so many samples of any task, backdoors included, by a vote:
      art-cl certify --dataset mnist --learner knn
    Against any change to a share of each later class:
      art-cl certify --dataset digits --learner prototypes --budget 0.02
    For a linear head behind a filter, against outside samples:
      art-cl certify --source imdb --target mnist17
    """
    spec = certify_kind(given(settings))(**given(settings))
    if isinstance(spec, SealSpec):
        check_known("data set", spec.dataset, DATA_SETS)
        check_small_tables(spec, spec.dataset)
    else:
        check_known("source", spec.source, SOURCES)
        check_known("target", spec.target or "none", TARGETS)
    with working() as progress:
        from art_cl.reports.page import write_figures
        from art_cl.runs.certify.run import run_certify

        result = run_certify(spec, data_dir=data_dir, out=out, progress=progress, finish=write_figures)
    return announce(result, as_json)
