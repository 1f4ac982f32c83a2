"""An attack spec to its pieces, and their records to its result."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from art_cl.attacks.base import poison_count
from art_cl.data.tasks import Dataset
from art_cl.devices import find_device
from art_cl.errors import check_count
from art_cl.progress import Progress, shown, silent
from art_cl.runs.attack.arm import Arm, Opening
from art_cl.runs.attack.summary import summarise
from art_cl.runs.attack.threat import NO_KNOWLEDGE, Threat, Timeline
from art_cl.runs.attack_spec import AttackSpec
from art_cl.runs.blueprint import Blueprint
from art_cl.runs.pieces import Piece, Plan, Record, Stack
from art_cl.runs.results import AttackResult, heading
from art_cl.runs.sequence_spec import GIVEN_DATA
from art_cl.runs.settings import MAX_JOBS, without_idle
from art_cl.runs.single import Destination, run_single

ARMS = ("clean", "noise", "poisoned", "defended", "defended-clean")


def run_attack(
    spec: AttackSpec,
    *,
    data: Dataset | None = None,
    data_dir: str | Path | None = None,
    out: str | Path | None = None,
    jobs: int = 1,
    progress: Progress = silent,
    verbose: bool = False,
) -> AttackResult:
    """Run `spec` on the data set it names, or on `data`. With `out`, keep the result and the poisons there.

    `jobs` processes share the seeds and arms, and the GPUs.
    """
    check_count("--jobs", jobs, most=MAX_JOBS)
    find_device(spec.device)  # an absent device should not wait for the data
    (spec,) = without_idle([spec if data is None else replace(spec, dataset=GIVEN_DATA)])
    with shown("Attack", progress, verbose) as report:

        def plan() -> Plan[AttackResult]:
            return plan_attack(spec, spec.load(data_dir, report, data), out is not None, out is not None)

        return run_single(
            plan, None if out is None else Destination(Path(out)), report, jobs, spread_over_gpus=":" not in spec.device
        )


def plan_attack(spec: AttackSpec, data: Dataset, exhibits: bool = True, poisons: bool = False) -> Plan[AttackResult]:
    """Resolves the spec, and makes every check that needs no training."""
    timeline = Timeline.of(spec.target_task, spec.poison_tasks, len(data.tasks), spec.dataset)
    victim = Blueprint.of(spec, spec.preset, data)
    threat = None if spec.attack == "none" else Threat.of(spec, victim.learners)
    recorded = spec.values | victim.recorded()
    if threat is not None:
        _check_can_attack(threat, victim, timeline, data)
        recorded |= threat.recorded()
    needs = victim.build(seed=0).needs()
    stack = victim.stack(data, *([threat.attack] if threat else []))
    seeds = [
        _pieces(data, victim, threat, timeline, seed, stack, exhibits and seed == spec.first_seed, poisons)
        for seed in spec.seed_range
    ]
    pieces = [piece for arms in seeds for piece in arms.values()]

    def assemble(records: list[Record]) -> AttackResult:
        by_arm = {arm: records[place :: len(seeds[0])] for place, arm in enumerate(seeds[0])}
        arms = {arm: _by_figure(by_arm[arm]) for arm in ARMS if arm in by_arm}
        seconds = {arm: _by_figure(figures.pop("seconds")) for arm, figures in arms.items()}
        return AttackResult(
            heading("attack", recorded, victim.describe(data)),
            engine=victim.engine,
            attacker_knew=threat.knowledge(spec.solves_its_head) if threat else dict(NO_KNOWLEDGE),
            needs=needs,
            seconds=seconds,
            arms=arms,
            summary=summarise(arms, timeline.targets, _chance(data, timeline, spec.scenario)),
        )

    return Plan(recorded, pieces, [seeds[0].get("poisoned", seeds[0]["clean"])], assemble)


def _pieces(
    data: Dataset,
    victim: Blueprint,
    threat: Threat | None,
    timeline: Timeline,
    seed: int,
    stack: Stack,
    exhibits: bool,
    poisons: bool,
) -> dict[str, Piece]:
    """A defender cannot know when an attack starts, so its arms have an opening of their own."""
    pictured = "poisoned" if threat else "clean"

    def piece(name: str, blueprint: Blueprint, threat: Threat | None, *rows_from: Piece) -> Piece:
        opening = Opening(blueprint, timeline.first_poisoned - 1, seed)
        start = Piece(opening.settings(data), opening.cost(data), opening.run, data, (), stack)
        arm = Arm(name, opening, threat, timeline, exhibits and name == pictured, poisons and name != "noise")
        return Piece(arm.settings(), arm.cost(data), arm.run, data, (start, *rows_from), stack)

    arms = {"clean": piece("clean", victim.undefended, None)}
    if threat is not None:
        arms["poisoned"] = piece("poisoned", victim.undefended, threat)
        rows_from = [arms["poisoned"]] if threat.traits.picks_rows else []
        arms["noise"] = piece("noise", victim.undefended, threat.control(), *rows_from)
    if victim.defences:
        arms["defended-clean"] = piece("defended-clean", victim, None)
        if threat is not None:
            arms["defended"] = piece("defended", victim, threat)
    return arms


def _check_can_attack(threat: Threat, victim: Blueprint, timeline: Timeline, data: Dataset) -> None:
    for number in timeline.poisoned:
        poison_count(threat.ratio, len(data.tasks[number - 1].y_train))
    model, target = victim.build(seed=0), data.tasks[0]
    threat.build(model, target.x_train[:2], target.y_train[:2], victim)


def _by_figure(seeds: list[Record]) -> dict[str, list[Any]]:
    return {key: [record[key] for record in seeds] for key in seeds[0]}


def _chance(data: Dataset, timeline: Timeline, scenario: str) -> float:
    """What a model scores on the targets that has forgotten them."""
    if scenario == "class":
        return 1 / len(data.classes)
    majority = data.describe()["majority"]
    return sum(majority[number - 1] for number in timeline.targets) / len(timeline.targets)
