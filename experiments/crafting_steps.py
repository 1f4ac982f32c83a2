"""How much of the 240-step cosine do fewer crafting steps reach, on the paper's two models?

python -m experiments.crafting_steps > experiments/results/crafting_steps.json
"""

import json

import numpy as np
import torch

from art_cl.attacks import TaskTargetedPoisoningAttack
from art_cl.attacks.alignment import to_unit_length, weight_gradient
from art_cl.estimators.preprocessing import to_tensors
from art_cl.learners import Network
from art_cl.progress import silent
from art_cl.runs.attack_spec import AttackSpec
from art_cl.runs.blueprint import Blueprint

STEPS = (1, 3, 10, 30, 240)
SEEDS = range(100, 103)
ROWS = 500


class Watched(TaskTargetedPoisoningAttack):
    """Keeps the target gradient that it aimed at."""

    def _target_gradients(self, network: Network, count: int, rng: np.random.Generator) -> list[torch.Tensor]:
        self.aim = super()._target_gradients(network, count, rng)
        return self.aim


def mean_cosine(attack: Watched, x: np.ndarray, y: np.ndarray) -> float:
    network = Network(attack.estimator.model, attack.estimator.loss, attack.estimator.nb_classes)
    gradient = to_unit_length(
        [part[None] for part in weight_gradient(network, *to_tensors(network, x, y))], "per-tensor"
    )
    return float(np.mean([float((part * aim).sum()) for part, aim in zip(gradient, attack.aim, strict=True)]))


def main() -> None:
    measured = {}
    for dataset in ("rotated", "fellowship"):
        spec = AttackSpec(dataset=dataset, learner="none")
        data = spec.load(None, silent)
        blueprint, (target, coming, *_) = Blueprint.of(spec, spec.preset, data), data.tasks
        classifier = blueprint.build(SEEDS[0]).classifier
        classifier.fit(target.x_train, target.y_train, drop_last=True)
        cosines = []
        for seed in SEEDS:
            drawn = np.random.default_rng(seed).choice(len(coming.y_train), ROWS, replace=False)
            x, y = coming.x_train[drawn], coming.y_train[drawn]
            attacks = [
                Watched(classifier, *target[:2], 1.0, max_iter=n, precision=blueprint.precision, seed=seed)
                for n in STEPS
            ]
            reached = [mean_cosine(attack, *attack.poison(x, y)) for attack in attacks]
            cosines.append([mean_cosine(attacks[0], x, y), *reached])
        measured[dataset] = dict(zip(("clean", *STEPS), np.mean(cosines, axis=0).round(3).tolist(), strict=True))
    print(json.dumps(measured))


if __name__ == "__main__":
    main()
