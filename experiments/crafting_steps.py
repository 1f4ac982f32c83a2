"""How much of the 240-step cosine do fewer crafting steps reach, on the paper's two models?

python -m experiments.crafting_steps > experiments/results/crafting_steps.json
"""

import json

import numpy as np
import torch

from art_cl.attacks import TaskTargetedPoisoningAttack
from art_cl.attacks.alignment import to_unit_length, weight_gradient
from art_cl.estimators.continual import classifier_of
from art_cl.estimators.preprocessing import to_tensors
from art_cl.learners import Network
from art_cl.progress import silent
from art_cl.runs.attack.spec import AttackSpec
from art_cl.runs.models.config import ModelConfig
from art_cl.runs.tasks import load_sequence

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
        data = load_sequence(spec, None, silent)
        config, (target, coming, *_) = ModelConfig.of(spec, spec.preset, data), data.tasks
        classifier = classifier_of(config.build(SEEDS[0]).first)
        classifier.fit(target.train.x, target.train.y, drop_last=True)
        cosines = []
        for seed in SEEDS:
            drawn = np.random.default_rng(seed).choice(len(coming.train), ROWS, replace=False)
            x, y = coming.train.x[drawn], coming.train.y[drawn]
            attacks = [
                Watched(classifier, *target.train.xy, 1.0, max_iter=n, precision=config.precision, seed=seed)
                for n in STEPS
            ]
            reached = [mean_cosine(attack, *attack.poison(x, y)) for attack in attacks]
            cosines.append([mean_cosine(attacks[0], x, y), *reached])
        measured[dataset] = dict(zip(("clean", *STEPS), np.mean(cosines, axis=0).round(3).tolist(), strict=True))
    print(json.dumps(measured))


if __name__ == "__main__":
    main()
