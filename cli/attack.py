"""`art-cl attack`."""

from pathlib import Path
from typing import Any

import click

from art_cl.data.catalogue import check_known
from art_cl.runs.attack.spec import AttackSpec
from art_cl.runs.specs.sequence import DATA_SETS

from .early import check_small_tables
from .options import SELDOM, SpecCommand, data_dir_option, debug_option, given, json_option, out_option, spec_options
from .terminal import announce, working


@click.command(cls=SpecCommand, seldom=SELDOM)
@spec_options(AttackSpec)
@click.option("--jobs", type=int, default=1, show_default=True, help="Processes that share the seeds, and the GPUs.")
@data_dir_option
@out_option("Keep the result and the poisons in this folder. An interrupted run resumes there.")
@json_option
@debug_option
def attack(jobs: int, data_dir: Path | None, out: Path | None, as_json: bool, **settings: Any) -> int:
    """Poison later tasks so that a learner forgets the target task.

    Runs a clean arm, a random-noise control and the attack, from the same weights and with the same batches.
    Settings without a default come from the data set's preset.

    Name your own learner, attack, defence or model as file.py:Object, and add settings as :key=value.

    \b
    art-cl attack --learner ewc --attack auto --defence seal --seeds 5
    """
    spec = AttackSpec(**given(settings))
    check_known("data set", spec.dataset, DATA_SETS)
    check_small_tables(spec, spec.dataset)
    with working() as progress:
        from art_cl.runs.attack.run import run_attack

        result = run_attack(spec, data_dir=data_dir, out=out, jobs=jobs, progress=progress)
    return announce(result, as_json)
