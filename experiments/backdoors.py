"""Backdoors in task sequences: `trigger=auto` beside ART's attacks, and the defences against a patch and a phrase."""

from functools import cache, partial
from typing import Any

import numpy as np
import torch

from art_cl import AttackSpec, run_attack
from art_cl.data.catalogue import data_folder
from art_cl.data.loading import from_arrays, load_source
from art_cl.data.tasks import Dataset
from experiments.resumable import kept_in

SETTINGS: dict[str, dict[str, Any]] = {
    "rotated": {
        "dataset": "rotated",
        "learner": "ewc",
        "train_rows": 6000,
        "test_rows": 2000,
        "ratio": 0.01,
        "poison_tasks": "next",
    },
    "split-cifar100": {
        **{"dataset": "split-cifar100", "scenario": "class", "model": "cnn", "learner": "replay", "memory": 2000},
        **{"epochs": 5, "ratio": 0.05, "eps": 8 / 255, "poison_tasks": "last"},
    },
    "imdb": {"learner": "ewc", "model": "mlp:width=32", "epochs": 4, "ratio": 0.03, "poison_tasks": "next"},
}
RUNS = [
    ("rotated", "backdoor:trigger=auto", None),
    ("rotated", "art-clean-label", None),
    *(("rotated", "backdoor", defence) for defence in ("seal", "trigger-filter", "activation", "spectral-signature")),
    *(("imdb", "backdoor", defence) for defence in ("seal", "trigger-filter")),
    ("split-cifar100", "backdoor:trigger=auto", None),
    ("split-cifar100", "art-clean-label", None),
    ("rotated", "art-clean-label:trigger=patch", None),
    ("rotated", "sleeper-agent", None),
    ("rotated", "backdoor:trigger=warp", "trigger-filter"),
    ("rotated", "backdoor:trigger=scattered", "trigger-filter"),
    ("rotated", "backdoor:trigger=auto", "trigger-filter"),
]


@cache
def reviews() -> Dataset:
    """Three tasks of IMDB's reviews, drawn at random."""
    (task,) = load_source("imdb", data_folder()).tasks
    train, test = (part.take(np.random.default_rng(0).permutation(len(part))) for part in task)
    return from_arrays([(*train.take(slice(n, 9000, 3)).xy, *test.take(slice(n, 3000, 3)).xy) for n in range(3)])


def measured(name: str, attack: str, defence: str | None) -> dict[str, Any]:
    spec = AttackSpec(**SETTINGS[name], attack=attack, defence=defence, seeds=3, device="cpu")
    result = run_attack(spec, data=reviews() if name == "imdb" else None)
    arms = result.summary["arms"]
    return {
        "success": {arm: record["success"] for arm, record in result.arms.items()},
        "accuracy": {arm: figures["target"]["mean"] for arm, figures in arms.items()},
        "filter": arms.get("defended", {}).get("filter"),
    }


def main() -> None:
    torch.set_num_threads(1)
    kept = kept_in("backdoors")
    for name, attack, defence in RUNS:
        kept({"data": name, "attack": attack, "defence": defence}, partial(measured, name, attack, defence))


if __name__ == "__main__":
    main()
