"""A crafting step and the Fisher on ResNet-18, in training steps on the same samples."""

from collections.abc import Iterator
from functools import partial

import torch

from art_cl.attacks import TaskTargetedPoisoningAttack
from art_cl.estimators import ContinualPyTorchClassifier
from art_cl.learners.ewc import fisher_diagonal
from experiments.benchmarks.timing import COLOUR_SHAPE, Comparison, random_indices, resnet_classifier, side_by_side

ROWS, BATCH_SIZE, FEW, MANY = 128, 64, 1, 3


def run() -> Iterator[Comparison]:
    classifier = resnet_classifier(ContinualPyTorchClassifier, device="cpu")
    x, y = random_indices(ROWS, shape=COLOUR_SHAPE)
    attacks = (TaskTargetedPoisoningAttack(classifier, x[:8], y[:8], 1, max_iter=steps) for steps in (FEW, MANY))
    few, many, fisher, training = side_by_side(
        *(partial(attack.poison, x, y) for attack in attacks),
        partial(fisher_diagonal, classifier.continual.first.network(), torch.tensor(x)),
        partial(classifier.fit, x, y, BATCH_SIZE, 1),
        rounds=2,
    )
    peer = f"training on them in steps of {BATCH_SIZE}"
    yield Comparison(f"crafting step, ResNet-18, {ROWS} samples", (many - few) / (MANY - FEW), peer, training)
    yield Comparison(f"Fisher, ResNet-18, {ROWS} samples", fisher, peer, training)
