"""`art-cl certify --learner prototypes --budget`: what no change to a share of each later class can do."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from art_cl.certificates.prototypes import Group, certified_rows
from art_cl.certificates.shares import share_interval
from art_cl.data.tasks import Dataset
from art_cl.defences.chain import Chain
from art_cl.errors import InputError
from art_cl.estimators.model import Lesson
from art_cl.estimators.preprocessing import to_tensor
from art_cl.learners import Prototypes
from art_cl.learners.closed_form import solved_head
from art_cl.progress import Meter, Progress
from art_cl.runs.blueprint import Blueprint
from art_cl.runs.estimates import estimate
from art_cl.runs.pieces import Outcome, Piece, Plan, Record
from art_cl.runs.results import BudgetResult, heading
from art_cl.runs.seal_spec import SealSpec

CURVE = (0.0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2)


def plan_budget(spec: SealSpec, data: Dataset) -> Plan[BudgetResult]:
    """Resolves the spec, and makes every check that needs no training."""
    if spec.defence or spec.precision == "bfloat16":
        raise InputError("The certificate with a budget covers prototypes in float32, with no other defence.")
    blueprint = Blueprint.of(spec, spec.preset, data)
    if blueprint.precision != "float32":
        raise InputError("The certificate with a budget needs --precision float32.")
    if type(blueprint.build(seed=0).classifier.learner) is not Prototypes:
        raise InputError("With --dataset, --budget needs --learner prototypes; without it, any learner is sealed.")
    recorded, budgets = spec.values | blueprint.recorded(), sorted({*CURVE, *spec.budget})
    settings = blueprint.identity | {"data": data.fingerprint, "classes": len(data.classes), "certify": budgets}
    cost = sum(len(task.y_train) for task in data.tasks)
    pieces = [
        Piece(settings | {"seed": seed}, cost, partial(_measure, blueprint, budgets, seed), data)
        for seed in spec.seed_range
    ]

    def assemble(seeds: list[Record]) -> BudgetResult:
        by_budget = [_entry(budget, [seed["certified"][i] for seed in seeds]) for i, budget in enumerate(budgets)]
        largest, accuracy = by_budget[budgets.index(max(spec.budget))], np.array([seed["accuracy"] for seed in seeds])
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


def _measure(blueprint: Blueprint, budgets: list[float], seed: int, data: Dataset, progress: Progress) -> Outcome:
    model, meter = blueprint.build(seed), Meter(progress, 2 * len(data.tasks))
    for number, task in enumerate(data.tasks, 1):
        model.learn(Lesson.clean(*task[:2]), meter.begin(f"Seed {seed}: learning task {number}", 1))
    learnt = [(_unit_rows(model, task.x_train), task.y_train) for task in data.tasks]
    groups = [[Group(label, z[y == label], False) for label in np.unique(y)] for z, y in learnt]
    learner, accuracy, certified = model.classifier.learner, [], []
    assert isinstance(learner, Prototypes)
    for number, (_, _, x, y) in enumerate(data.tasks, 1):
        meter.begin(f"Seed {seed}: certifying task {number}", 1)
        right = model.scores(x, number).argmax(axis=1) == y
        rivals = [
            group._replace(is_trusted=own <= number)
            for own, task in enumerate(groups, 1)
            for group in task
            if own == number or blueprint.site.scenario != "task"
        ]
        flags = right & certified_rows(_unit_rows(model, x), y, rivals, budgets, learner.trim)
        accuracy.append(float(right.mean()))
        certified.append([[float(one.mean()), *share_interval(one)] for one in flags])
    return Outcome({"accuracy": accuracy, "certified": [list(by_task) for by_task in zip(*certified, strict=True)]})


@torch.no_grad()
def _unit_rows(model: Chain, x: np.ndarray) -> np.ndarray:
    trainee = model.classifier.trainee()
    network, head = trainee.network(), solved_head(trainee.model)
    assert head is not None
    with network.evaluating():
        rows = trainee.preprocessing.for_prediction(to_tensor(x, network.device))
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
