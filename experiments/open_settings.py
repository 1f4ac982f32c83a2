"""Does a setting that the paper leaves open explain why its attack does less to EWC on `rotated` here?

python -m experiments.open_settings > experiments/results/open_settings.json
"""

import json
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache
from typing import Any
from unittest.mock import patch

import numpy as np

from art_cl.data.tasks import Task
from art_cl.learners.per_sample import sample_rows
from art_cl.progress import Tick, silent
from art_cl.runs.attack_spec import AttackSpec
from art_cl.runs.experiment import Experiment, load_data
from art_cl.runs.victim import Victim

SPEC = AttackSpec(dataset="rotated", learner="online-ewc", ratio=0.2, holdout=True)
SEEDS = range(100, 103)

Change = Callable[[], AbstractContextManager]


def fisher_from_clean_rows() -> AbstractContextManager:
    def learn(victim: Victim, number: int, task: Task, x: np.ndarray, y: np.ndarray, tick: Tick) -> None:
        victim.members[0].fit(x, y, drop_last=True)
        victim.members[0].end_task(task.x_train, task.y_train)

    return patch.object(Victim, "learn", learn)


def fisher_from_more_rows() -> AbstractContextManager:
    return patch("art_cl.learners.ewc.sample_rows", lambda x, count: sample_rows(x, 10 * count))


def wider_angles() -> AbstractContextManager:
    return patch("art_cl.data.sequences.MNIST_ANGLES", (0, 25, 50, 75, 100))


# Each has a change to the victim or its data, and the attack's settings.
VARIANTS: dict[str, tuple[Change, dict[str, Any]]] = {
    "as in the tables": (nullcontext, {}),
    "the paper's 240 steps": (nullcontext, {"steps": 240}),
    "the text's global cosine, and steps of 4·eps/T": (nullcontext, {"cosine": "global", "step_size": 0.4 / 30}),
    "the Fisher from unpoisoned rows": (fisher_from_clean_rows, {}),
    "the Fisher from 6,000 rows": (fisher_from_more_rows, {}),
    "angles 25 degrees apart": (wider_angles, {}),
}


@cache
def target_accuracies(arm: str, change: Change, **settings: Any) -> list[float]:
    with change():
        experiment = Experiment.prepare(replace(SPEC, **settings), load_data(SPEC, None, silent))
        outcomes = (experiment.run_arm(seed, arm, experiment.run_opening(seed, "clean")) for seed in SEEDS)
        return [outcome.record["accuracy"][-1][0] for outcome in outcomes]


def main() -> None:
    measured = {}
    for name, (change, settings) in VARIANTS.items():
        measured[name] = {
            "clean": target_accuracies("clean", change),
            "noise": target_accuracies("noise", change),
            "poisoned": target_accuracies("poisoned", change, **settings),
        }
        print(name, measured[name], file=sys.stderr)
    print(json.dumps(measured))


if __name__ == "__main__":
    main()
