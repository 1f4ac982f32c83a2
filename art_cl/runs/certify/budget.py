"""`art-cl certify --learner prototypes --budget`: what no change to a share of each later class can do."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from art_cl.certificates.prototypes import certified_samples
from art_cl.data.tasks import Dataset
from art_cl.errors import InputError
from art_cl.estimators.independence import check_independent
from art_cl.estimators.model import ContinualModel
from art_cl.evaluation.estimates import estimate
from art_cl.evaluation.shares import share_interval
from art_cl.execution.jobs import Job, Outcome, Plan, Record
from art_cl.learners import Prototypes
from art_cl.learners.closed_form import solved_head
from art_cl.progress import Meter, Progress
from art_cl.runs.certify.spec import SealSpec
from art_cl.runs.models.config import ModelConfig
from art_cl.runs.models.features import feature_jobs
from art_cl.runs.results import Result, heading

_HEADROOM = 1.5  # so that a few stray labels, with the whole budget added, still found no prototype
CURVE = (0.0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2)


def plan_budget(spec: SealSpec, data: Dataset, keeps_files: bool = False) -> Plan:
    """Resolves the spec, and makes every check that needs no training."""
    if spec.defence or spec.precision == "bfloat16":
        raise InputError("The certificate with a budget covers prototypes in float32, with no other defence.")
    config = ModelConfig.of(spec, spec.preset, data)
    if config.precision != "float32":
        raise InputError("The certificate with a budget needs --precision float32.")
    if type(config.build(seed=0).first.learner) is not Prototypes:
        raise InputError("With --dataset, --budget needs --learner prototypes; without it, any learner is sealed.")
    largest_budget = max(spec.budget)
    rule = config.learners[0].with_defaults({"min_share": round(_HEADROOM * largest_budget, 10)})
    config = replace(config, learners=(rule,))
    left_out = (note for seed in spec.seed_range for note in _labels_left_out(data.for_seed(seed), rule.build()))
    data = replace(data, notes=(*data.notes, *dict.fromkeys(left_out)))
    _check_features_are_independent(config.build(seed=0), data.tasks[0].train.x)
    recorded = spec.values | config.recorded()
    budgets = sorted({*(budget for budget in CURVE if budget < largest_budget), *spec.budget})
    settings = config.identity | {"data": data.fingerprint, "classes": len(data.classes), "certify": budgets}
    cost = sum(len(task.train) for task in data.tasks)
    jobs = [
        Job(settings | {"seed": seed}, cost, partial(_measure, config, budgets, seed), data) for seed in spec.seed_range
    ]

    def assemble(seeds: list[Record]) -> Result:
        by_budget = [_entry(budget, [seed["certified"][i] for seed in seeds]) for i, budget in enumerate(budgets)]
        largest, accuracy = by_budget[-1], np.array([seed["accuracy"] for seed in seeds])
        return Result.of(
            heading("budget", recorded, config.describe(data)),
            average_accuracy=estimate(accuracy.mean(axis=1)),
            tasks=[
                {"accuracy": float(own.mean()), **one} for own, one in zip(accuracy.T, largest["tasks"], strict=True)
            ],
            budgets=by_budget,
            seeds=seeds,
        )

    return Plan(recorded, jobs, [], assemble, feature_jobs(config, data))


def _labels_left_out(data: Dataset, rule: Prototypes) -> Iterator[str]:
    """A note on each label that is too rare for a prototype. It is an error if the task is tested on that class."""
    for number, task in enumerate(data.tasks[1:], 2):
        for label, size in zip(*np.unique(task.train.y, return_counts=True), strict=True):
            if rule.founds_prototype(size, len(task.train)):
                continue
            rarity = f"The class {data.classes[label]!r} has {size:,} of task {number}'s {len(task.train):,} samples"
            if label in task.test.y:
                raise InputError(
                    f"{rarity}, so few that poison could have made them up; "
                    f"give a --budget below {size / len(task.train) / _HEADROOM:.3g}."
                )
            yield f"{rarity}, which were left out, as poison could have made them up."


def _check_features_are_independent(model: ContinualModel, x: np.ndarray) -> None:
    check_independent(model.features, model.first.model, x)


def _measure(config: ModelConfig, budgets: list[float], seed: int, data: Dataset, progress: Progress) -> Outcome:
    data = data.for_seed(seed)
    model, meter = config.build(seed), Meter(progress, 2 * len(data.tasks))
    for number, task in enumerate(data.tasks, 1):
        model.learn(task.train, meter.begin(f"Seed {seed}: learning task {number}", 1))
    learnt = [(_unit_rows(model, task.train.x), task.train.y) for task in data.tasks]
    _check_features_are_independent(model, data.tasks[0].test.x)
    learner, accuracy, certified = model.first.learner, [], []
    assert isinstance(learner, Prototypes)
    for number, task in enumerate(data.tasks, 1):
        meter.begin(f"Seed {seed}: certifying task {number}", 1)
        right = model.right(task.test, number)
        test = _unit_rows(model, task.test.x), task.test.y
        if config.input_spec.scenario == "task":  # only its own head answers
            flags = certified_samples(test, [learnt[number - 1]], [], budgets, learner)
        else:
            flags = certified_samples(test, learnt[:number], learnt[number:], budgets, learner)
        flags &= right
        accuracy.append(float(right.mean()))
        certified.append([[float(one.mean()), *share_interval(one)] for one in flags])
    return Outcome({"accuracy": accuracy, "certified": [list(by_task) for by_task in zip(*certified, strict=True)]})


@torch.no_grad()
def _unit_rows(model: ContinualModel, x: np.ndarray) -> np.ndarray:
    member = model.first
    network, head = member.network(), solved_head(member.model)
    assert head is not None
    with network.evaluating():
        rows = member.preprocessing.for_prediction(member.as_input(x))
        return head.unit(head.features_of(network, rows)).cpu().numpy()


def _entry(budget: float, seeds: Sequence[Any]) -> Record:
    """The last task has nothing after it, so it is no old task. An interval holds that of every seed."""
    shares, lows, highs = np.moveaxis(np.array(seeds), 2, 0)
    tasks = zip(shares.mean(axis=0).tolist(), lows.min(axis=0).tolist(), highs.max(axis=0).tolist(), strict=True)
    return {
        "budget": budget,
        "old_tasks": estimate(shares[:, :-1].mean(axis=1)),
        "tasks": [{"certified_accuracy": share, "certified_interval": interval} for share, *interval in tasks],
    }
