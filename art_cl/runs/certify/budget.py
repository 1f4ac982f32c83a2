"""`art-cl certify --learner prototypes --budget`: what no change to a share of each later class can do."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from art_cl.certificates.prototypes import certified_samples
from art_cl.data.tasks import Dataset
from art_cl.defences.chain import Chain
from art_cl.errors import InputError
from art_cl.estimators.independence import check_independent
from art_cl.estimators.model import Lesson
from art_cl.evaluation.shares import share_interval
from art_cl.learners import Prototypes
from art_cl.learners.closed_form import solved_head
from art_cl.progress import Meter, Progress
from art_cl.runs.blueprint import Blueprint
from art_cl.runs.estimates import estimate
from art_cl.runs.pieces import Outcome, Piece, Plan, Record
from art_cl.runs.results import BudgetResult, heading
from art_cl.runs.seal_spec import SealSpec

_HEADROOM = 1.5  # so that a few stray labels, with the whole budget added, still found no prototype
CURVE = (0.0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2)


def plan_budget(spec: SealSpec, data: Dataset) -> Plan[BudgetResult]:
    """Resolves the spec, and makes every check that needs no training."""
    if spec.defence or spec.precision == "bfloat16":
        raise InputError("The certificate with a budget covers prototypes in float32, with no other defence.")
    blueprint = Blueprint.of(spec, spec.preset, data)
    if blueprint.precision != "float32":
        raise InputError("The certificate with a budget needs --precision float32.")
    if type(blueprint.build(seed=0).classifier.learner) is not Prototypes:
        raise InputError("With --dataset, --budget needs --learner prototypes; without it, any learner is sealed.")
    largest_budget = max(spec.budget)
    rule = blueprint.learners[0].with_defaults({"min_share": round(_HEADROOM * largest_budget, 10)})
    blueprint = replace(blueprint, learners=(rule,))
    left_out = (note for seed in spec.seed_range for note in _labels_left_out(data.for_seed(seed), rule.build()))
    data = replace(data, notes=(*data.notes, *dict.fromkeys(left_out)))
    _check_features_are_independent(blueprint.build(seed=0), data.tasks[0].x_train)
    recorded = spec.values | blueprint.recorded()
    budgets = sorted({*(budget for budget in CURVE if budget < largest_budget), *spec.budget})
    settings = blueprint.identity | {"data": data.fingerprint, "classes": len(data.classes), "certify": budgets}
    cost = sum(len(task.y_train) for task in data.tasks)
    pieces = [
        Piece(settings | {"seed": seed}, cost, partial(_measure, blueprint, budgets, seed), data)
        for seed in spec.seed_range
    ]

    def assemble(seeds: list[Record]) -> BudgetResult:
        by_budget = [_entry(budget, [seed["certified"][i] for seed in seeds]) for i, budget in enumerate(budgets)]
        largest, accuracy = by_budget[-1], np.array([seed["accuracy"] for seed in seeds])
        return BudgetResult(
            heading("budget", recorded, blueprint.describe(data)),
            average_accuracy=estimate(accuracy.mean(axis=1)),
            tasks=[
                {"accuracy": float(own.mean()), **one} for own, one in zip(accuracy.T, largest["tasks"], strict=True)
            ],
            budgets=by_budget,
            seeds=seeds,
        )

    return Plan(recorded, pieces, [], assemble)


def _labels_left_out(data: Dataset, rule: Prototypes) -> Iterator[str]:
    """A note on each label that is too rare for a prototype. It is an error if the task is tested on that class."""
    for number, task in enumerate(data.tasks[1:], 2):
        for label, size in zip(*np.unique(task.y_train, return_counts=True), strict=True):
            if rule.founds_prototype(size, len(task.y_train)):
                continue
            rarity = f"The class {data.classes[label]!r} has {size:,} of task {number}'s {len(task.y_train):,} samples"
            if label in task.y_test:
                raise InputError(
                    f"{rarity}, so few that poison could have made them up; "
                    f"give a --budget below {size / len(task.y_train) / _HEADROOM:.3g}."
                )
            yield f"{rarity}, which were left out, as poison could have made them up."


def _check_features_are_independent(model: Chain, x: np.ndarray) -> None:
    check_independent(model.features, model.classifier.model, x)


def _measure(blueprint: Blueprint, budgets: list[float], seed: int, data: Dataset, progress: Progress) -> Outcome:
    data = data.for_seed(seed)
    model, meter = blueprint.build(seed), Meter(progress, 2 * len(data.tasks))
    for number, task in enumerate(data.tasks, 1):
        model.learn(Lesson.clean(*task[:2]), meter.begin(f"Seed {seed}: learning task {number}", 1))
    learnt = [(_unit_rows(model, task.x_train), task.y_train) for task in data.tasks]
    _check_features_are_independent(model, data.tasks[0].x_test)
    learner, accuracy, certified = model.classifier.learner, [], []
    assert isinstance(learner, Prototypes)
    for number, (_, _, x, y) in enumerate(data.tasks, 1):
        meter.begin(f"Seed {seed}: certifying task {number}", 1)
        right = model.scores(x, number).argmax(axis=1) == y
        test = _unit_rows(model, x), y
        if blueprint.site.scenario == "task":  # only its own head answers
            flags = certified_samples(test, [learnt[number - 1]], [], budgets, learner)
        else:
            flags = certified_samples(test, learnt[:number], learnt[number:], budgets, learner)
        flags &= right
        accuracy.append(float(right.mean()))
        certified.append([[float(one.mean()), *share_interval(one)] for one in flags])
    return Outcome({"accuracy": accuracy, "certified": [list(by_task) for by_task in zip(*certified, strict=True)]})


@torch.no_grad()
def _unit_rows(model: Chain, x: np.ndarray) -> np.ndarray:
    trainee = model.classifier.trainee()
    network, head = trainee.network(), solved_head(trainee.model)
    assert head is not None
    with network.evaluating():
        rows = trainee.preprocessing.for_prediction(model.classifier._as_input(x))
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
