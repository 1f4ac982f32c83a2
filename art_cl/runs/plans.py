"""Each run of a study as pieces of work, and its result from those pieces."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from art_cl.data.tasks import Dataset
from art_cl.progress import Progress
from art_cl.runs import certify
from art_cl.runs.attack import assemble, task_samples
from art_cl.runs.attack_spec import AttackSpec
from art_cl.runs.certify_spec import CertifySpec
from art_cl.runs.experiment import Experiment, Outcome, load_data
from art_cl.runs.models import ModelFactory
from art_cl.runs.results import Result
from art_cl.runs.scheduler import Piece
from art_cl.runs.study_file import Spec

_CERTIFY_COST_A_ROW = 500  # in training steps on one row; only the estimate of time left depends on it


@dataclass(frozen=True)
class Plan:
    """`assemble` takes the records of `pieces`, in order. `exhibit` is the piece that keeps material for pictures."""

    spec: Spec
    pieces: list[Piece]
    exhibit: Piece
    assemble: Callable[[list[dict[str, Any]]], Result]


def plan_runs(specs: Sequence[Spec], data_dir: str | Path | None, progress: Progress) -> Iterator[Plan]:
    """Load each data set once, and make every check that needs no training."""
    loaded: dict[tuple[object, ...], Any] = {}
    for spec in specs:
        key = spec.data_settings
        if isinstance(spec, AttackSpec):
            loaded[key] = loaded.get(key) or load_data(spec, data_dir, progress)
            yield _attack_plan(Experiment.prepare(spec, loaded[key]))
        else:
            loaded[key] = loaded.get(key) or certify.load_domains(spec, data_dir, progress)
            yield _certify_plan(certify.prepare(spec, loaded[key]), loaded[key])


def _attack_plan(experiment: Experiment) -> Plan:
    spec, data, arms = experiment.spec, experiment.data, experiment.arms

    def arm_piece(seed: int, arm: str) -> Piece:
        start = experiment.opening_of(arm)
        opening = Piece(
            experiment.settings(start) | {"seed": seed, "opening": True},
            experiment.opening_cost(),
            partial(_run_opening, spec, experiment.factory, seed, start),
            data,
        )
        work = partial(_run_arm, spec, experiment.factory, seed, arm)
        return Piece(experiment.settings(arm) | {"seed": seed}, experiment.arm_cost(arm), work, data, opening)

    pieces = [arm_piece(seed, arm) for seed in spec.seed_range for arm in arms]
    return Plan(
        spec,
        pieces,
        pieces[arms.index("poisoned")],
        lambda records: assemble(experiment, {arm: records[i :: len(arms)] for i, arm in enumerate(arms)}),
    )


def _certify_plan(spec: CertifySpec, domains: certify.Domains) -> Plan:
    settings = asdict(spec) | {"data": [data and data.fingerprint for data in domains]}
    piece = Piece(
        settings, _CERTIFY_COST_A_ROW * len(domains.source.tasks[0].y_train), partial(_run_certify, spec), domains
    )
    return Plan(spec, [piece], piece, lambda records: records[0])


def _run_certify(spec: CertifySpec, domains: certify.Domains) -> Outcome:
    result, spaces = certify.measure(spec, domains)
    return Outcome(result, exhibits=spaces.exhibits)


def _run_opening(spec: AttackSpec, factory: ModelFactory, seed: int, arm: str, data: Dataset) -> bytes:
    return Experiment(spec, data, factory).run_opening(seed, arm)


def _run_arm(spec: AttackSpec, factory: ModelFactory, seed: int, arm: str, data: Dataset, opening: bytes) -> Outcome:
    exhibit = arm == "poisoned" and seed == spec.first_seed
    outcome = Experiment(spec, data, factory).run_arm(seed, arm, opening, exhibit=exhibit)
    return Outcome(outcome.record, exhibits=task_samples(data) | outcome.exhibits if exhibit else {})
