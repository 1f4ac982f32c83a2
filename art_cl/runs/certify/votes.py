"""`art-cl certify` for a learner that votes: how much poison, in any task, each test sample's answer withstands."""

from functools import partial

import numpy as np

from art_cl.attacks import BackdoorAttack
from art_cl.certificates.votes import UNSURE, median_radius
from art_cl.components import Component
from art_cl.data.tasks import Dataset
from art_cl.errors import InputError
from art_cl.estimators.continual import classifier_of
from art_cl.estimators.model import ContinualModel
from art_cl.estimators.voting import certified_radius, check_can_certify, voters_of, withstood
from art_cl.evaluation.goals import Backdoor
from art_cl.evaluation.shares import by_class, share_interval
from art_cl.execution.jobs import Job, Outcome, Plan, Record
from art_cl.progress import Meter, Progress
from art_cl.runs.certify.spec import SealSpec
from art_cl.runs.models.config import ModelConfig
from art_cl.runs.models.features import feature_jobs
from art_cl.runs.results import Result, heading

_USUAL_COUNTS = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000)


def plan_votes(spec: SealSpec, data: Dataset, keeps_files: bool = False) -> Plan:
    """Resolves the spec, and makes every check that needs no training."""
    if spec.seeds > 1 or data.shuffled:
        raise InputError("A radius belongs to one trained model; leave out --seeds and --class-order.")
    _check_columns_are_fixed(data)
    config = ModelConfig.of(spec.replace(precision=spec.precision.replace("auto", "float32")), spec.preset, data)
    model = config.build(spec.first_seed)
    check_can_certify(model)
    goal = _backdoor(spec, model, data) if spec.attack else None
    recorded = spec.values | config.recorded()
    asked = {"poisoned": spec.poisoned, "goal": repr(goal), "seed": spec.first_seed}
    settings = config.identity | {"data": data.fingerprint, "classes": len(data.classes), **asked}
    cost = sum(len(task.train) for task in data.tasks)
    job = Job(settings, cost, partial(_measure, config, spec.poisoned, goal, spec.first_seed), data)
    voters = voters_of(model)
    return Plan(
        recorded,
        [job],
        [job],
        lambda records: Result.of(heading("votes", recorded, config.describe(data)) | records[0], voters=voters),
        feature_jobs(config, data),
    )


def _check_columns_are_fixed(data: Dataset) -> None:
    if any(note.startswith("Left out as row numbers") for note in data.notes):
        raise InputError("One poisoned row could make a feature of the table's row numbers; give --columns.")


def _backdoor(spec: SealSpec, model: ContinualModel, data: Dataset) -> Backdoor:
    attack, first = Component.of("attack", spec.attack), data.tasks[0].train
    supplied = {"class_names": data.classes, "encode": data.encode_texts, "percent_poison": 1 / len(first)}
    if attack.maker is not BackdoorAttack:
        raise InputError("A radius holds against every attack; --attack only names a trigger, as in backdoor:label=3.")
    built = attack.build(classifier=classifier_of(model.first), **supplied)
    built.check_can_poison(first.as_given, first.y)
    return built.goal


def _measure(
    config: ModelConfig, asked: tuple[int, ...], goal: Backdoor | None, seed: int, data: Dataset, progress: Progress
) -> Outcome:
    model, meter = config.build(seed), Meter(progress, 2 * len(data.tasks))
    for number, task in enumerate(data.tasks, 1):
        model.learn(task.train, meter.begin(f"Learning task {number}", 1))

    right, radius, resisted = [], [], []
    for number, task in enumerate(data.tasks, 1):
        tick = meter.begin(f"Certifying task {number}", 1)
        model.first.store_features(task.test.x, tick)
        answers, own = certified_radius(model, task.test.x, number)
        right.append(answers == task.test.y)
        radius.append(np.where(right[-1], own, UNSURE))
        if goal:
            resisted.append(withstood(model, goal, task.test, number))

    whole, y = np.concatenate(radius), np.concatenate([task.test.y for task in data.tasks])
    counts = sorted({0, *(asked or (count for count in _USUAL_COUNTS if count <= whole.max()))})
    record = _figures(np.concatenate(right), whole, counts)
    record["tasks"] = [_figures(*own, counts) for own in zip(right, radius, strict=True)]
    for entry in record["curve"]:
        entry["by_class"] = by_class(whole >= entry["poisoned"], y, len(data.classes))
        if goal:
            entry["most_success"] = float(np.mean(np.concatenate(resisted) < entry["poisoned"]))
    record["backdoor"] = goal and {"label": data.classes[goal.label], "trigger": repr(goal.trigger)}
    return Outcome(record, {"radius": whole})


def _figures(right: np.ndarray, radius: np.ndarray, counts: list[int]) -> Record:
    """`radius` is `UNSURE` for a wrong answer."""
    curve = [
        {
            "poisoned": count,
            "certified_accuracy": float(np.mean(radius >= count)),
            "certified_interval": list(share_interval(radius >= count)),
        }
        for count in counts
    ]
    return {"accuracy": float(right.mean()), "median_radius": median_radius(radius), "curve": curve}
