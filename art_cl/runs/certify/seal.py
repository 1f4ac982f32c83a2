"""`art-cl certify --dataset`: learn a sequence under seals, and say what they certify and what they cost."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from art_cl.components import Component
from art_cl.data.tasks import Dataset
from art_cl.defences.seal.seals import Seals, sealing
from art_cl.errors import InputError
from art_cl.evaluation.estimates import estimate
from art_cl.evaluation.shares import share_interval
from art_cl.execution.jobs import Job, Outcome, Plan, Record
from art_cl.progress import Meter, Progress
from art_cl.runs.certify.spec import SealSpec
from art_cl.runs.models.config import ModelConfig
from art_cl.runs.models.features import feature_jobs
from art_cl.runs.results import Result, heading

COVERS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98)
_FIGURES = ("accuracy", "unsealed_accuracy", "certified_accuracy", "price")


def plan_seal(spec: SealSpec, data: Dataset, keeps_files: bool = False) -> Plan:
    """Resolves the spec, and makes every check that needs no training."""
    if any(Component.of("defence", one).maker is sealing for one in spec.defence):
        raise InputError("certify --dataset seals by itself; leave out --defence seal, and use --cover.")
    cover = "" if spec.cover is None else f",cover={spec.cover}"
    sealed = spec.replace(defence=(*spec.defence, f"seal:features={spec.features}{cover}"))
    config = ModelConfig.of(sealed, spec.preset, data)
    recorded = spec.values | config.recorded()
    seal = Component.of("defence", recorded["defence"].pop())
    recorded["cover"] = seal.values["cover"]
    settings = config.identity | {"data": data.fingerprint, "classes": len(data.classes), "certify": "seal"}
    cost = config.recipe.epochs * sum(len(task.train) for task in data.tasks)
    stack = config.stack(data)
    jobs = [
        Job(settings | {"seed": seed}, cost, partial(_measure, config, seed), data, stack=stack)
        for seed in spec.seed_range
    ]

    def assemble(seeds: list[Record]) -> Result:
        return Result.of(
            heading("seal", recorded, config.describe(data)),
            engine=config.engine,
            features=seeds[0]["features"],
            tasks=[_task(by_seed) for by_seed in zip(*(seed["tasks"] for seed in seeds), strict=True)],
            covers=[_cover(by_seed) for by_seed in zip(*(seed["covers"] for seed in seeds), strict=True)],
            seeds=seeds,
        )

    return Plan(recorded, jobs, [], assemble, feature_jobs(config, data))


def _measure(config: ModelConfig, seed: int, data: Dataset, progress: Progress) -> Outcome:
    data = data.for_seed(seed)
    model, meter, when_learnt = config.build(seed), Meter(progress, len(data.tasks) + 1), []
    for number, task in enumerate(data.tasks, 1):
        model.learn(task.train, meter.begin(f"Seed {seed}: learning task {number}", 1))
        when_learnt.append(model.unsealed.right(task.test, number))
    tick = meter.begin(f"Seed {seed}: certifying", 1)
    seals = model.seals
    assert isinstance(seals, Seals)
    at_end = [model.unsealed.right(task.test, number) for number, task in enumerate(data.tasks, 1)]
    tasks, swept = _figures(seals, data, when_learnt, at_end), []
    for done, cover in enumerate(COVERS if seals.view else (), 1):
        others = _figures(seals.as_if(cover), data, when_learnt, at_end)
        swept.append({"cover": cover, **{key: [task[key] for task in others] for key in _FIGURES}})
        tick(done / len(COVERS))
    return Outcome({"tasks": tasks, "covers": swept, "features": seals.view and seals.view.features})


def _figures(seals: Seals, data: Dataset, when_learnt: list[np.ndarray], at_end: list[np.ndarray]) -> list[Record]:
    """`when_learnt` and `at_end` mark the test samples that the live model got right."""
    seals.check_intact()
    tasks, owners = [], []
    for number, (x, y) in enumerate((task.test.xy for task in data.tasks), 1):
        owner, right, sure = np.zeros(len(y), dtype=int), at_end[number - 1].copy(), np.zeros(len(y), dtype=bool)
        for seal, rows, answers in seals.taken(x, number):
            owner[rows], right[rows], sure[rows] = seal.number, answers.classes == y[rows], answers.sure
        # A later seal was made from later data, so the samples that it takes were never safe from those.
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
