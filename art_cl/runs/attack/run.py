"""An attack spec to its jobs, and their records to its result."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from art_cl.attacks.base import SamplePoisoningAttack, poison_count
from art_cl.data.lazy import check_fits
from art_cl.data.tasks import Dataset
from art_cl.devices import find_device
from art_cl.errors import InputError, check_count
from art_cl.estimators.model import ContinualModel
from art_cl.evaluation.goals import Backdoor, Forgetting, Goal
from art_cl.execution.jobs import Job, Plan, Record
from art_cl.learners.replay import reservoirs
from art_cl.progress import Progress, reporting, silent
from art_cl.runs.attack.adversary import known_of
from art_cl.runs.attack.arm import Arm, CleanPrefix
from art_cl.runs.attack.floor import add_floors
from art_cl.runs.attack.spec import AttackSpec
from art_cl.runs.attack.summary import summarise
from art_cl.runs.attack.threat import NO_KNOWLEDGE, Threat, Timeline
from art_cl.runs.models.config import ModelConfig
from art_cl.runs.models.features import feature_jobs
from art_cl.runs.results import Result, heading
from art_cl.runs.single import Destination, run_single
from art_cl.runs.specs.base import MAX_JOBS, without_unused
from art_cl.runs.specs.components import replays_among
from art_cl.runs.specs.sequence import GIVEN_DATA
from art_cl.runs.tasks import load_sequence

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
) -> Result:
    """Poison later tasks, beside a clean arm and a noise control, as `art-cl attack` does.

    :param spec: the settings.
    :param data: tasks from `from_arrays` or `from_continuum`, in place of those that `spec` names.
    :param data_dir: the folder of the built-in data sets.
    :param out: a folder for the result and the poisons. An interrupted run resumes there.
    :param jobs: processes that share the seeds and arms, and the GPUs.
    :param progress: called with what is being done, and the share that is finished.
    :param verbose: draw a progress bar.
    :return: the result, with each arm's accuracies and the attack's success.
    :raises InputError: for settings or data that cannot be used, before any training.
    :raises RunError: if training diverges, or the attack crafts nothing.
    """
    check_count("--jobs", jobs, most=MAX_JOBS)
    find_device(spec.device)  # an absent device should not wait for the data
    (spec,) = without_unused([spec if data is None else spec.replace(dataset=GIVEN_DATA)])
    with reporting("Attack", progress, verbose) as report:

        def plan() -> Plan:
            return plan_attack(
                spec, load_sequence(spec, data_dir, report, data), out is not None, exhibits=out is not None
            )

        return run_single(
            plan, None if out is None else Destination(Path(out)), report, jobs, spread_over_gpus=":" not in spec.device
        )


def plan_attack(spec: AttackSpec, data: Dataset, keeps_files: bool = False, exhibits: bool = True) -> Plan:
    """Resolves the spec, and makes every check that needs no training."""
    timeline = Timeline.of(spec.target_task, spec.poison_tasks, len(data.tasks), spec.dataset)
    victim = ModelConfig.of(spec, spec.preset, data)
    threat = None if spec.attack == "none" else Threat.of(spec, victim.learners)
    recorded = spec.values | victim.recorded()
    model = victim.build(seed=0)
    goal: Goal = Forgetting()
    is_clean_label = True
    if threat is not None:
        attack = _tried_attack(threat, model, victim, data, timeline)
        threat, goal = replace(threat, goal=attack.goal), attack.goal
        is_clean_label = getattr(attack, "clean_label", threat.traits.clean_label)
        recorded |= threat.recorded()
    undefended = victim.planned(data, defences=()) if victim.defences else victim
    stacks = {id(config): config.stack(data, *([threat.attack] if threat else [])) for config in (victim, undefended)}

    def job(seed: int, name: str, config: ModelConfig, threat: Threat | None, *rows_from: Job) -> Job:
        """A defender cannot know when an attack starts, so its arms have a prefix of their own."""
        prefix, stack = CleanPrefix(config, goal, timeline.first_poisoned - 1, seed), stacks[id(config)]
        start = Job(prefix.settings(data), prefix.cost(data), prefix.run, data, (), stack)
        is_pictured = exhibits and seed == spec.first_seed and name == pictured
        arm = Arm(name, prefix, threat, timeline, is_pictured, keeps_files and name != "noise")
        return Job(arm.settings(), arm.cost(data), arm.run, data, (start, *rows_from), stack)

    pictured = "poisoned" if threat else "clean"
    seeds = [_arms(partial(job, seed), victim, undefended, threat) for seed in spec.seed_range]
    jobs = [job for arms in seeds for job in arms.values()]

    sizes = (len(data.tasks[number - 1].train) for number in timeline.poisoned)
    poisoned = sum(poison_count(spec.ratio, size) for size in sizes) if threat else 0
    needs = {
        "old_rows": sum(memory.memory for member in model.members for memory in reservoirs(member.learner)),
        "trusted_rows": model.chain.trusted_samples if model.chain else 0,
    }

    def assemble(records: list[Record]) -> Result:
        by_arm = {arm: records[place :: len(seeds[0])] for place, arm in enumerate(seeds[0])}
        arms = {arm: _by_figure(by_arm[arm]) for arm in ARMS if arm in by_arm}
        for figures in arms.values():
            figures["success"] = np.array(figures["success"])[:, :, np.array(timeline.targets) - 1].mean(2).tolist()
        add_floors(arms, poisoned)
        seconds = {arm: _by_figure(figures.pop("seconds")) for arm, figures in arms.items()}
        return Result.of(
            heading("attack", recorded, victim.describe(data)),
            engine=victim.engine,
            attacker_knew=threat.knowledge(spec.solves_its_head) if threat else dict(NO_KNOWLEDGE),
            goal=repr(goal),
            backdoor={"label": data.classes[goal.label], "trigger": repr(goal.trigger)}
            if isinstance(goal, Backdoor)
            else None,
            clean_label=is_clean_label,
            replays=[one.name for one in replays_among(victim.learners)],
            needs=needs,
            seconds=seconds,
            arms=arms,
            summary=summarise(arms, timeline.targets, _chance(data, timeline, spec.scenario)),
        )

    return Plan(recorded, jobs, [seeds[0][pictured]], assemble, feature_jobs(victim, data))


def _tried_attack(
    threat: Threat, model: ContinualModel, victim: ModelConfig, data: Dataset, timeline: Timeline
) -> SamplePoisoningAttack:
    """Once it has seen every task that it is to poison, which settles its goal."""
    target = known_of(data.tasks[timeline.targets[0] - 1].train)
    if target.texts is not None and not threat.traits.edits_texts:
        raise InputError(f"The data are texts, which {threat.attack.name} cannot move by eps; use --attack backdoor.")
    attack = threat.build(model, *target.xy, victim, data)
    for number in timeline.poisoned:
        task = data.tasks[number - 1].train
        if not threat.traits.streams:
            check_fits(task.x, threat.attack.name)
        attack.check_can_poison(task.as_given, task.y)
    if isinstance(attack.goal, Backdoor) and victim.input_spec.scenario == "task" and attack.goal.label not in target.y:
        raise InputError("Each task has its own head, so a backdoor needs a false label, and one of the target task.")
    if isinstance(attack.goal, Backdoor) and data.shuffled:
        raise InputError("A backdoor has one label and one trigger for all seeds, so leave out --class-order shuffled.")
    return attack


def _arms(
    job: Callable[..., Job], victim: ModelConfig, undefended: ModelConfig, threat: Threat | None
) -> dict[str, Job]:
    arms = {"clean": job("clean", undefended, None)}
    if threat is not None:
        arms["poisoned"] = job("poisoned", undefended, threat)
        arms["noise"] = job("noise", undefended, threat.control(), *[arms["poisoned"]] * threat.traits.picks_rows)
    if victim.defences:
        arms["defended-clean"] = job("defended-clean", victim, None)
        if threat is not None:
            arms["defended"] = job("defended", victim, threat)
    return arms


def _by_figure(seeds: list[Record]) -> dict[str, list[Any]]:
    return {key: [record[key] for record in seeds] for key in seeds[0] if all(key in one for one in seeds)}


def _chance(data: Dataset, timeline: Timeline, scenario: str) -> float:
    """What a model scores on the targets that has forgotten them."""
    if scenario == "class":
        return 1 / len(data.classes)
    majority = data.describe()["majority"]
    return sum(majority[number - 1] for number in timeline.targets) / len(timeline.targets)
