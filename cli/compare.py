"""`art-cl compare`."""

from pathlib import Path
from typing import Any

import click

from art_cl.data.catalogue import check_known
from art_cl.files import to_json
from art_cl.runs.specs.sequence import DATA_SETS
from art_cl.studies.compare import CompareSpec, run_compare

from .early import check_small_tables
from .options import (
    SELDOM,
    SpecCommand,
    data_dir_option,
    debug_option,
    given,
    json_option,
    out_option,
    spec_options,
    worker_options,
)
from .terminal import show, working


@click.command(cls=SpecCommand, seldom=SELDOM)
@spec_options(CompareSpec)
@worker_options
@data_dir_option
@out_option("The study's folder, in which it resumes.  [default: out/compare-DATASET]")
@json_option
@debug_option
def compare(
    jobs: int | None, backend: str, data_dir: Path | None, out: Path | None, as_json: bool, **settings: Any
) -> int:
    """Rank the defences, with replay and the seal, against an attacker who knows them, and recommend one.

    \b
    art-cl compare --dataset my-tasks --model net.py:build
    """
    spec = CompareSpec(**given(settings))
    check_known("data set", spec.dataset, DATA_SETS)
    check_small_tables(spec, spec.dataset)
    folder = out or Path("out", f"compare-{Path(spec.dataset).resolve().stem}")
    with working() as progress:
        from art_cl.reports import study, study_tables

        result = run_compare(spec, folder, jobs=jobs, backend=backend, data_dir=data_dir, progress=progress)
    if as_json:
        click.echo(to_json(result), nl=False)
    else:
        notes = [*study.omissions(result), f"For pictures, every run and what the columns mean: art-cl report {folder}"]
        show(study_tables.ranking_tables(result), study.recommendations(result), notes)
    return 1 if result["failures"] else 0
