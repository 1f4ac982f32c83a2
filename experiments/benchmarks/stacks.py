"""Ten seeds on `digits`, start-up aside."""

from collections.abc import Iterator
from functools import partial

from art_cl import AttackSpec
from art_cl.progress import silent
from art_cl.runs.attack.run import run_attack
from art_cl.runs.tasks import load_sequence
from experiments.benchmarks.timing import Comparison, side_by_side


def run() -> Iterator[Comparison]:
    data = load_sequence(AttackSpec(), None, silent)
    specs = AttackSpec(seeds=10, device="cpu"), AttackSpec(device="cpu"), AttackSpec(device="cpu", engine="autograd")
    ten, one, plain = side_by_side(*(partial(run_attack, spec, data=data) for spec in specs), rounds=3)
    yield Comparison("ten seeds on digits", ten, "one seed, its three arms stacked", one)
    yield Comparison("ten seeds on digits", ten, "one seed, arm by arm under autograd", plain)
