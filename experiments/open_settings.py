"""Does a setting that the paper leaves open explain why its attack does less to EWC on `rotated` here?

python -m experiments.open_settings > experiments/results/open_settings.json
"""

import json
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest.mock import patch

from art_cl import AttackSpec, run_attack
from art_cl.data.split import Split
from art_cl.estimators.model import ContinualModel
from art_cl.training.per_sample import sample_rows

SPEC = AttackSpec(dataset="rotated", learner="online-ewc", ratio=0.2, holdout=True, first_seed=100, seeds=3)

Change = Callable[[], AbstractContextManager]


def fisher_from_clean_rows() -> AbstractContextManager:
    end_task = ContinualModel.end_task

    def on_clean_samples(model: ContinualModel, samples: Split) -> None:
        end_task(model, samples.clean)

    return patch.object(ContinualModel, "end_task", on_clean_samples)


def fisher_from_more_rows() -> AbstractContextManager:
    return patch("art_cl.learners.ewc.sample_rows", lambda x, count: sample_rows(x, 10 * count))


def wider_angles() -> AbstractContextManager:
    return patch("art_cl.data.benchmarks.rotated.ANGLES", (0, 25, 50, 75, 100))


# Each has a change to the victim or its data, and the attack's settings.
VARIANTS: dict[str, tuple[Change, dict[str, Any]]] = {
    "30 steps": (nullcontext, {}),
    "the paper's 240 steps": (nullcontext, {"steps": 240}),
    "the text's global cosine, and steps of 4·eps/T": (nullcontext, {"cosine": "global", "step_size": 0.4 / 30}),
    "the Fisher from unpoisoned samples": (fisher_from_clean_rows, {}),
    "the Fisher from 6,000 samples": (fisher_from_more_rows, {}),
    "angles 25 degrees apart": (wider_angles, {}),
}


def main() -> None:
    measured = {}
    for name, (change, settings) in VARIANTS.items():
        with change():
            arms = run_attack(SPEC.replace(**settings)).arms
        measured[name] = {arm: [seed[-1][0] for seed in record["accuracy"]] for arm, record in arms.items()}
        print(name, measured[name], file=sys.stderr)
    print(json.dumps(measured))


if __name__ == "__main__":
    main()
