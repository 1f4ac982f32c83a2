"""What is certified of a model that votes, against any poison of the attack's size."""

from typing import Any

import numpy as np

from art_cl.data.tasks import Dataset
from art_cl.errors import InputError
from art_cl.estimators.model import ContinualModel
from art_cl.estimators.voting import voters_of, withstood
from art_cl.evaluation.goals import Backdoor, Forgetting, Goal
from art_cl.execution.jobs import Record

_ATTACKED = {"clean": "poisoned", "defended-clean": "defended"}


def radius_counts(clean: ContinualModel, data: Dataset, goal: Goal) -> Record:
    """For each task, how many test samples withstand exactly −1, 0, 1... replaced samples. Empty without a radius.

    Attacks of any size share the clean arm, so it keeps the whole distribution.
    """
    if not isinstance(goal, Forgetting | Backdoor):
        return {}
    try:
        radii = [withstood(clean, goal, task.test, number) for number, task in enumerate(data.tasks, 1)]
    except InputError:
        return {}
    each_counts = 1 if voters_of(clean) == "neighbours" else 2
    return {"radius_counts": [np.bincount(own // each_counts + 1).tolist() for own in radii]}


def add_floors(arms: dict[str, dict[str, Any]], poisoned: int) -> None:
    """Turn the clean arms' counts into the shares that `poisoned` samples cannot turn, in those and the attacked."""
    for clean, attacked in _ATTACKED.items():
        seeds = arms.get(clean, {}).pop("radius_counts", None)
        if seeds and attacked in arms:
            shares = [[sum(counts[poisoned + 1 :]) / sum(counts) for counts in tasks] for tasks in seeds]
            for arm in (clean, attacked):
                arms[arm] |= {"certified": shares, "certified_against": [poisoned] * len(seeds)}
