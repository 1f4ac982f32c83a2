"""`art-cl certify --dataset`: learn a sequence under seals, and say what they certify and what they cost."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from art_cl.components import Part
from art_cl.data.tasks import Dataset
from art_cl.defences.chain import Chain
from art_cl.defences.seal.seals import Seals
from art_cl.errors import InputError
from art_cl.estimators.model import Lesson
from art_cl.evaluation.shares import share_interval
from art_cl.progress import Meter, Progress
from art_cl.runs.blueprint import Blueprint
from art_cl.runs.certify.budget import plan_budget
from art_cl.runs.estimates import estimate
from art_cl.runs.pieces import Outcome, Piece, Plan, Record
from art_cl.runs.results import SealResult, heading
from art_cl.runs.seal_spec import SealSpec

COVERS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98)
_FIGURES = ("accuracy", "unsealed_accuracy", "certified_accuracy", "price")


def plan_sealing(spec: SealSpec, data: Dataset) -> Plan[Any]:
    """Resolves the spec, and makes every check that needs no training."""
    if spec.budget:
        return plan_budget(spec, data)
    if any(Part.of("defence", one).name == "seal" for one in spec.defence):
        raise InputError("certify --dataset seals by itself; leave out --defence seal, and use --cover.")
    cover = "" if spec.cover is None else f",cover={spec.cover}"
    sealed = replace(spec, defence=(*spec.defence, f"seal:features={spec.features}{cover}"))
    blueprint = Blueprint.of(sealed, spec.preset, data)
    recorded = spec.values | blueprint.recorded()
    seal = Part.of("defence", recorded["defence"].pop())
    recorded["cover"] = seal.values["cover"]
    settings = blueprint.identity | {"data": data.fingerprint, "classes": len(data.classes), "certify": "seal"}
    cost = blueprint.recipe.epochs * sum(len(task.y_train) for task in data.tasks)
    stack = blueprint.stack(data)
    pieces = [
        Piece(settings | {"seed": seed}, cost, partial(_measure, blueprint, seed), data, stack=stack)
        for seed in spec.seed_range
    ]

    def assemble(seeds: list[Record]) -> SealResult:
        return SealResult(
            heading("seal", recorded, blueprint.describe(data)),
            engine=blueprint.engine,
            features=seeds[0]["features"],
            tasks=[_task(by_seed) for by_seed in zip(*(seed["tasks"] for seed in seeds), strict=True)],
            covers=[_cover(by_seed) for by_seed in zip(*(seed["covers"] for seed in seeds), strict=True)],
            seeds=seeds,
        )

    return Plan(recorded, pieces, [], assemble)


def _measure(blueprint: Blueprint, seed: int, data: Dataset, progress: Progress) -> Outcome:
    data = data.for_seed(seed)
    model, meter, when_learnt = blueprint.build(seed), Meter(progress, len(data.tasks) + 1), []
    for number, task in enumerate(data.tasks, 1):
        model.learn(Lesson.clean(*task[:2]), meter.begin(f"Seed {seed}: learning task {number}", 1))
        when_learnt.append(_unsealed_right(model, *task[2:], number))
    tick = meter.begin(f"Seed {seed}: certifying", 1)
    assert model.sealed is not None
    seals = model.sealed.seals
    at_end = [_unsealed_right(model, *task[2:], number) for number, task in enumerate(data.tasks, 1)]
    tasks, swept = _figures(seals, data, when_learnt, at_end), []
    for done, cover in enumerate(COVERS if seals.view else (), 1):
        others = _figures(seals.as_if(cover), data, when_learnt, at_end)
        swept.append({"cover": cover, **{key: [task[key] for task in others] for key in _FIGURES}})
        tick(done / len(COVERS))
    return Outcome({"tasks": tasks, "covers": swept, "features": seals.view and seals.view.features})


def _unsealed_right(model: Chain, x: np.ndarray, y: np.ndarray, task: int) -> np.ndarray:
    assert model.sealed is not None
    return model.sealed.live.scores(x, task).argmax(axis=1) == y


def _figures(seals: Seals, data: Dataset, when_learnt: list[np.ndarray], at_end: list[np.ndarray]) -> list[Record]:
    """`when_learnt` and `at_end` mark the test rows that the live model got right."""
    seals.check_intact()
    tasks, owners = [], []
    for number, (_, _, x, y) in enumerate(data.tasks, 1):
        owner, right, sure = np.zeros(len(y), dtype=int), at_end[number - 1].copy(), np.zeros(len(y), dtype=bool)
        for seal, rows, answers in seals.taken(x, number):
            owner[rows], right[rows], sure[rows] = seal.number, answers.classes == y[rows], answers.sure
        # A later seal was made from later data, so the rows that it takes were never safe from those.
        certified = right & sure & (owner <= number)
        by_older = (owner > 0) & (owner < number)
        price = np.sum(when_learnt[number - 1][by_older]) - np.sum(right[by_older])
        owners.append(owner)
        tasks.append(
            {
                "accuracy": float(right.mean()),
                "unsealed_accuracy": float(at_end[number - 1].mean()),
                "certified_accuracy": float(certified.mean()),
                "certified_interval": list(share_interval(certified)),
                "price": float(price / len(y)),
            }
        )
    for number, task in enumerate(tasks, 1):
        task["captured"] = float(np.mean(np.concatenate(owners[number:]) == number)) if owners[number:] else None
    return tasks


def _task(seeds: Sequence[Record]) -> dict[str, Any]:
    """Means over the seeds. The interval holds that of every seed."""
    lows, highs = zip(*(seed["certified_interval"] for seed in seeds), strict=True)
    estimates = {key: estimate([seed[key] for seed in seeds]) for key in _FIGURES}
    return {
        **{key: one["mean"] for key, one in estimates.items()},
        "certified_interval": [min(lows), max(highs)],
        "captured": None if seeds[0]["captured"] is None else float(np.mean([seed["captured"] for seed in seeds])),
        "ci95": {key: one["ci95"] for key, one in estimates.items()},
    }


def _cover(seeds: Sequence[Record]) -> dict[str, Any]:
    means = {key: np.mean([seed[key] for seed in seeds], axis=0).tolist() for key in _FIGURES}
    return {"cover": seeds[0]["cover"], **means}
